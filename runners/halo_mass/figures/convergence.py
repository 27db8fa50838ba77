"""The test boxes' own mass functions beside theory, after Fig. 3 of arXiv:2112.14743."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.markers import CARETDOWN, CARETUP

from ...reporting.charts import Chart, add_legend
from .plotting import DENSITY, MASS, MIN_RATIO_HALOS, UNRESOLVED, Boxes, mark_limits, panels, with_centres

FITS = {
    "theory": {"label": "theory (FoF: Watson)", "linestyle": "-", "linewidth": 1.3},
    "tinker": {"label": "Tinker, 200m", "linestyle": "-.", "linewidth": 0.8},
    "sheth_tormen": {"label": "Sheth–Tormen", "linestyle": "--", "linewidth": 0.8},
    "press_schechter": {"label": "Press–Schechter", "linestyle": ":", "linewidth": 0.8},
}
FIT_GREY = "0.3"
LEAST_RATIOS = (0.65, 1.45)  # that the lower panel spans: 10% is then easy to see
PRECISE_HALOS = 100  # the panel grows to hold a bin of so many, whose Poisson error is 10%


def convergence(series: Sequence[Boxes]) -> Chart:
    figure, (density, ratio) = panels([2.1, 1.9])
    tables = [_with_ratio(boxes.table) for boxes in series]
    precise = pd.concat(tables).query(f"n_true >= {PRECISE_HALOS}")["ratio"].dropna()
    low = min([LEAST_RATIOS[0], *(precise - 0.1)])
    high = max([LEAST_RATIOS[1], *(precise + 0.1)])
    for boxes, table in zip(series, tables, strict=True):
        _draw_fits(density, ratio, boxes, table)
        true = table["dn_dlog10m_true"]
        style = boxes.points | {"elinewidth": 0.8, "markersize": 4}
        density.errorbar(table["centre"], true, true * table["noise"], **style)
        within = table[table["ratio"].between(low, high)]
        ratio.errorbar(within["centre"], within["ratio"], within["ratio"] * within["noise"], **style)
        for end, marker, is_beyond in ((low, CARETDOWN, table["ratio"] < low), (high, CARETUP, table["ratio"] > high)):
            centres = table["centre"][is_beyond]
            ratio.plot(centres, np.full(len(centres), end), linestyle="", marker=marker, color=style["color"])
    limits = mark_limits([density, ratio], [boxes.table for boxes in series], [UNRESOLVED])
    density.set(yscale="log", ylabel=DENSITY)
    ratio.set(xlabel=MASS, ylabel="over theory", ylim=(low, high))
    ratio.locator_params(axis="y", nbins=9, steps=[1, 2, 5, 10])
    figure.align_ylabels()
    add_legend(figure)
    sentences = [
        "The test boxes' own mass functions, with Poisson errors. Below, each is divided by theory, which is the fit "
        "for its own kind of mass: Watson et al. 2013 for FoF masses, and Tinker et al. 2008 for spherical ones. The "
        "line Tinker, 200m is always for spheres of 200 times the mean density, so it is no test of FoF halos. A bin "
        f"of fewer than {MIN_RATIO_HALOS} halos has no bar and no ratio."
    ]
    if any(table["dn_dlog10m_theory"].isna().all() for table in tables):
        sentences.append("Boxes whose cosmology or kind of mass has no fit have no ratio.")
    if not pd.concat(tables)["ratio"].dropna().between(low, high).all():
        sentences.append("An arrowhead is a ratio beyond the axis.")
    return Chart(figure, " ".join([*sentences, *limits]), "convergence")


def _with_ratio(counts: pd.DataFrame) -> pd.DataFrame:
    """The bins that have halos. Where they have enough, `ratio` is over theory, and `noise` is the relative error."""
    table = with_centres(counts.query("n_true > 0"))
    is_measured = table["n_true"] >= MIN_RATIO_HALOS
    return table.assign(
        ratio=(table["dn_dlog10m_true"] / table["dn_dlog10m_theory"]).where(is_measured),
        noise=(table["n_true"] ** -0.5).where(is_measured),
    )


def _draw_fits(density: Axes, ratio: Axes, boxes: Boxes, table: pd.DataFrame) -> None:
    colour = boxes.arms[0].colour if boxes.arms else FIT_GREY
    for name, style in FITS.items():
        fit = table[f"dn_dlog10m_{name}"]
        if fit.notna().any():
            # White gaps keep the dashes where several conditions draw the same curve.
            line = style | {"color": colour, "gapcolor": "white", "label": None, "zorder": 1}
            density.plot([], [], color=FIT_GREY, **style)
            density.plot(table["centre"], fit, **line)
            ratio.plot(table["centre"], fit / table["dn_dlog10m_theory"], **line)
