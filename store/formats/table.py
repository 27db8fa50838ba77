"""Tables as people save them: text with any usual separator, Parquet, or FITS."""

import csv
import os
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow

from ...specs.errors import InputError

SEPARATORS = (";", "\t", ",", "|", " ")
SAMPLE_LINES = 200
NUMBER = re.compile(r"[-+−]?((\d+[.,]?\d*|[.,]\d+)([ed][-+]?\d+)?|nan|inf)", re.IGNORECASE)
# A comment, a rule or a code fence. A spreadsheet's errors start with # too, and are bad cells.
NO_DATA = re.compile(r"\s*(#(?!N/A|[A-Z/0]+[!?]|#*[,;\t])|[-=|:+][-=|:+ ]+$|```)")


def plain_name(name: object) -> str:
    """A header without its case, punctuation or unit: `RA [deg]` is `ra`."""
    return re.sub(r"\[.*\]|\(.*\)|[\W_]", "", str(name).casefold())


@dataclass(frozen=True)
class Table:
    path: Path
    names: list[str]  # as written; empty where the file has no header
    columns: list[np.ndarray]
    places: np.ndarray  # each row's line in a text file, or its number in another
    place_word: str = "row"
    decimal_comma: bool = False

    def find(self, *aliases: str) -> int | None:
        """The column with the first of these names that the table has."""
        plain = [plain_name(name) for name in self.names]
        for alias in map(plain_name, aliases):
            if plain.count(alias) > 1:
                raise InputError(f"{self.path} has two columns named {alias}.")
            if alias in plain:
                return plain.index(alias)
        return None

    def require(self, *aliases: str) -> int:
        column = self.find(*aliases)
        if column is None:
            found = f"Its columns are {', '.join(self.names)}" if self.names else "It has no header line"
            raise InputError(f"{self.path} has no column {' or '.join(aliases)}. {found}.")
        return column

    def texts(self, column: int) -> list[str]:
        return [str(cell).strip() for cell in self.columns[column]]

    def numbers(self, column: int) -> np.ndarray:
        cells = self.columns[column]
        if cells.dtype.kind == "O":
            with suppress(pyarrow.ArrowException):  # plain numbers, all at once
                cells = pyarrow.array(cells, pyarrow.string()).cast(pyarrow.float64()).to_numpy(zero_copy_only=False)
        if cells.dtype.kind not in "iuf":
            # Fortran writes its exponents with D.
            marks = str.maketrans("−dD,", "-ee." if self.decimal_comma else "-ee!")
            written = (str(cell).translate(marks) for cell in cells)
            cells = np.array([float(text) if NUMBER.fullmatch(text) else np.nan for text in written])
        name = self.names[column] if self.names else f"column {column + 1}"
        self.refuse(~np.isfinite(cells), f"{name} is not a finite number")
        return cells.astype(float)

    def refuse(self, bad: np.ndarray, fault: str) -> None:
        """Names the rows that have a fault, if any do."""
        if len(places := self.places[bad]):
            listed = ", ".join(map(str, places[:5])) + (f" and {len(places) - 5:,} more" if len(places) > 5 else "")
            raise InputError(f"{self.path}: {fault} in {self.place_word}{'s' * (len(places) > 1)} {listed}.")


def is_table(path: Path) -> bool:
    """Whether it is text, Parquet or FITS. A snapshot has a zero byte within its first few."""
    if not (path.is_file() and os.access(path, os.R_OK)):
        return False
    with path.open("rb") as file:
        start = file.read(16)
    return start.startswith((b"PAR1", b"\xff\xfe")) or (len(start) > 0 and b"\0" not in start)


def read_table(path: Path) -> Table:
    try:
        with path.open("rb") as file:
            start = file.read(8)
        if start.startswith(b"PAR1"):
            table = frame_table(path, pd.read_parquet(path))
        elif start.startswith(b"SIMPLE  "):
            table = _read_fits(path)
        else:
            table = _read_text(path)
    except UnicodeDecodeError:
        raise InputError(f"{path} is not a table in UTF-8 text, Parquet or FITS. Save it as one of those.") from None
    except InputError:
        raise
    except Exception as error:  # a damaged FITS or Parquet file can raise nearly anything
        raise InputError(f"{path} cannot be read: {getattr(error, 'strerror', None) or error}.") from None
    if not len(table.places):
        raise InputError(f"{path} has no rows of numbers.")
    return table


