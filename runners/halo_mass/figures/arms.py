"""The figures of one run, of several arms over their repeats, and of several conditions."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ...analysis.intervals import estimate
from ...pipeline.evaluation import Evaluation
from ...reporting.charts import ArmName, Chart, add_legend, plain
from ..score import score
from . import paper as paper_figures
from .plotting import DENSITY, MASS, TRUE_MASS, Boxes, ByArm, Tables, dodge, mean_table, panels, with_centres

Arms = Mapping[ArmName, Sequence[Evaluation]]

MAX_CONDITIONS = 12  # more could not be read in one figure
NO_INPUT: dict[str, Any] = {"color": "black", "linestyle": "--", "linewidth": 1, "label": "ignoring the input"}

# These show the boxes, not a model. Each goes with the table of its name.
OF_BOXES = {
    "ncp": paper_figures.ncp,
    "variance": paper_figures.variance,
    "convergence": paper_figures.convergence,
    "speeds": paper_figures.speeds,
}


def figures(arms: Arms, contrasts: Tables) -> dict[str, Chart]:
    hmf, accuracy = ({arm: mean_table(repeats, name) for arm, repeats in arms.items()} for name in ("hmf", "accuracy"))
    charts = {"hmf": _hmf(hmf), "accuracy": _accuracy(accuracy), "mass": _predicted_mass(accuracy)}
    if "d" in contrasts:
        charts["d"] = _signed_d({"": contrasts["d"]}, list(arms))
    for name, draw in (("ratio", paper_figures.ratio), ("deviation", paper_figures.deviation)):
        if tables := {arm: mean_table(repeats, name) for arm, repeats in arms.items() if name in repeats[0].tables}:
            charts[name] = draw(tables)
    if tables := {
        arm: pd.concat([repeat.tables["violins"] for repeat in repeats])
        for arm, repeats in arms.items()
        if "violins" in repeats[0].tables
    }:
        charts["violins"] = paper_figures.violins(tables)
    return charts | _of_boxes({"": arms})


def overview(conditions: Mapping[str, Arms], contrasts: Mapping[str, Tables]) -> dict[str, Chart]:
    charts = _of_boxes(conditions)
    d = {label: tables["d"] for label, tables in contrasts.items() if "d" in tables}
    if len(conditions) <= MAX_CONDITIONS:
        charts["r2"] = _r2_by_condition(conditions)
        if d:
            charts["d"] = _signed_d(d, _all_arms(conditions))
    return charts


def _all_arms(conditions: Mapping[str, Arms]) -> list[ArmName]:
    return sorted({arm for arms in conditions.values() for arm in arms}, key=lambda arm: arm.number)


def _of_boxes(conditions: Mapping[str, Arms]) -> dict[str, Chart]:
    """Arms that share their boxes share a line."""
    charts = {}
    for name, draw in OF_BOXES.items():
        series = []
        for number, (condition, arms) in enumerate(conditions.items()):
            distinct: dict[str, Boxes] = {}
            for arm, repeats in arms.items():
                if (table := repeats[0].tables.get(name)) is not None:
                    distinct.setdefault(table.to_json(), Boxes(table, condition, number, arm))
            series += [replace(boxes, arm=None) if len(distinct) == 1 else boxes for boxes in distinct.values()]
        if series:
            charts[name] = draw(series)
    return charts


def _r2_by_condition(conditions: Mapping[str, Arms]) -> Chart:
    every_arm = _all_arms(conditions)
    labels = [plain(label, 20) for label in conditions]
    row_inches = max(0.12 * len(every_arm) + 0.2, *(0.2 * len(label.splitlines()) for label in labels))
    figure, (axes,) = panels([row_inches * len(conditions)])
    for row, arms in enumerate(conditions.values()):
        for arm, repeats in arms.items():
            place = row + 0.6 * ((every_arm.index(arm) + 0.5) / len(every_arm) - 0.5)
            r2 = estimate(lambda rows: score(rows)["r2"], [repeat.rows for repeat in repeats])
            axes.plot([r2.low, r2.high], [place, place], color=arm.colour)
            axes.plot(r2.value, place, linestyle="", markersize=6, **arm.points)
    axes.set_yticks(range(len(labels)), labels)
    axes.set(xlabel="R² (higher is better)", ylim=(len(labels) - 0.5, -0.5))
    add_legend(figure)
    return Chart(figure, "The R² of the table under each condition, with its 95% interval where there are repeats.")


def _hmf(arms: ByArm) -> Chart:
    figure, (density, ratio) = panels([2.4, 1.1])
    first = next(iter(arms.values()))
    seen = first[first["n_true"] > 0]
    noise = seen["n_true_error"] / seen["n_true"]
    true = seen["dn_dlog10m_true"]
    density.errorbar(seen["centre"], true, true * noise, fmt="o", color="black", label="test boxes", zorder=5)
    ratio.fill_between(seen["centre"], 1 - noise, 1 + noise, color="0.88", linewidth=0)
    ratio.axhline(1, color="black", linewidth=0.8)
    if first["n_theory"].notna().any():
        fitted = first[first["theory_extrapolated"] == 0]
        label = "theory" + ("" if len(fitted) else " (extrapolated)")
        density.plot(first["centre"], first["dn_dlog10m_theory"], color="0.45", linewidth=0.7, label=label)
        density.plot(fitted["centre"], fitted["dn_dlog10m_theory"], color="0.45", linewidth=2)
        ratio.plot(seen["centre"], seen["n_theory"] / seen["n_true"], color="0.45", linewidth=0.7)
    expected = first[first["n_prior"] > 0]
    density.plot(expected["centre"], expected["dn_dlog10m_prior"], **NO_INPUT)
    ratio.plot(seen["centre"], seen["n_prior"] / seen["n_true"], **NO_INPUT)
    for number, (arm, table) in enumerate(arms.items()):
        shown = table[table["n_prior"] > 0]
        centre = shown["centre"] + dodge(number, len(arms))
        predicted = shown["dn_dlog10m_pred"]
        error = predicted * shown["n_pred_error"] / shown["n_pred"]
        density.errorbar(centre, predicted, error, linestyle="", elinewidth=0.8, **arm.points)
        ratio.plot(centre, shown["n_pred"] / shown["n_true"].where(shown["n_true"] > 0), **arm.points)
    density.set(yscale="log", ylabel=DENSITY, ylim=(true.min() / 5, None))
    add_legend(figure)
    ratio.set(xlabel=MASS, ylabel="ratio", ylim=(0, min(max(2, ratio.get_ylim()[1]), 4)))
    return Chart(
        figure,
        "The halo mass function of the test boxes, and its prediction from their initial conditions alone. Below, "
        "each is divided by that of the test boxes. Bars and "
        "the grey band are Poisson errors. The dashed line ignores the input, and is the training boxes' own. "
        "A prediction departs from it only as far as the test boxes depart from the training boxes. "
        "Theory is Watson et al. 2013 for FoF masses, and Tinker et al. 2008 for spherical ones. It is for an infinite "
        "volume, and is drawn thin where its fit is extrapolated.",
        "hmf",
    )


def _accuracy(arms: ByArm) -> Chart:
    figure, (mse, r2) = panels([1.9, 1.6])
    first = next(iter(arms.values()))
    mse.plot(first["centre"], first["mse_prior"], **NO_INPUT)
    r2.axhline(0, color="0.8", linewidth=0.8)
    for arm, table in arms.items():
        mse.plot(table["centre"], table["mse"], **arm.points)
        r2.plot(table["centre"], _r2_parts(table).cumsum(), **arm.points)
    mse.set(ylabel="MSE [dex²]", ylim=(0, 1.6 * max(table["mse"].max() for table in arms.values())))
    r2.set(xlabel=TRUE_MASS, ylabel="R², summed\nup to this mass")
    figure.align_ylabels()
    add_legend(figure)
    return Chart(
        figure,
        "Above: the error in each bin of true mass. Its mean over the particles is the MSE of the table. Below: what "
        "the bins add to R², summed from the left, so that each curve ends at the R² of the table. A curve falls "
        "in bins where guessing the mean mass does better, which it does for halos of about that mass.",
        "accuracy",
    )


def _r2_parts(accuracy: pd.DataFrame) -> pd.Series:
    """Each bin's share of R² = 1 − MSE / variance, where the variance is that of all the scored particles."""
    weight = accuracy["n_particles"] / accuracy["n_particles"].sum()
    # The table holds a bin's own variance through its own R², which is not defined where that variance is zero.
    within = (accuracy["mse"] / (1 - accuracy["r2"])).fillna(0)
    spread = within + (accuracy["true_mean"] - weight @ accuracy["true_mean"]) ** 2
    return weight * (spread - accuracy["mse"]) / (weight @ spread)


