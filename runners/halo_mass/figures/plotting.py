"""What the figures of `halo_mass` share."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from ...pipeline.evaluation import Evaluation
from ...reporting.charts import WIDTH, ArmName, new_figure, plain

MASS = r"$\log_{10} M$ [$M_\odot/h$]"
TRUE_MASS = f"true {MASS}"
DENSITY = r"$dn / d\log_{10} M$ [$(h/\mathrm{Mpc})^3$]"
EDGES = ["log_mass_low", "log_mass_high"]

# Hues are the arms', so conditions differ in their dashes, markers and shades of grey.
DASHES = ("-", "--", ":", "-.", (0, (6, 1.5, 1, 1.5, 1, 1.5)))
SHAPES = "osD^v<>"
GREYS = ("black", "0.45", "0.65")
NO_INPUT: dict[str, Any] = {"color": "black", "linestyle": "--", "linewidth": 1, "label": "the prior"}

MIN_RATIO_HALOS = 5  # in a bin: the ratio of fewer is noise
MOST_VECTOR_POINTS = 2000  # a PDF holds more as an image
RASTER_DPI = 300
TITLE_LETTERS = 48  # that fit across a row of tiles
TITLE_LINE = 0.17  # inches

Tables = Mapping[str, pd.DataFrame]  # by their names
ByArm = Mapping[ArmName, pd.DataFrame]


@dataclass(frozen=True)
class Limit:
    """A column of the hmf table that is false in bins where a count cannot be trusted."""

    column: str
    style: Mapping[str, Any]
    caption: str


UNRESOLVED = Limit(
    "resolved",
    {"facecolor": "0.93", "label": "not resolved"},
    "In the shaded bins the simulation's force is too coarse, so the true halos are too few, and so are those of "
    "a model that learns from them.",
)
UNTRAINED = Limit(
    "trained",
    {"facecolor": "none", "edgecolor": "0.75", "hatch": "///", "label": "beyond training"},
    "The hatched bins lie beyond the masses that training saw.",
)
LIMITS = (UNRESOLVED, UNTRAINED)


@dataclass(frozen=True)
class SharedCurve:
    """A truth or a prior, and the arms whose own it is."""

    table: pd.DataFrame  # of the first of them
    arms: list[ArmName]
    is_of_all: bool

    @property
    def names(self) -> str:
        return plain(", ".join(self.arms))

    @property
    def colour(self) -> dict[str, Any]:
        return {} if self.is_of_all else {"color": self.arms[0].colour}

    def style(self, usual: Mapping[str, Any]) -> dict[str, Any]:
        """Unless all the arms share it, it takes their names and the first one's colour."""
        if self.is_of_all:
            return dict(usual)
        return {**usual, **self.colour, "label": plain(f"{usual['label']}: {', '.join(self.arms)}")}


def shared_curves(arms: ByArm, curve: Callable[[pd.DataFrame], pd.DataFrame]) -> list[SharedCurve]:
    """The arms, grouped by what `curve` takes from their tables."""
    groups: dict[str, list[ArmName]] = {}
    for arm, table in arms.items():
        # Means over different numbers of repeats may differ in their last digits.
        groups.setdefault(curve(table).to_csv(index=False, float_format="%.9g"), []).append(arm)
    return [SharedCurve(arms[group[0]], group, len(groups) == 1) for group in groups.values()]


@dataclass(frozen=True)
class Boxes:
    """A table that describes the test boxes of one condition."""

    table: pd.DataFrame
    condition: str
    condition_number: int
    arms: Sequence[ArmName]  # none where all the arms have these boxes

    @property
    def line(self) -> dict[str, Any]:
        number = self.condition_number
        return {
            "color": self.arms[0].colour if self.arms else GREYS[number % len(GREYS)],
            "linestyle": DASHES[number % len(DASHES)],
            "label": plain(", ".join(filter(None, [*self.arms, self.condition])) or "test boxes"),
        }

    @property
    def points(self) -> dict[str, Any]:
        style = self.line | {"linestyle": "", "marker": SHAPES[self.condition_number % len(SHAPES)]}
        if self.condition_number // len(GREYS) % 2:  # the greys have begun again
            style["markerfacecolor"] = "white"
        return style


