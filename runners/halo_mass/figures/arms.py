"""The figures of one run, of several arms over their repeats, and of several conditions."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from ...pipeline.evaluation import Evaluation
from ...reporting.charts import Chart, arm_style, plain
from . import paper as paper_figures
from .plotting import DENSITY, MASS, TRUE_MASS, Tables, dodge, mean_table, panels, with_centres

Arms = Mapping[str, Sequence[Evaluation]]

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
        charts["d"] = _signed_d(contrasts["d"], list(arms))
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
    if d := [
        tables["d"].assign(arm=tables["d"]["arm"] + f", {label}")
        for label, tables in contrasts.items()
        if "d" in tables
    ]:
        accuracy = {
            label: {
                arm: [with_centres(repeat.tables["accuracy"]) for repeat in repeats] for arm, repeats in arms.items()
            }
            for label, arms in conditions.items()
        }
        # The first arm after the baseline stands for them all: more lines could not be read.
        first = pd.concat([table[table["arm"] == table["arm"].iloc[0]] for table in d if len(table)])
        charts |= {"r2": paper_figures.r2_by_condition(accuracy), "d": _signed_d(first, list(first["arm"].unique()))}
    return charts


def _of_boxes(conditions: Mapping[str, Arms]) -> dict[str, Chart]:
    """Arms that share their boxes share a line."""
    charts = {}
    for name, draw in OF_BOXES.items():
        series: dict[str, pd.DataFrame] = {}
        for condition, arms in conditions.items():
            tables = {arm: repeats[0].tables[name] for arm, repeats in arms.items() if name in repeats[0].tables}
            distinct = {table.to_json(): (arm, table) for arm, table in reversed(tables.items())}
            for arm, table in reversed(distinct.values()):
                series[", ".join(filter(None, [condition, arm * (len(distinct) > 1)])) or "test boxes"] = table
        if series:
            charts[name] = draw(series)
    return charts


def _hmf(arms: Tables) -> Chart:
    figure, (density, ratio) = panels(2.4, 1)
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
    density.plot(expected["centre"], expected["dn_dlog10m_prior"], "--", color="#8C510A", label="prior only")
    ratio.plot(seen["centre"], seen["n_prior"] / seen["n_true"], "--", color="#8C510A")
    for number, (arm, table) in enumerate(arms.items()):
        shown = table[table["n_prior"] > 0]
        centre = shown["centre"] + dodge(number, len(arms))
        predicted = shown["dn_dlog10m_pred"]
        error = predicted * shown["n_pred_error"] / shown["n_pred"]
        density.errorbar(centre, predicted, error, linestyle="", label=plain(arm), elinewidth=0.8, **arm_style(number))
        ratio.plot(centre, shown["n_pred"] / shown["n_true"].where(shown["n_true"] > 0), **arm_style(number))
    density.set(yscale="log", ylabel=DENSITY, ylim=(true.min() / 5, None))
    density.legend(loc="upper right")
    ratio.set(xlabel=MASS, ylabel="over test boxes", ylim=(0, min(max(2, ratio.get_ylim()[1]), 4)))
    return Chart(
        figure,
        "The halo mass function of the test boxes, and its prediction from their initial conditions alone. Bars and "
        "the grey band are Poisson errors. The prior-only line ignores the input, and is the training boxes' own. "
        "A prediction departs from it only as far as the test boxes depart from the training boxes. "
        "Theory is Watson et al. 2013 for FoF masses, and Tinker et al. 2008 for spherical ones. It is for an infinite "
        "volume, and is drawn thin where its fit is extrapolated.",
        "hmf",
    )


def _accuracy(arms: Tables) -> Chart:
    figure, (mse, r2, paper) = panels(1.6, 1, 1)
    first = next(iter(arms.values()))
    mse.plot(first["centre"], first["mse_prior"], "--", color="#8C510A", label="prior only")
    for number, (arm, table) in enumerate(arms.items()):
        for axes, column in ((mse, "mse"), (r2, "r2"), (paper, "r2_paper")):
            axes.plot(table["centre"], table[column], label=plain(arm), **arm_style(number))
    mse.set(ylabel="MSE [dex²]", ylim=(0, 1.6 * max(table["mse"].max() for table in arms.values())))
    mse.legend(ncols=2, loc="upper center")
    r2.set(ylabel="R²")
    paper.set(xlabel=TRUE_MASS, ylabel="paper's R²", yscale="symlog")
    paper.yaxis.set_major_formatter("{x:g}")
    figure.align_ylabels()
    return Chart(
        figure,
        "Accuracy in each bin of true mass. R² sets the error against the spread of the truth within the bin, which "
        "is so narrow that R² is far below zero. The paper's R² takes that spread about the mean prediction.",
        "accuracy",
    )


def _predicted_mass(arms: Tables) -> Chart:
    figure, (axes,) = panels(1)
    first = next(iter(arms.values()))
    ends = [first["log_mass_low"].min(), first["log_mass_high"].max()]
    axes.plot(ends, ends, color="black", linewidth=0.8)
    for number, (arm, table) in enumerate(arms.items()):
        median = table["pred_median"]
        spread = np.array([median - table["pred_p16"], table["pred_p84"] - median])
        place = table["true_mean"] + dodge(number, len(arms))
        axes.errorbar(place, median, spread, label=plain(arm), elinewidth=0.8, **arm_style(number))
    axes.set(xlabel=TRUE_MASS, ylabel=f"predicted {MASS}")
    axes.legend(loc="upper left")
    return Chart(
        figure,
        f"Predicted against true mass: the median, and the central 68% of particles. The scored particles end in "
        f"halos of {ends[0]:.2f} < log M < {ends[1]:.2f}.",
        "accuracy",
    )


def _signed_d(table: pd.DataFrame, arms: list[str]) -> Chart:
    figure, (axes,) = panels(1)
    axes.axhline(0, color="black", linewidth=0.8)
    for arm, rows in with_centres(table).groupby("arm", sort=False):
        number = arms.index(str(arm))
        spread = 100 * np.array([rows["d"] - rows["d_low"], rows["d_high"] - rows["d"]])
        place = rows["centre"] + dodge(number, len(arms))
        axes.errorbar(place, 100 * rows["d"], spread, label=plain(str(arm)), elinewidth=0.8, **arm_style(number))
    low, high = axes.get_ylim()
    axes.set(xlabel=TRUE_MASS, ylabel="d(M) [%]", ylim=(low, high + 0.05 * len(arms) * (high - low)))
    axes.legend(loc="upper center", ncols=2 if max(map(len, arms)) < 25 else 1)
    return Chart(
        figure,
        f"d(M) = (MSE of {table['baseline'].iloc[0]} − MSE of the arm) / MSE of the arm, pooled over the test boxes, "
        "with 95% intervals where the data allow one. Above zero, the arm does better.",
    )
