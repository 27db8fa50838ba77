"""Tables as people and pipelines save them: text, FITS, HDF5, VOTable or Parquet, each perhaps gzipped."""

import zlib
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd

from ...specs.errors import InputError
from .tables.columns import Question, Table
from .tables.containers import is_simulation, tables_in
from .tables.pieces import Source, sources_in
from .tables.signatures import HDF5, PARQUET, is_named, open_bytes


def is_table(path: Path) -> bool:
    """Whether it is a table, and no snapshot. A binary snapshot has a zero byte within its first few."""
    if not path.is_file():
        return False
    try:
        with open_bytes(path) as file:
            start = file.read(16)
            if start.startswith(HDF5):
                return not is_simulation(file)
    except (OSError, EOFError, RuntimeError, zlib.error):
        return False
    return start.startswith((PARQUET, b"\xff\xfe")) or (len(start) > 0 and b"\0" not in start)


def read_table(path: Path, *needed: str) -> Table:
    """Of a file with several tables, the only one that has one of the `needed` columns."""
    return _having(path, read_tables(path), needed)


def read_columns(path: Path, *names: str) -> dict[str, np.ndarray]:
    """These columns as finite pure numbers, from the table that has the first. No more of a long file is held."""
    with _reading(path):
        sources = sources_in(path)
    outline = _having(path, _some(path, [source.outline for source in sources]), names[:1])
    columns = [outline.require(name) for name in names]
    source = next(source for source in sources if source.outline is outline)
    pieces = [[piece.numbers(column) for column in columns] for piece in read_pieces(source, columns)]
    return dict(zip(names, map(np.concatenate, zip(*pieces, strict=True)), strict=True))


def _having(path: Path, tables: list[Table], needed: Collection[str]) -> Table:
    fitting = [table for table in tables if table.find(*needed) is not None] if len(tables) > 1 else []
    tables = fitting or tables
    if len(tables) > 1:
        raise InputError(f"{path} holds several tables: {_listed(tables)}. Save the one that you mean by itself.")
    return _with_rows(tables[0])


def choose_table(path: Path, label: str | None, fits: Callable[[Table], bool]) -> Table:
    """The table that a spec's `table` names, or else the only one that `fits`."""
    return _chosen(path, read_tables(path), label, fits)


def choose_source(path: Path, label: str | None, fits: Callable[[Table], bool]) -> Source:
    """As `choose_table`, for a table that will be read in pieces."""
    with _reading(path):
        sources = sources_in(path)
    chosen = _chosen(path, _some(path, [source.outline for source in sources]), label, fits)
    return next(source for source in sources if source.outline is chosen)


def read_pieces(source: Source, columns: Collection[int]) -> Iterator[Table]:
    with _reading(source.outline.path):
        yield from source.pieces(columns)


def _chosen(path: Path, tables: list[Table], label: str | None, fits: Callable[[Table], bool]) -> Table:
    if label is not None:
        named = [table for table in tables if _is_named(table, label)]
        if not named and not tables[0].label:
            raise InputError(f"{path} holds one table, with no name. Leave `table` out.")
        if not named:
            raise InputError(f"{path} has no table {label}. It holds {_listed(tables)}.")
        return _with_rows(next((table for table in named if table.label == label), named[0]))
    tables = [table for table in tables if fits(table)] or tables
    if len(tables) > 1:
        raise Question(
            f"{path} holds several tables: {_listed(tables)}. Choose one, as with `table: {tables[0].label}`, "
            "or join them if each holds a part of the field."
        )
    return _with_rows(tables[0])


def has_table(path: Path, label: str | int | None) -> bool:
    return label is not None and any(_is_named(table, str(label)) for table in read_tables(path))


def read_tables(path: Path) -> list[Table]:
    with _reading(path):
        return _some(path, tables_in(path))


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except UnicodeDecodeError:
        raise InputError(
            f"{path} is not a table in UTF-8 text, FITS, HDF5, VOTable or Parquet. Save it as one of those."
        ) from None
    except InputError:
        raise
    except Exception as error:  # a damaged file can raise nearly anything
        raise InputError(f"{path} cannot be read: {getattr(error, 'strerror', None) or error}.") from None


def _some(path: Path, tables: list[Table]) -> list[Table]:
    if not tables:
        raise InputError(f"{path} holds no table.")
    return tables


def read_numbers(
    path: Path, _model: Path | None = None, *, units: Mapping[str, str] | None = None
) -> tuple[pd.DataFrame, dict[str, object]]:
    """A model's input, for a kind that has no reader of its own.

    With `units`, it has just those columns, each converted to its unit. Without, it has every column as it is
    stored, and the frame's `attrs["units"]` holds the units that the file states.
    """
    table = read_table(path, *(units or ()))
    if units is not None:
        return pd.DataFrame({name: table.numbers(table.require(name), unit) for name, unit in units.items()}), {}
    columns = {name: column for column, name in enumerate(table.names) if table.columns[column].ndim == 1}
    frame = pd.DataFrame({name: table.numbers(column, None) for name, column in columns.items()})
    frame.attrs["units"] = {name: table.unit(column) for name, column in columns.items() if table.unit(column)}
    return frame, {}


def _is_named(table: Table, label: str) -> bool:
    return is_named(label, table.label, table.number)


def _with_rows(table: Table) -> Table:
    if not len(table.places):
        raise InputError(f"{table.path} has no rows of numbers.")
    return table


def _listed(tables: list[Table]) -> str:
    return ", ".join(f"{table.label} ({len(table.places):,} rows)" for table in tables)
