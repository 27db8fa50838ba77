"""The halo mass function: of arms beside their own truths, and across conditions."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.markers import CARETDOWN
from scipy.interpolate import PchipInterpolator

from ...reporting.charts import Chart, add_legend, plain
from .plotting import (
    DASHES,
    DENSITY,
    EDGES,
    MASS,
    MIN_RATIO_HALOS,
    NO_INPUT,
    SHAPES,
    ByArm,
    dodge,
    flag,
    mark_limits,
    panels,
    scatter,
    shared_curves,
)

THEORY_GREY = "0.45"
LEAST_SHOWN_HALOS = 0.1  # predicted in a bin that is otherwise empty
OPEN_MARKERS = "An open marker is the prediction of an arm that was not trained on such halos."


def mass_function(arms: ByArm) -> Chart:
    """A pair of panels for each truth."""
    truths = shared_curves(arms, lambda table: _seen(table)[[*EDGES, "n_true", "dn_dlog10m_true", "n_theory"]])
    heights = [2.4, 1.1] if len(truths) == 1 else [1.9, 0.9] * len(truths)
    figure, found = panels(heights)
    floor = min(_seen(table)["dn_dlog10m_true"].min() for table in arms.values()) / 5
    limits: list[str] = []
    for truth, density, ratio in zip(truths, found[::2], found[1::2], strict=True):
        own = {arm: arms[arm] for arm in truth.arms}
        _draw_truth(density, ratio, truth.table)
        _draw_priors(density, ratio, own)
        _draw_predictions(density, ratio, own, floor)
        limits += mark_limits([density, ratio], own.values())
        density.set(yscale="log", ylabel=DENSITY, title="" if truth.is_of_all else truth.names)
        ratio.set(ylabel="over true", ylim=(0, min(max(2, ratio.get_ylim()[1]), 4)))
    most = max(density.get_ylim()[1] for density in found[::2])
    for density in found[::2]:
        density.set(ylim=(floor, most))
    found[-1].set(xlabel=MASS)
    figure.align_ylabels()
    add_legend(figure)
    sentences = [
        "The halo mass function of the test boxes, and its prediction from their initial conditions alone. Below, "
        "each is divided by that of the test boxes."
    ]
    if len(truths) > 1:
        sentences.append("The arms differ in their true halos, so each is drawn with its own, under its name.")
    if any("trained" in table for table in arms.values()):
        sentences.append(
            "Black bars and the grey band round 1 are Poisson errors. A prediction's bar adds the model's own error."
        )
    else:
        sentences.append("Bars and the grey band are Poisson errors.")
    sentences.append(
        "A dashed line is the prior, which ignores the input: it is the training boxes' own mass function. "
        "Theory is Watson et al. 2013 for FoF masses, and Tinker et al. 2008 for spherical ones. It is for an infinite "
        "volume, and is drawn thin where its fit is extrapolated."
    )
    if any((_predicted(table)["dn_dlog10m_pred"] < floor).any() for table in arms.values()):
        sentences.append("An arrowhead on the axis is a prediction of next to no halos.")
    sentences += dict.fromkeys(limits)
    if not all(flag(table, "trained").all() for table in arms.values()):
        sentences.append(OPEN_MARKERS)
    return Chart(figure, " ".join(sentences), "hmf")


def _seen(table: pd.DataFrame) -> pd.DataFrame:
    return table[table["n_true"] > 0]


def _predicted(table: pd.DataFrame) -> pd.DataFrame:
    """The bins in which the training boxes, the test boxes or the prediction have halos."""
    return table[(table["n_prior"] > 0) | (table["n_true"] > 0) | (table["n_pred"] >= LEAST_SHOWN_HALOS)]


def _over_true(table: pd.DataFrame, name: str) -> pd.Series:
    return table[f"n_{name}"] / table["n_true"].where(table["n_true"] > 0)


def _volume(table: pd.DataFrame) -> float:
    """Of all the test boxes, in (Mpc/h)³."""
    return table["n_true"].sum() / (table["dn_dlog10m_true"] @ _widths(table))


def _widths(table: pd.DataFrame) -> pd.Series:
    return table["log_mass_high"] - table["log_mass_low"]


def _draw_truth(density: Axes, ratio: Axes, table: pd.DataFrame) -> None:
    seen = _seen(table)
    noise = seen["n_true_error"] / seen["n_true"]
    true = seen["dn_dlog10m_true"]
    density.errorbar(seen["centre"], true, true * noise, fmt="o", color="black", label="test boxes", zorder=5)
    ratio.fill_between(seen["centre"], 1 - noise, 1 + noise, color="0.82", linewidth=0, label="Poisson error")
    ratio.axhline(1, color="black", linewidth=0.8)
    if table["n_theory"].notna().any():
        fitted = table[table["theory_extrapolated"] == 0]
        label = "theory" if len(fitted) else "theory (extrapolated)"
        density.plot(table["centre"], table["dn_dlog10m_theory"], color=THEORY_GREY, linewidth=0.7, label=label)
        density.plot(fitted["centre"], fitted["dn_dlog10m_theory"], color=THEORY_GREY, linewidth=2)
        ratio.plot(seen["centre"], _over_true(seen, "theory"), color=THEORY_GREY, linewidth=0.7)


def _draw_priors(density: Axes, ratio: Axes, arms: ByArm) -> None:
    for prior in shared_curves(arms, lambda table: table.query("n_prior > 0")[[*EDGES, "n_prior"]]):
        expected = prior.table["dn_dlog10m_prior"]
        seen = _seen(prior.table)
        style = prior.style(NO_INPUT)
        # The line breaks at an empty bin, and a dash keeps a lone bin in sight.
        density.plot(prior.table["centre"], expected.where(expected > 0), marker="_", **style)
        ratio.plot(seen["centre"], _over_true(seen, "prior"), **style)


def _draw_predictions(density: Axes, ratio: Axes, arms: ByArm, floor: float) -> None:
    for number, (arm, table) in enumerate(arms.items()):
        shown = _predicted(table)
        centre = shown["centre"] + dodge(number, len(arms))
        error = shown["n_pred_error"] / _volume(table) / _widths(shown)
        density.errorbar(centre, shown["dn_dlog10m_pred"], error, linestyle="", elinewidth=0.8, **arm.points)
        ratio.plot(centre, _over_true(shown, "pred"), **arm.points)
        below = centre[shown["dn_dlog10m_pred"] < floor]
        density.plot(below, np.full(len(below), floor), linestyle="", marker=CARETDOWN, markersize=6, color=arm.colour)
        beyond = ~flag(shown, "trained")
        if beyond.any():
            opened = arm.points | {"linestyle": "", "markerfacecolor": "white", "label": None, "zorder": 4}
            density.plot(centre[beyond], shown["dn_dlog10m_pred"][beyond], **opened)
            ratio.plot(centre[beyond], _over_true(shown, "pred")[beyond], **opened)


def departures(arms: ByArm) -> Chart:
    """From `hmf_by_box` tables, cut to the bins that `hmf_chi2` scores."""
    figure, (axes,) = panels()
    reach = 2.0
    for arm, table in arms.items():
        error = np.sqrt(table["n_prior"].clip(lower=1))
        true, predicted = ((table[name] - table["n_prior"]) / error for name in ("n_true", "n_pred"))
        scatter(axes, true, predicted, alpha=0.75, markeredgewidth=0, markersize=4.5, **arm.points)
        reach = max(reach, true.abs().max(), predicted.abs().max())
    ends = (-1.08 * reach, 1.08 * reach)
    axes.plot(ends, ends, color="black", linewidth=0.8, label="perfect", zorder=1)
    axes.axhline(0, zorder=1, **NO_INPUT)
    axes.set(xlabel="true − prior [Poisson errors]", ylabel="predicted − prior\n[Poisson errors]", xlim=ends, ylim=ends)
    add_legend(figure)
    caption = (
        "The mass function box by box, which is what hmf_chi2 scores. A point is one mass bin of one test box. It "
        "shows how far the true and the predicted count of halos lie from the prior's count n, in units of its "
        "Poisson error √n, or of one halo if that is more. A model that follows each box lies on the diagonal, and "
        "one that knows no more than the prior lies on the dashed line."
    )
    return Chart(figure, caption, "hmf_by_box")


def response(conditions: Mapping[str, ByArm]) -> Chart:
    """The true and the predicted mass functions under each condition, and their ratios to the first's."""
    figure, (density, ratio) = panels([2.4, 1.7])
    first_label, first = next(iter(conditions.items()))
    ratio.axhline(1, color="black", linewidth=0.8)
    without_ratio = []
    for number, (label, arms) in enumerate(conditions.items()):
        marker = {"marker": SHAPES[number % len(SHAPES)], "color": "black", "markersize": 3.5}
        dashes = {"linestyle": DASHES[number % len(DASHES)], "linewidth": 1.1}
        density.plot([], [], label=plain(label), **marker, **dashes)
        for truth in shared_curves(arms, _true_density):
            seen = _seen(truth.table)
            density.plot(seen["centre"], seen["dn_dlog10m_true"], linestyle="", **marker | truth.colour)
        compared = {arm: _with_response(table, first[arm]) for arm, table in arms.items() if number and arm in first}
        if number and not any(table["true_ratio"].notna().any() for table in compared.values()):
            without_ratio.append(label)
        for truth in shared_curves(compared, lambda table: table[[*EDGES, "true_ratio"]].dropna()):
            table = truth.table
            style = marker | truth.colour | {"linestyle": "", "elinewidth": 0.6}
            ratio.errorbar(table["centre"], table["true_ratio"], table["true_ratio_error"], **style)
        for arm, table in arms.items():
            shown = _predicted(table).query("n_pred > 0")
            density.plot(shown["centre"], shown["dn_dlog10m_pred"], color=arm.colour, **dashes)
        for arm, table in compared.items():
            ratio.plot(table["centre"], table["pred_ratio"], color=arm.colour, **dashes)
    for arm in dict.fromkeys(arm for arms in conditions.values() for arm in arms):
        density.plot([], [], **arm.line)
    tables = [table for arms in conditions.values() for table in arms.values()]
    limits = mark_limits([density, ratio], tables)
    least = min(_seen(table)["dn_dlog10m_true"].min() for table in tables)
    density.set(yscale="log", ylabel=DENSITY)
    density.set(ylim=(least / 5, None))
    ratio.set(xlabel=MASS, ylabel="over the first\ncondition")
    figure.align_ylabels()
    add_legend(figure)
    caption = (
        "The halo mass function under each condition. Markers are the test boxes' own, and have an arm's colour where "
        "the arms differ in their true halos. Lines are the predictions. Below, each is divided by its own at "
        f"{first_label}, over the same masses, where the test boxes of both have at least {MIN_RATIO_HALOS} halos. "
        "A model follows the change if its line passes through the markers. Every ratio carries the noise of the "
        f"counts at {first_label}, so a chance excess there is a dip in all of them. Bars are the Poisson errors of "
        "both counts, which overstate the noise where the conditions share their seeds and their box size."
    )
    if without_ratio:
        caption += (
            f" There is no ratio at {' or at '.join(without_ratio)}, where no arm shares such masses with its own at "
            f"{first_label}."
        )
    return Chart(figure, " ".join([caption, *limits]))


