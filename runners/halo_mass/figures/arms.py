"""The figures of one run, of several arms over their repeats, and of several conditions."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from ...analysis.intervals import estimate
from ...pipeline.evaluation import Evaluation
from ...reporting.charts import ArmName, Chart, add_legend, plain
from ..score import particle_rows, score
from . import paper as paper_figures
from .catalogue import Catalogue, halo_map, halo_masses, halo_power
from .convergence import convergence
from .hmf import departures, mass_function, response
from .plotting import (
    EDGES,
    MASS,
    NO_INPUT,
    TRUE_MASS,
    Boxes,
    ByArm,
    SharedCurve,
    Tables,
    dodge,
    mean_table,
    panels,
    shared_curves,
    with_centres,
    with_limits,
)
from .slice import box_slice

Arms = Mapping[ArmName, Sequence[Evaluation]]

MAX_CONDITIONS = 12  # more could not be read in one figure
WIDEST_LINEAR_D = 500  # percent
FIRST_REPEAT = "Only the first repeat is shown."

# These show the boxes, not a model. Each goes with the table of its name.
OF_BOXES = {
    "ncp": paper_figures.ncp,
    "variance": paper_figures.variance,
    "convergence": convergence,
    "speeds": paper_figures.speeds,
}


def figures(arms: Arms, contrasts: Tables) -> dict[str, Chart]:
    hmf = _mean_tables(arms, "hmf")
    accuracy = _mean_tables(arms, "accuracy")
    charts = {"hmf": mass_function(hmf)} | one_fit_figures(arms)
    charts |= {"accuracy": _accuracy(accuracy), "mass": _predicted_mass(accuracy)}
    if "d" in contrasts:
        charts["d"] = _signed_d({"": contrasts["d"]}, list(arms))
    if tables := _mean_tables(arms, "ratio"):
        charts["ratio"] = paper_figures.ratio(tables)
    if tables := {arm: with_limits(table, hmf[arm]) for arm, table in _mean_tables(arms, "deviation").items()}:
        charts["deviation"] = paper_figures.deviation(tables)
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
        charts["hmf"] = response({label: _mean_tables(arms, "hmf") for label, arms in conditions.items()})
        if d:
            charts["d"] = _signed_d(d, _all_arms(conditions))
    return charts


def one_fit_figures(arms: Arms) -> dict[str, Chart]:
    """The figures that show one fit of each arm. The runs of earlier releases lack their tables."""

    def having(*names: str) -> dict[ArmName, Tables]:
        return {arm: repeats[0].tables for arm, repeats in arms.items() if set(names) <= set(repeats[0].tables)}

    charts = {}
    if counts := _filled({arm: tables["hmf_by_box"].query("in_chi2") for arm, tables in having("hmf_by_box").items()}):
        charts["hmf_by_box"] = departures(counts)
    if sliced := having("slice", "boxes"):
        charts["slice"] = box_slice(sliced)
    if catalogues := {arm: Catalogue.of(tables) for arm, tables in having("predicted_halos", "boxes").items()}:
        charts["halo_map"] = halo_map(catalogues)
        charts["halo_masses"] = halo_masses(catalogues)
    if powers := _filled({arm: tables["halo_power"] for arm, tables in having("halo_power", "boxes").items()}):
        charts["halo_power"] = halo_power(powers)
    if all(len(repeats) == 1 for repeats in arms.values()):
        return charts
    return {name: replace(chart, caption=f"{chart.caption} {FIRST_REPEAT}") for name, chart in charts.items()}


def _filled(arms: ByArm) -> ByArm:
    return {arm: table for arm, table in arms.items() if len(table)}


def _mean_tables(arms: Arms, name: str) -> ByArm:
    return {arm: mean_table(repeats, name) for arm, repeats in arms.items() if name in repeats[0].tables}


def _all_arms(conditions: Mapping[str, Arms]) -> list[ArmName]:
    return sorted({arm for arms in conditions.values() for arm in arms}, key=lambda arm: arm.number)


def _of_boxes(conditions: Mapping[str, Arms]) -> dict[str, Chart]:
    """Arms that share their boxes share a line."""
    charts = {}
    for name, draw in OF_BOXES.items():
        series = []
        for number, (condition, arms) in enumerate(conditions.items()):
            tables = {arm: repeats[0].tables[name] for arm, repeats in arms.items() if name in repeats[0].tables}
            if name == "convergence":
                tables = {arm: _with_theory(table, arms[arm][0].tables["hmf"]) for arm, table in tables.items()}
            for shared in shared_curves(tables, lambda table: table.drop(columns="trained", errors="ignore")):
                is_of_all = len(shared.arms) == len(arms)
                series.append(Boxes(shared.table, condition, number, () if is_of_all else shared.arms))
        if series:
            charts[name] = draw(series)
    return charts


def _with_theory(counts: pd.DataFrame, hmf: pd.DataFrame) -> pd.DataFrame:
    """Only the hmf table, whose bins are the same, has the fit for the halos' own definition of mass."""
    return with_limits(counts.assign(dn_dlog10m_theory=hmf["dn_dlog10m_theory"]), hmf)


