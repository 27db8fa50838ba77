"""A table in memory, whatever file it came from."""

import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow
import pyarrow.compute

from ....specs.errors import InputError
from .units import bare, factor, unit_in_name

NUMBER = re.compile(r"[-+−]?((\d+[.,]?\d*|[.,]\d+)([ed][-+]?\d+)?|nan|inf)", re.IGNORECASE)
SEXAGESIMAL = re.compile(
    r"(?P<sign>[-+−]?)(?P<whole>\d{1,3})(?P<mark>[:hd° ]) ?(?P<minutes>[0-5]?\d)[:m′' ] ?"
    r"""(?P<seconds>[0-5]?\d(?:[.,]\d*)?|60(?:\.0*)?)[s″"]?"""
)
MAX_COMPONENTS = 4  # a longer vector, such as a redshift distribution, stays one column


class Question(InputError):
    """The file leaves open something that changes the result. The message gives the spec's line that settles it."""


def plain_name(name: object) -> str:
    """A header without its case, punctuation or unit: `RA [deg]` is `ra`. A vector's component keeps its index."""
    stem, index = re.fullmatch(r"(.*?)(\[\d+\])?", str(name), re.DOTALL).groups("")  # pyright: ignore[reportOptionalMemberAccess]
    return re.sub(r"\[.*\]|\(.*\)|[\W_]", "", stem.casefold()) + index


def left_out(rows: int) -> np.ndarray:
    """The cells of a column that was not read. They take no memory, and the other columns keep their numbers."""
    return np.empty((rows, 0))


