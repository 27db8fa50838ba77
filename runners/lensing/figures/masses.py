"""Masses: the contours of mass and concentration, and all the masses of a sample."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from ...reporting.charts import ArmName, Chart, add_legend, new_figure, plain
from .plotting import MASS_UNIT, ByArm, mass_label, on_definitions, plain_ticks, subscript, symbol
from .regions import LINE_WIDTHS, SHARES, regions

MAX_NAMED = 40  # clusters, in the figure of all masses
NAME_LETTERS = 18
CONTOURS = "The marker is at the medians. The thick line holds 68% of the posterior, and the thin line 95%."


def with_concentrations(samples: ByArm) -> dict[ArmName, pd.DataFrame]:
    """An isothermal halo has none."""
    known = {arm: table.dropna(subset=["mass", "mass_concentration"]) for arm, table in samples.items()}
    return {arm: table for arm, table in known.items() if len(table)}


def contours_chart(samples: ByArm, fits: ByArm, subject: str, table: str) -> Chart:
    figure = new_figure(3.8)
    axes = figure.subplots()
    label_contours(axes, subscript(fits.values()))
    draw_contours(axes, samples, fits)
    add_legend(figure)
    return Chart(figure, f"The mass and concentration of {subject}. {CONTOURS}{on_definitions(fits)}", table)


def label_contours(axes: Axes, definition: str) -> None:
    axes.set(xscale="log", yscale="log", xlabel=mass_label(definition))
    axes.set(ylabel=f"concentration {symbol('c', definition)}")
    plain_ticks(axes.xaxis)
    plain_ticks(axes.yaxis)


def draw_contours(axes: Axes, samples: ByArm, fits: ByArm) -> None:
    """`fits` has each arm's one row of medians."""
    for arm, table in samples.items():
        points = np.log(table[["mass", "mass_concentration"]].to_numpy(float) / [MASS_UNIT, 1])
        found = regions(points)
        for region in found:
            for outline in region.outlines:
                axes.plot(*np.exp(outline).T, color=arm.colour, linewidth=region.line_width)
        if not found:
            _draw_intervals(axes, points, arm)
        fit = fits[arm].iloc[0]
        axes.plot(fit["mass"] / MASS_UNIT, fit["mass_concentration"], linestyle="", **arm.points)


def _draw_intervals(axes: Axes, points: np.ndarray, arm: ArmName) -> None:
    """Where one quantity is fixed, or follows from the other, each region is a piece of a line."""
    ordered = points[np.argsort(points[:, np.ptp(points, axis=0).argmax()])]
    for share, line_width in zip(SHARES, LINE_WIDTHS, strict=True):
        outside = round(len(ordered) * (1 - share) / 2)
        inside = ordered[outside : len(ordered) - outside]
        axes.plot(*np.exp(inside).T, color=arm.colour, linewidth=2 * line_width)


def masses_chart(halos: ByArm, stacks: ByArm) -> Chart:
    every = pd.concat(halos.values())
    names = every.drop_duplicates("sky").sort_values("mass", ascending=False, kind="stable")["sky"]
    ranks = pd.Series(np.arange(1, len(names) + 1), index=names)
    is_named = len(names) <= MAX_NAMED
    labels = [plain(name, NAME_LETTERS) for name in names]
    lines = max(len(halos) / 2, *(label.count("\n") + 1 for label in labels))
    figure = new_figure(max(2.4, 1 + 0.2 * lines * len(names)) if is_named else 6)
    axes = figure.subplots()
    for number, (arm, table) in enumerate(halos.items()):
        places = ranks[table["sky"]].to_numpy() + 0.7 * ((number + 0.5) / len(halos) - 0.5)
        for suffix, line_width in zip(("", "95"), LINE_WIDTHS, strict=True):
            low, high = (table[f"mass_{end}{suffix}"] / MASS_UNIT for end in ("low", "high"))
            axes.hlines(places, low, high, color=arm.colour, linewidth=line_width * (1.2 if is_named else 0.7))
        axes.plot(table["mass"] / MASS_UNIT, places, linestyle="", markersize=5 if is_named else 2.5, **arm.points)
    for arm, stack in stacks.items():
        low, high = stack[["mass_low", "mass_high"]].iloc[0] / MASS_UNIT
        axes.axvspan(low, high, color=arm.colour, alpha=0.15, linewidth=0)
    axes.set(xscale="log", xlabel=mass_label(subscript(halos.values())), ylim=(len(names) + 0.6, 0.4))
    plain_ticks(axes.xaxis)
    if is_named:
        axes.set_yticks(ranks, labels)
    else:
        axes.set(ylabel="clusters, from the heaviest")
    add_legend(figure)
    caption = "Each cluster's mass, with its 68% interval (thick) and 95% interval (thin)."
    if stacks:
        caption += " The band is the 68% interval of the stack's mass."
    return Chart(figure, caption + on_definitions(halos), "halos")
