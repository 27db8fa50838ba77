"""Tables as people and pipelines save them: text, FITS, HDF5, VOTable or Parquet, each perhaps gzipped."""

import zlib
from collections.abc import Callable, Mapping
from pathlib import Path

import pandas as pd

from ...specs.errors import InputError
from .tables.columns import Question, Table
from .tables.containers import HDF5, PARQUET, is_simulation, open_bytes, tables_in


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
    tables = read_tables(path)
    fitting = [table for table in tables if table.find(*needed) is not None] if len(tables) > 1 else []
    tables = fitting or tables
    if len(tables) > 1:
        raise InputError(f"{path} holds several tables: {_listed(tables)}. Save the one that you mean by itself.")
    return _with_rows(tables[0])


def choose_table(path: Path, label: str | None, fits: Callable[[Table], bool]) -> Table:
    """The table that a spec's `table` names, or else the only one that `fits`."""
    tables = read_tables(path)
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
    try:
        tables = tables_in(path)
    except UnicodeDecodeError:
        raise InputError(
            f"{path} is not a table in UTF-8 text, FITS, HDF5, VOTable or Parquet. Save it as one of those."
        ) from None
    except InputError:
        raise
    except Exception as error:  # a damaged file can raise nearly anything
        raise InputError(f"{path} cannot be read: {getattr(error, 'strerror', None) or error}.") from None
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
    """By its name in any case, or by its number in a FITS file."""
    if table.number is not None and label == str(table.number):
        return True
    return bool(table.label) and label.strip("/").casefold() == table.label.strip("/").casefold()


def _with_rows(table: Table) -> Table:
    if not len(table.places):
        raise InputError(f"{table.path} has no rows of numbers.")
    return table


def _listed(tables: list[Table]) -> str:
    return ", ".join(f"{table.label} ({len(table.places):,} rows)" for table in tables)
