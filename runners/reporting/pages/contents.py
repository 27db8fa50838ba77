"""What a kind's `pages` returns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import pandas as pd
from matplotlib.figure import Figure, SubFigure

from ...analysis.answer import Measurement
from ..measured import decimals

PANEL_HEIGHT = 3.6  # inches


@dataclass(frozen=True)
class Estimate:
    """A value as a paper gives it, with the distances to the ends of its interval."""

    value: str
    plus: str
    minus: str

    def __str__(self) -> str:
        return f"{self.value} +{self.plus} −{self.minus}"


Cell = str | Estimate  # a string is plain text, and never markup


def estimate(measured: Measurement) -> Cell:
    """With two digits of the larger error."""
    value, low, high = measured.value, measured.low, measured.high
    if low is None or high is None or not low < high:
        return f"{value:.3g}"
    digits = decimals(max(high - value, value - low))
    return Estimate(*(f"{number:.{digits}f}" for number in (value, high - value, value - low)))


@dataclass(frozen=True)
class Column:
    label: str
    tex: str = ""  # the same in LaTeX, for the table
    unit: str = ""
    unit_tex: str = ""
    in_table: bool = True  # or on the pages alone

    @property
    def heading(self) -> str:
        return f"{self.label} [{self.unit}]" if self.unit else self.label


@dataclass(frozen=True)
class Row:
    arm: str
    colour: str
    cells: list[Cell]  # one for each column


@dataclass(frozen=True)
class Entry:
    name: str
    rows: list[Row]  # one for each arm that has it


@dataclass(frozen=True)
class Listing:
    """The table. Each of its entries has a page."""

    title: str
    subject: str  # the heading of the names
    columns: list[Column]
    entries: list[Entry]
    totals: list[Entry]  # these end the table, and have no page
    legend: str

    @property
    def has_arms(self) -> bool:
        return len({row.arm for entry in self.entries for row in entry.rows}) > 1

    @property
    def table_columns(self) -> list[Column]:
        return [column for column in self.columns if column.in_table]

    def table_cells(self, row: Row) -> list[Cell]:
        return [cell for column, cell in zip(self.columns, row.cells, strict=True) if column.in_table]


@dataclass(frozen=True)
class Panel:
    """A figure that every page has. Axes are slow to make, so all pages share one set.

    `start` places them in a figure PANEL_HEIGHT high, and returns the function that fills them for an entry's name.
    """

    caption: str
    start: Callable[[Figure | SubFigure], Callable[[str], None]]


@dataclass(frozen=True)
class Pages:
    name: str  # of the exported files
    listing: Listing
    numbers: pd.DataFrame  # the listing with every digit
    panels: Sequence[Panel]