def _r2_by_condition(conditions: Mapping[str, Arms]) -> Chart:
    every_arm = _all_arms(conditions)
    labels = [plain(label, 20) for label in conditions]
    row_inches = max(0.12 * len(every_arm) + 0.2, *(0.2 * len(label.splitlines()) for label in labels))
    figure, (axes,) = panels([row_inches * len(conditions)])
    for row, arms in enumerate(conditions.values()):
        for arm, repeats in arms.items():
            place = row + 0.6 * ((every_arm.index(arm) + 0.5) / len(every_arm) - 0.5)
            r2 = estimate(lambda rows: score(rows)["r2"], [particle_rows(repeat.rows) for repeat in repeats])
            axes.plot([r2.low, r2.high], [place, place], color=arm.colour)
            axes.plot(r2.value, place, linestyle="", markersize=6, **arm.points)
    axes.set_yticks(range(len(labels)), labels)
    axes.set(xlabel="R² (higher is better)", ylim=(len(labels) - 0.5, -0.5))
    add_legend(figure)
    caption = "The R² of the table under each condition. A bar is its 95% interval."
    if any(len(repeats) == 1 for arms in conditions.values() for repeats in arms.values()):
        caption += (
            " An arm with one repeat has no bar here. If its model draws nothing at random, the table has its interval."
        )
    return Chart(figure, caption)


def _accuracy(arms: ByArm) -> Chart:
    figure, (mse, r2) = panels([1.9, 1.6])
    for prior in shared_curves(arms, lambda table: table[[*EDGES, "mse_prior"]]):
        mse.plot(prior.table["centre"], prior.table["mse_prior"], **prior.style(NO_INPUT))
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
    bins = pd.concat(arms.values())
    ends = [bins["log_mass_low"].min(), bins["log_mass_high"].max()]
    axes.plot(ends, ends, color="black", linewidth=0.8)
    for number, (arm, table) in enumerate(arms.items()):
        median = table["pred_median"]
        spread = np.array([median - table["pred_p16"], table["pred_p84"] - median])
        place = table["true_mean"] + dodge(number, len(arms))
        axes.errorbar(place, median, spread, elinewidth=0.8, **arm.points)
    axes.set(xlabel=TRUE_MASS, ylabel=f"predicted {MASS}")
    add_legend(figure)
    ranges = shared_curves(arms, lambda table: table.agg({"log_mass_low": ["min"], "log_mass_high": ["max"]}))
    return Chart(
        figure,
        "Predicted against true mass: the median, and the central 68% of particles. A perfect model would follow "
        f"the black line. The scored particles end in halos of {'; '.join(map(_mass_range, ranges))}.",
        "accuracy",
    )


def _mass_range(shared: SharedCurve) -> str:
    masses = f"{shared.table['log_mass_low'].min():.2f} < log M < {shared.table['log_mass_high'].max():.2f}"
    return masses if shared.is_of_all else f"{masses} for {', '.join(shared.arms)}"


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
    # A catalogue can be almost exact in a bin, and d then reaches thousands of percent.
    is_wide = any(
        (100 * table[["d", "d_low", "d_high"]].abs() > WIDEST_LINEAR_D).any(axis=None) for table in conditions.values()
    )
    if is_wide:
        found[0].set_yscale("symlog", linthresh=100)
    found[0].autoscale(axis="y")
    found[-1].set(xlabel=TRUE_MASS)
    add_legend(figure)
    baselines = {label: table["baseline"].iloc[0] for label, table in conditions.items() if len(table)}
    baseline = ", ".join(set(baselines.values()))
    if len(set(baselines.values())) > 1:
        baseline = f"the baseline ({'; '.join(f'{name} at {label}' for label, name in baselines.items())})"
    caption = (
        f"d(M) is how much larger the error of {baseline or 'the baseline'} is than each arm's, in each bin of true "
        "mass. Above zero, the arm does better. Bars are 95% intervals, where the data allow one."
    )
    if is_wide:
        caption += " The scale is logarithmic beyond ±100%."
    if any(set(arms) - {*table["arm"], *table["baseline"]} for table in conditions.values()):
        caption += " An arm is left out where its true halos or its mass bins are not the baseline's."
    return Chart(figure, caption)
