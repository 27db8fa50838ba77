"""Figures, in one style for all kinds."""

import io
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import matplotlib.style
from matplotlib.figure import Figure

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
MARKERS = "os^DvP*"
STYLE = {
    "font.size": 10,
    "legend.fontsize": 8.5,
    "legend.frameon": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "lines.markersize": 4,
    "lines.linewidth": 1.3,
}


@dataclass(frozen=True)
class Chart:
    figure: Figure
    caption: str
    table: str | None = None  # the name of the table that it shows


def arm_style(number: int) -> dict[str, Any]:
    return {"color": COLOURS[number % len(COLOURS)], "marker": MARKERS[number % len(MARKERS)]}


def plain(text: str) -> str:
    """A user's text as a label: matplotlib reads $…$ as maths, and a legend hides what starts with _."""
    return text.replace("$", r"\$").replace("_", " _", text.startswith("_"))


def style() -> AbstractContextManager[None]:
    """dmreg's style alone, so that a cached figure does not depend on a matplotlibrc."""
    return matplotlib.style.context(["default", STYLE])


def png(figure: Figure) -> bytes:
    content = io.BytesIO()
    figure.savefig(content, format="png", dpi=120, metadata={"Software": None})
    return content.getvalue()