def _true_density(table: pd.DataFrame) -> pd.DataFrame:
    return _seen(table)[[*EDGES, "dn_dlog10m_true"]]


def _with_response(table: pd.DataFrame, reference: pd.DataFrame) -> pd.DataFrame:
    """Adds the ratios of the densities to those of `reference`, in the bins of `table`."""
    true, predicted = (_counts_in(table, reference, name) for name in ("n_true", "n_pred"))
    is_measured = (table["n_true"] >= MIN_RATIO_HALOS) & (true.round(6) >= MIN_RATIO_HALOS)
    volumes = _volume(reference) / _volume(table)
    true_ratio = (volumes * table["n_true"] / true).where(is_measured)
    return table.assign(
        true_ratio=true_ratio,
        true_ratio_error=true_ratio * np.sqrt(1 / table["n_true"] + 1 / true.where(is_measured)),
        pred_ratio=(volumes * table["n_pred"] / predicted).where(is_measured & (predicted > 0)),
    )


def _counts_in(bins: pd.DataFrame, table: pd.DataFrame, column: str) -> pd.Series:
    """The counts of `table` in other `bins`, from its smoothed cumulative count. NaN where it does not cover one."""
    edges = np.append(table["log_mass_low"], table["log_mass_high"].iloc[-1])
    below = PchipInterpolator(edges, np.append(0, table[column].cumsum()), extrapolate=False)
    return pd.Series(below(bins["log_mass_high"]) - below(bins["log_mass_low"]), bins.index)