@dataclass(frozen=True)
class Table:
    path: Path
    names: list[str]  # as written; empty where the file has no header
    columns: list[np.ndarray]
    places: np.ndarray  # each row's line in a text file, or its number in another
    place_word: str = "row"
    decimal_comma: bool = False
    units: Mapping[int, str] = field(default_factory=dict)  # by column, where they are stated outside its name
    label: str = ""  # among the tables of its file
    number: int | None = None  # of a FITS extension

    def find(self, *aliases: str) -> int | None:
        """The column with the first of these names that the table has. An exact name beats a loose match."""
        plain = [plain_name(name) for name in self.names]
        for alias in aliases:
            exact = [column for column, name in enumerate(self.names) if name == alias]
            found = exact or [column for column, name in enumerate(plain) if name == plain_name(alias)]
            if len(found) > 1:
                both = " and ".join(self.names[column] for column in found)
                raise InputError(f"{self.path} has two columns named {alias}: {both}.")
            if found:
                return found[0]
        return None

    def require(self, *aliases: str) -> int:
        column = self.find(*aliases)
        if column is None:
            raise InputError(f"{self.path} has no column {' or '.join(aliases)}. {self.contents}.")
        return column

    @property
    def contents(self) -> str:
        return f"Its columns are {', '.join(self.names)}" if self.names else "It has no header line"

    def name(self, column: int) -> str:
        return self.names[column] if self.names else f"column {column + 1}"

    def unit(self, column: int) -> str:
        """Empty where none is stated."""
        return bare(self.units.get(column, "")) or unit_in_name(self.name(column))

    def with_units(self, given: Mapping[int, str]) -> "Table":
        """With units from a spec, which may not contradict the file."""
        for column, unit in given.items():
            stated = self.unit(column)
            ratio = factor(stated, unit)
            if stated and ratio is not None and not np.isclose(ratio, 1):
                raise InputError(
                    f"{self.path} states that {self.name(column)} is in {stated}, but `units` says {unit}."
                )
        return replace(self, units={**self.units, **given})

    def rows(self, kept: np.ndarray) -> "Table":
        places = self.places[kept]
        columns = [left_out(len(places)) if cells.shape[1:] == (0,) else cells[kept] for cells in self.columns]
        return replace(self, columns=columns, places=places)

    def only(self, columns: Collection[int]) -> "Table":
        """With the other columns left out."""
        nothing = left_out(len(self.places))
        return replace(self, columns=[cells if n in columns else nothing for n, cells in enumerate(self.columns)])

    def distinct(self, column: int) -> tuple["Table", np.ndarray]:
        """A row for each value of a column, and which of those rows each of this table's is like."""
        cells = self.columns[column]
        places = np.arange(len(cells))
        if cells.ndim == 1:
            with suppress(TypeError):  # vectors of several lengths cannot be compared
                places = pd.factorize(cells.astype(cells.dtype.newbyteorder("="), copy=False), use_na_sentinel=False)[0]
        examples = np.empty(places.max(initial=-1) + 1, int)
        examples[places] = np.arange(len(cells))
        return self.only([column]).rows(examples), places

    def texts(self, column: int) -> list[str]:
        return [str(cell).strip() for cell in self.columns[column]]

    def values(self, column: int) -> np.ndarray:
        """The cells as numbers, in the file's own unit and precision. NaN where a cell is no number."""
        cells = self.columns[column]
        if cells.ndim > 1:
            raise InputError(f"{self.path}: {self.name(column)} holds {cells[0].size} values in each row, and not one.")
        if cells.dtype.kind == "O":
            with suppress(pyarrow.ArrowException):  # plain numbers, all at once
                cells = pyarrow.array(cells, pyarrow.string()).cast(pyarrow.float64()).to_numpy(zero_copy_only=False)
        if cells.dtype.kind in "iufb":
            return cells
        # Fortran writes its exponents with D.
        marks = str.maketrans("−dD,", "-ee." if self.decimal_comma else "-ee!")
        written = (str(cell).strip().translate(marks) for cell in cells)
        return np.array([float(text) if NUMBER.fullmatch(text) else np.nan for text in written])

    def numbers(self, column: int, unit: str | None = "") -> np.ndarray:
        """Finite numbers in `unit`, which by default is that of a pure number. None leaves them as they are stored."""
        values = self.values(column).astype(float) if unit is None else self.converted(column, unit)
        self.refuse(~np.isfinite(values), f"{self.name(column)} is not a finite number")
        return values

    def converted(self, column: int, unit: str) -> np.ndarray:
        """In `unit`, which is also taken as the column's if it states none. NaN where a cell is no number."""
        return self.values(column).astype(float) * self._factor(column, self.unit(column) or unit, unit)

    def is_sexagesimal(self, column: int) -> bool:
        return any(SEXAGESIMAL.fullmatch(str(cell).strip()) for cell in self.columns[column][:20])

    def degrees(self, column: int, sexagesimal_unit: str) -> np.ndarray:
        """An angle, as numbers or as text such as 9:59:59.1, whose first field is by default in `sexagesimal_unit`."""
        if not self.is_sexagesimal(column):
            return self.numbers(column, "deg")
        angles = self.with_degrees(column, sexagesimal_unit).columns[column]
        self.refuse(np.isnan(angles), f"{self.name(column)} is not an angle like the others")
        return angles

    def with_degrees(self, column: int, sexagesimal_unit: str) -> "Table":
        """With a column of text such as 9:59:59.1 turned into degrees, or into NaN where a cell is not like that."""
        compute: Any = pyarrow.compute
        found = compute.extract_regex(pyarrow.array(self.texts(column), pyarrow.string()), f"^{SEXAGESIMAL.pattern}$")
        signs, whole, marks, minutes, seconds = found.flatten()
        whole, minutes, seconds = (
            compute.replace_substring(part, ",", ".").cast(pyarrow.float64()).to_numpy(zero_copy_only=False)
            for part in (whole, minutes, seconds)
        )
        is_negative = compute.is_in(signs, pyarrow.array(["-", "−"])).to_numpy(zero_copy_only=False)
        mark = "".join(marks.drop_null()[:1].to_pylist())
        marked = {"h": "hourangle", "d": "deg", "°": "deg"}.get(mark)
        scale = self._factor(column, marked or self.unit(column) or sexagesimal_unit, "deg")
        columns = list(self.columns)
        columns[column] = np.where(is_negative, -1, 1) * (whole + minutes / 60 + seconds / 3600) * scale
        return replace(self, columns=columns, units={**self.units, column: "deg"})

    def position(self, ra_column: int, dec_column: int) -> tuple[np.ndarray, np.ndarray]:
        """Right ascension and declination in degrees."""
        ra, dec = self.degrees(ra_column, "hourangle"), self.degrees(dec_column, "deg")
        self.refuse(abs(dec) > 90, "dec is beyond ±90 degrees")
        self.refuse(abs(ra) > 360, "ra is beyond 360 degrees")
        return ra, dec

    def _factor(self, column: int, stated: str, wanted: str) -> float:
        scale = factor(stated, wanted)
        if scale is None:
            target = wanted or "a pure number"
            raise InputError(f"{self.path}: {self.name(column)} is in {stated}, which cannot be converted to {target}.")
        return scale

    def located(self, bad: np.ndarray) -> str:
        """Such as `lines 4, 5`."""
        places = self.places[bad]
        listed = ", ".join(map(str, places[:5]))
        if len(places) > 5:
            listed += f" and {len(places) - 5:,} more"
        return f"{self.place_word}s {listed}" if len(places) > 1 else f"{self.place_word} {listed}"

    def refuse(self, bad: np.ndarray, fault: str) -> None:
        """Names the rows that have a fault, if any do."""
        if bad.any():
            raise InputError(f"{self.path}: {fault} in {self.located(bad)}.")


@dataclass(frozen=True)
class Column:
    name: str
    cells: np.ndarray
    unit: str = ""


def table_of(path: Path, stored: list[Column], label: str = "") -> Table:
    """A short vector column `g` becomes the columns g[0], g[1], …"""
    columns = [part for column in stored for part in _components(column)]
    count = len(columns[0].cells) if columns else 0
    return Table(
        path,
        [column.name for column in columns],
        [column.cells for column in columns],
        np.arange(1, count + 1),
        units={number: column.unit for number, column in enumerate(columns)},
        label=label,
    )


def _components(column: Column) -> list[Column]:
    cells = column.cells
    if cells.dtype.kind == "O" and len(cells) and isinstance(cells[0], np.ndarray | list):
        with suppress(ValueError):  # vectors of several lengths stay as they are
            cells = np.stack(list(cells))
    if cells.dtype.kind == "S":
        cells = np.char.decode(cells, "utf-8", "replace")
    size = int(np.prod(cells.shape[1:]))
    if cells.ndim == 1 or size > MAX_COMPONENTS:
        return [replace(column, cells=cells)]
    flat = cells.reshape(len(cells), size)
    if size == 1:
        return [replace(column, cells=flat[:, 0])]
    return [Column(f"{column.name}[{index}]", flat[:, index], column.unit) for index in range(size)]


def frame_table(name: Path, frame: pd.DataFrame) -> Table:
    return table_of(name, [Column(str(title), cells.to_numpy()) for title, cells in frame.items()])