def read_numbers(path: Path, _model: Path | None = None) -> tuple[pd.DataFrame, dict[str, object]]:
    """A model's input, for a kind that has no reader of its own."""
    table = read_table(path)
    return pd.DataFrame({name: table.numbers(column) for column, name in enumerate(table.names)}), {}


def frame_table(name: Path, frame: pd.DataFrame) -> Table:
    columns = [frame.iloc[:, number].to_numpy() for number in range(frame.shape[1])]
    return Table(name, list(map(str, frame.columns)), columns, np.arange(1, len(frame) + 1))


def _read_fits(path: Path) -> Table:
    from astropy.table import Table as FitsTable

    table = FitsTable.read(path, format="fits")
    scalars = [name for name in table.colnames if table[name].ndim == 1]
    return frame_table(path, table[scalars].to_pandas())  # pyright: ignore[reportAttributeAccessIssue, reportOptionalMemberAccess]


def _split(line: str, separator: str) -> list[str]:
    if '"' in line:
        line = " ".join(line.split()) if separator == " " else line
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    else:
        cells = line.split(None if separator == " " else separator)
    return list(map(str.strip, cells))


def _count_numbers(cells: Sequence[str]) -> int:
    return sum(bool(NUMBER.fullmatch(cell)) for cell in cells)


def _separator(lines: Sequence[str]) -> str:
    """The one that leaves the largest share of cells as numbers, in rows of more than one cell."""

    def share(separator: str) -> float:
        rows = [[cell for cell in _split(line, separator) if cell] for line in lines]
        return sum(_count_numbers(row) / len(row) for row in rows if len(row) > 1)

    return max(SEPARATORS, key=share)


def _read_text(path: Path) -> Table:
    text = path.read_text(encoding="utf-8-sig")
    lines = {number: line for number, line in enumerate(text.split("\n"), 1) if line.strip(' \t,;|"\xa0\x1a')}
    body = {number: line for number, line in lines.items() if line[0].isdigit() or not NO_DATA.match(line)}
    separator = _separator(list(body.values())[:SAMPLE_LINES])
    rows = {number: _split(line, separator) for number, line in body.items()}
    lengths = Counter(len(row) for row in list(rows.values())[-SAMPLE_LINES:] if _count_numbers(row) > 0)
    width = max(lengths, key=lambda length: (lengths[length], length), default=0)

    def is_data(row: list[str]) -> bool:
        found = _count_numbers(row)
        return found == len(row) or (len(row) == width and found > 0 and 2 * found >= sum(map(bool, row)) > 1)

    first = next((number for number, row in rows.items() if is_data(row)), None)
    if first is None:
        return Table(path, [], [], np.arange(0))
    # The header is the last line above the data that names every column. It may be written as a comment.
    above = [(n, _split(lines[n].lstrip("# "), separator)) for n in takewhile(lambda number: number < first, lines)]
    headers = [(number in body, number, row) for number, row in above if _is_header(row, width)]
    _, header_line, names = max(headers, default=(False, first - 1, []))
    rows = {number: row for number, row in rows.items() if number > header_line}
    # Beside decimal points, a comma in a number would group its thousands.
    has_points = any("." in cell and NUMBER.fullmatch(cell) for row in rows.values() for cell in row)
    table = Table(path, names, [], np.array(list(rows)), "line", decimal_comma=not has_points)
    cells = list(rows.values())
    if set(map(len, cells)) != {width}:
        table.refuse(np.array([len(row) < width or any(row[width:]) for row in cells]), f"there are not {width} cells")
    table.columns.extend(np.array([row[column] for row in cells], dtype=object) for column in range(width))
    return table


def _is_header(row: list[str], width: int) -> bool:
    """A few cells may be empty, as over an index column. A line of units repeats itself, and is no header."""
    named = [cell for cell in row if cell]
    return len(row) == width and 2 * len(named) > width and len(set(named)) == len(named) and not _count_numbers(row)
