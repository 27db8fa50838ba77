"""Figures, in one style for all kinds."""

import colorsys
import io
import textwrap
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Self, TypeVar

import matplotlib.style
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from ...specs.runs import DEFAULT_ARM

# A hue always means an arm. All else is black or grey.
# The first are Okabe and Ito's, which colour-blind readers can tell apart, and the last four are Paul Tol's.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#332288", "#999933", "#882255", "#117733")
GOLDEN_SECTION = 0.381966  # steps of this size round the colour wheel never meet
MARKERS = "os^DvP*"
WIDTH = 4.6  # inches: on a phone, text of 10 points is then over 10 px high
DPI = 160
LINE_LETTERS = 40  # that fit across a figure
LEGEND_COLUMNS = 3
LONE_ARM = "model"  # stands for the arm of a spec that names none
STYLE = {
    "font.size": 10,
    "legend.frameon": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "figure.titlesize": 10,
    "lines.markersize": 4,
    "lines.linewidth": 1.3,
}

Repeat = TypeVar("Repeat")


@dataclass(frozen=True)
class Chart:
    figure: Figure
    caption: str
    table: str | None = None  # the name of the table that it shows


class ArmName(str):
    """It knows its place in the spec, so that an arm keeps its colour in a figure that lacks another arm."""

    number: int

    def __new__(cls, name: str, number: int) -> Self:
        arm = super().__new__(cls, name)
        arm.number = number
        return arm

    @property
    def colour(self) -> str:
        return arm_style(self.number)["color"]

    @property
    def line(self) -> dict[str, Any]:
        """The keywords that draw its curve."""
        return {"color": self.colour, "label": plain(self)}

    @property
    def points(self) -> dict[str, Any]:
        """The same, with its marker."""
        return arm_style(self.number) | self.line


def arm_names(names: Sequence[str]) -> dict[str, ArmName]:
    """How each of a spec's arms is shown."""
    if list(names) == [DEFAULT_ARM]:
        return {DEFAULT_ARM: ArmName(LONE_ARM, 0)}
    return {name: ArmName(name, number) for number, name in enumerate(names)}


def shown_arms(arms: Mapping[str, list[Repeat]]) -> dict[ArmName, list[Repeat]]:
    """What a kind's `figures` is given. `arms` has all of the spec's, with no repeats for one that is left out."""
    return {shown: arms[name] for name, shown in arm_names(list(arms)).items() if arms[name]}


def arm_style(number: int) -> dict[str, Any]:
    if number < len(COLOURS):
        colour = COLOURS[number]
    else:
        colour = to_hex(colorsys.hsv_to_rgb(number * GOLDEN_SECTION % 1, 0.7, 0.8))
    return {"color": colour, "marker": MARKERS[number % len(MARKERS)]}


def plain(text: str, letters: int = LINE_LETTERS) -> str:
    """A user's text as a label, in lines that fit. matplotlib reads $…$ as maths, and hides a label that starts _."""
    label = textwrap.fill(text, letters, break_on_hyphens=False).replace("$", r"\$")
    return f" {label}" if label.startswith("_") else label


def new_figure(height: float) -> Figure:
    """`height` is in inches, without the legend."""
    return Figure(figsize=(WIDTH, height), layout="constrained")


def add_legend(figure: Figure) -> None:
    """Under the panels, where it covers nothing, with each label once. The figure grows to hold it."""
    handles = {}
    for axes in figure.axes:
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True):
            handles.setdefault(label, handle)
    if not handles:
        return
    for columns in range(min(LEGEND_COLUMNS, len(handles)), 0, -1):
        legend = figure.legend(handles.values(), handles, loc="outside lower center", ncols=columns, columnspacing=1)
        width, height = legend.get_window_extent().transformed(figure.dpi_scale_trans.inverted()).size
        if width <= figure.get_figwidth() or columns == 1:
            figure.set_size_inches(max(width + 0.1, figure.get_figwidth()), figure.get_figheight() + height)
            return
        legend.remove()


def style() -> AbstractContextManager[None]:
    """dmreg's style alone, so that a cached figure does not depend on a matplotlibrc."""
    return matplotlib.style.context(["default", STYLE])


def png(figure: Figure) -> bytes:
    content = io.BytesIO()
    figure.savefig(content, format="png", dpi=DPI, metadata={"Software": None})
    return content.getvalue()