def mean_table(repeats: Sequence[Evaluation], name: str) -> pd.DataFrame:
    tables = pd.concat([repeat.tables[name] for repeat in repeats])
    return with_centres(tables.groupby(EDGES, as_index=False).mean())


def with_centres(table: pd.DataFrame) -> pd.DataFrame:
    return table.assign(centre=table[EDGES].mean(axis=1))


def flag(table: pd.DataFrame, column: str) -> pd.Series:
    """Whether a column of LIMITS holds in every repeat. The tables of older runs lack these columns."""
    return table[column] == 1 if column in table else pd.Series(True, table.index)


def with_limits(table: pd.DataFrame, hmf: pd.DataFrame) -> pd.DataFrame:
    """Gives a table of mass bins the columns of LIMITS."""
    columns = [limit.column for limit in LIMITS if limit.column in hmf and limit.column not in table]
    return table.merge(hmf[[*EDGES, *columns]], on=EDGES)


def mark_limits(found: Sequence[Axes], tables: Iterable[pd.DataFrame], limits: Sequence[Limit] = LIMITS) -> list[str]:
    """Marks the bins that any of the tables flags, and returns the sentences that explain the marks."""
    tables = list(tables)
    captions = []
    for limit in limits:
        bins = np.concatenate([table.loc[~flag(table, limit.column), EDGES].to_numpy() for table in tables])
        for low, high in _joined(bins):
            for axes in found:
                axes.axvspan(low, high, linewidth=0, zorder=0, **limit.style)
        if len(bins):
            captions.append(limit.caption)
    if captions and len(tables) > 1:
        captions.append("A bin is marked where that is so for any curve of its panel.")
    return captions


def _joined(bins: np.ndarray) -> list[list[float]]:
    """Intervals (n, 2), with those that touch made one."""
    spans: list[list[float]] = []
    for low, high in sorted(bins.tolist()):
        if spans and low <= spans[-1][1]:
            spans[-1][1] = max(spans[-1][1], high)
        else:
            spans.append([low, high])
    return spans


def panels(heights: Sequence[float] = (2.9,)) -> tuple[Figure, Sequence[Axes]]:
    """Panels one above another, with their heights in inches."""
    figure = new_figure(0.8 + sum(heights))
    found = figure.subplots(len(heights), sharex=True, squeeze=False, height_ratios=heights)
    found[-1, 0].locator_params(axis="x", nbins=6, steps=[1, 2, 5, 10])
    return figure, list(found[:, 0])


def tiles(
    groups: Sequence[Sequence[str]], columns: int, margin: float = 0, below: float = 0
) -> tuple[Figure, Sequence[Axes]]:
    """A square panel for each title. Each group of titles starts a new row.

    `margin` and `below` are the inches that labels take from the width, and add to the height.
    """
    letters = TITLE_LETTERS // columns
    rows = [
        [plain(title, letters) for title in titles[first : first + columns]]
        for titles in groups
        for first in range(0, len(titles), columns)
    ]
    lines = sum(max(len(title.splitlines()) for title in row) for row in rows)
    figure = new_figure(len(rows) * (WIDTH - margin) / columns + TITLE_LINE * lines + below)
    grid = figure.add_gridspec(len(rows), columns)
    found = []
    for row, titles in enumerate(rows):
        for column, title in enumerate(titles):
            axes = figure.add_subplot(grid[row, column], box_aspect=1)
            axes.set_title(title, fontsize="medium")  # the size for which it was wrapped, in a user's style too
            found.append(axes)
    return figure, found


def scatter(axes: Axes, x: pd.Series, y: pd.Series, **style: Any) -> None:
    """Points without a line, which keep a PDF small however many they are."""
    is_many = len(x) > MOST_VECTOR_POINTS
    if is_many:
        axes.figure.set(dpi=RASTER_DPI)
    axes.plot(x, y, linestyle="", rasterized=is_many, **style)


def wavenumber_axis(axes: Axes) -> None:
    axes.set(xscale="log", xlabel="k [h/Mpc]")
    axes.xaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), major_formatter="{x:g}", minor_formatter=NullFormatter())


def dodge(number: int, count: int) -> float:
    """Keeps the arms' error bars apart."""
    return min(0.03, 0.12 / count) * (number - (count - 1) / 2)