def _predicted_mass(arms: ByArm) -> Chart:
    figure, (axes,) = panels()
    first = next(iter(arms.values()))
    ends = [first["log_mass_low"].min(), first["log_mass_high"].max()]
    axes.plot(ends, ends, color="black", linewidth=0.8)
    for number, (arm, table) in enumerate(arms.items()):
        median = table["pred_median"]
        spread = np.array([median - table["pred_p16"], table["pred_p84"] - median])
        place = table["true_mean"] + dodge(number, len(arms))
        axes.errorbar(place, median, spread, elinewidth=0.8, **arm.points)
    axes.set(xlabel=TRUE_MASS, ylabel=f"predicted {MASS}")
    add_legend(figure)
    return Chart(
        figure,
        f"Predicted against true mass: the median, and the central 68% of particles. A perfect model would follow "
        "the black line. The scored particles end in "
        f"halos of {ends[0]:.2f} < log M < {ends[1]:.2f}.",
        "accuracy",
    )


def _signed_d(conditions: Tables, arms: Sequence[ArmName]) -> Chart:
    """A panel for each condition."""
    figure, found = panels([max(1.4, 2.9 / len(conditions))] * len(conditions))
    for axes, (label, table) in zip(found, conditions.items(), strict=True):
        axes.axhline(0, color="black", linewidth=0.8)
        for number, arm in enumerate(arms):
            if len(rows := with_centres(table[table["arm"] == arm])):
                spread = 100 * np.array([rows["d"] - rows["d_low"], rows["d_high"] - rows["d"]])
                place = rows["centre"] + dodge(number, len(arms))
                axes.errorbar(place, 100 * rows["d"], spread, elinewidth=0.8, **arm.points)
        axes.set(ylabel="d(M) [%]", title=plain(label))
    for axes in found[1:]:
        axes.sharey(found[0])
    found[0].autoscale(axis="y")
    found[-1].set(xlabel=TRUE_MASS)
    add_legend(figure)
    baseline = pd.concat(conditions.values())["baseline"].iloc[0]
    return Chart(
        figure,
        f"d(M) is how much larger the error of {baseline} is than each arm's, in each bin of true mass. Above zero, "
        "the arm does better. Bars are 95% intervals, where the data allow one.",
    )
