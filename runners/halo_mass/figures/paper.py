"""The further figures that a spec's `figures` names, after those of arXiv:2112.14743."""

from collections.abc import Mapping, Sequence
from itertools import cycle

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, NullFormatter

from ...reporting.charts import Chart, arm_style, plain
from .plotting import DENSITY, EDGES, MASS, TRUE_MASS, Tables, dodge, panels, with_centres

FITS = {
    "tinker": ("Tinker et al. 2008, 200m", "-"),
    "sheth_tormen": ("Sheth–Tormen", "--"),
    "press_schechter": ("Press–Schechter", ":"),
}
MAX_VIOLINS = 8


def _colour(number: int) -> str:
    return arm_style(number)["color"]


def ncp(series: Tables) -> Chart:
    figure, (axes,) = panels(1)
    axes.axhline(1, color="black", linewidth=0.8)
    for number, (label, table) in enumerate(series.items()):
        axes.plot(table["k"], table["ncp"], color=_colour(number), label=plain(label))
    axes.set(xscale="log", xlabel="k [h/Mpc]", ylabel="normalised cross power")
    axes.xaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), major_formatter="{x:g}", minor_formatter=NullFormatter())
    axes.legend(loc="lower left")
    caption = "The correlation of density with the convergence of momentum, in the snapshot that the network sees."
    return Chart(figure, f"{caption} At 1, linear theory gives either from the other.", "ncp")


def variance(series: Tables) -> Chart:
    figure = Figure(figsize=(5.6, 4.8))
    margins = {"left": 0.12, "right": 0.97, "top": 0.92, "bottom": 0.11, "wspace": 0.08}
    by_mass, barrier = figure.subplots(1, 2, sharey=True, width_ratios=(1.6, 1), gridspec_kw=margins)
    for number, (label, table) in enumerate(series.items()):
        by_mass.plot(table["log_mass"], table["sigma"], color=_colour(number), label=plain(label))
    everything = pd.concat(series.values()).sort_values("sigma")
    barrier.plot(everything["barrier_ratio"], everything["sigma"], color="black")
    barrier.axvline(1, color="0.6", linewidth=0.8)
    by_mass.set(yscale="log", xlabel=MASS, ylabel="σ(M)")
    barrier.set(xscale="log", xlabel=r"$\delta_\mathrm{ell} / \delta_\mathrm{sc}$")
    barrier.xaxis.set_major_formatter("{x:g}")
    by_mass.legend(loc="lower left")
    caption = "The rms linear density contrast at the halos' redshift, and the ellipsoidal barrier that goes with it."
    return Chart(figure, caption, "variance")


def convergence(series: Tables) -> Chart:
    figure, (density, over_tinker) = panels(2.2, 1)
    tables = {label: with_centres(table[table["n_true"] > 0]) for label, table in series.items()}
    for number, (label, table) in enumerate(tables.items()):
        true = table["dn_dlog10m_true"]
        style = arm_style(number) | {"linestyle": "", "elinewidth": 0.8}
        error = true / np.sqrt(table["n_true"])
        tinker = table["dn_dlog10m_tinker"]
        density.errorbar(table["centre"], true, error, label=plain(label), **style)
        over_tinker.errorbar(table["centre"], true / tinker, error / tinker, **style)
        for name, (title, dashes) in FITS.items():
            fit = table[f"dn_dlog10m_{name}"]
            line = {"color": "0.3", "linestyle": dashes, "linewidth": 0.8}
            density.plot(table["centre"], fit, label=title if number == 0 and fit.notna().any() else None, **line)
            over_tinker.plot(table["centre"], fit / tinker, **line)
    density.set(yscale="log", ylabel=DENSITY)
    density.legend(loc="lower left")
    over_tinker.set(xlabel=MASS, ylabel="over Tinker", ylim=(0, 2))
    caption = "The test boxes' own mass functions, with Poisson errors, beside three that theory gives."
    return Chart(figure, f"{caption} Tinker's is for spheres of 200 times the mean density.", "convergence")


def speeds(series: Tables) -> Chart:
    figure, (axes,) = panels(1)
    for number, (label, table) in enumerate(series.items()):
        edges = np.append(table["speed_low"], table["speed_high"].iloc[-1])
        share = table["n_particles"] / table["n_particles"].sum() / np.diff(np.log10(edges))
        axes.stairs(share, edges, color=_colour(number), label=plain(label))
    seen = pd.concat([table[table["n_particles"] > 1e-3 * table["n_particles"].max()] for table in series.values()])
    axes.set(xscale="log", xlabel="peculiar speed [km/s]", ylabel="share of particles per dex")
    axes.set(xlim=(seen["speed_low"].min(), seen["speed_high"].max()))
    axes.legend(loc="upper left")
    return Chart(figure, "The particles' speeds in the snapshot that the network sees.", "speeds")


def ratio(arms: Tables) -> Chart:
    figure, (axes,) = panels(1)
    axes.axhline(0, color="black", linewidth=0.8)
    for number, (arm, table) in enumerate(arms.items()):
        median = table["pred_median"]
        spread = np.array([median - table["pred_p25"], table["pred_p75"] - median])
        place = table["true_mean"] + dodge(number, len(arms))
        style = arm_style(number)
        axes.errorbar(place, median - table["true_mean"], spread, label=plain(arm), elinewidth=0.8, **style)
    axes.set(xlabel=TRUE_MASS, ylabel=r"$\log_{10} (M_\mathrm{predicted} / M_\mathrm{true})$")
    axes.legend(loc="upper right")
    return Chart(figure, "The error in mass: its median, and the central half of the particles.", "ratio")


def deviation(arms: Tables) -> Chart:
    figure, (density, over_true, sigmas) = panels(2, 1, 1)
    first = next(iter(arms.values())).query("n_true > 0")
    density.step(first["centre"], first["dn_dlog10m_true"], where="mid", color="black", label="test boxes")
    over_true.axhspan(0.97, 1.03, color="0.88")
    sigmas.axhspan(-1, 1, color="0.88")
    for number, (arm, whole) in enumerate(arms.items()):
        table = whole.query("n_true > 0 and n_pred > 0.01")
        style = arm_style(number) | {"linestyle": "", "markersize": 3}
        density.plot(table["centre"], table["dn_dlog10m_pred"], label=plain(arm), **style)
        over_true.plot(table["centre"], table["n_pred"] / table["n_true"], **style)
        sigmas.plot(table["centre"], table["deviation"], **style)
    density.set(yscale="log", ylabel=DENSITY)
    density.legend(loc="upper right")
    over_true.set(ylabel="over true", ylim=(0.4, 1.8))
    sigmas.set(xlabel=MASS, ylabel="deviation [σ]")
    figure.align_ylabels()
    caption = "The predicted mass function, over the true one, and less the true one in Poisson errors."
    return Chart(figure, f"{caption} The bands are 3% and 1σ.", "deviation")


def violins(arms: Tables) -> Chart:
    figure, (axes,) = panels(1)
    edges = np.unique(next(iter(arms.values()))[EDGES])
    edges = edges[np.unique(np.linspace(0, len(edges) - 1, MAX_VIOLINS + 1).round().astype(int))]
    axes.plot(edges[[0, -1]], edges[[0, -1]], color="black", linewidth=0.8)
    sides = [(-1, 1)] if len(arms) == 1 else cycle([(-1, 0), (0, 1)])
    for number, ((arm, table), side) in enumerate(zip(arms.items(), sides, strict=False)):
        places = np.searchsorted(edges, with_centres(table)["centre"]).clip(1, len(edges) - 1)
        for place in np.unique(places):
            counts = table[places == place].groupby("log_mass_pred")["n_particles"].sum()
            centre = edges[place - 1 : place + 1].mean()
            width = 0.45 * np.diff(edges).min() * counts / counts.max()
            style = {"color": _colour(number), "alpha": 0.6, "label": plain(arm) if place == places.min() else None}
            axes.fill_betweenx(counts.index, *(centre + sign * width for sign in side), linewidth=0, **style)
    axes.set(xlabel=TRUE_MASS, ylabel=f"predicted {MASS}")
    axes.legend(loc="upper left")
    return Chart(figure, "The distribution of predicted mass in each bin of true mass, over all repeats.", "violins")


def r2_by_condition(conditions: Mapping[str, Mapping[str, Sequence[pd.DataFrame]]]) -> Chart:
    figure, (axes,) = panels(1)
    arm_lines = dict(zip(next(iter(conditions.values())), ("--", "-"), strict=False))
    for number, arms in enumerate(conditions.values()):
        for arm in arms.keys() & arm_lines.keys():
            r2 = pd.concat(arms[arm]).groupby("centre")["r2_paper"]
            mean = r2.mean()
            spread = r2.std()
            axes.plot(mean.index, mean, arm_lines[arm], color=_colour(number))
            axes.fill_between(mean.index, mean - spread, mean + spread, color=_colour(number), alpha=0.2, linewidth=0)
    keys = [Line2D([], [], color=_colour(number), label=plain(label)) for number, label in enumerate(conditions)]
    keys += [Line2D([], [], color="black", linestyle=dashes, label=plain(arm)) for arm, dashes in arm_lines.items()]
    axes.set(xlabel=TRUE_MASS, ylabel="paper's R²", yscale="symlog")
    axes.yaxis.set_major_formatter("{x:g}")
    axes.legend(handles=keys, loc="lower left")
    caption = "The paper's R² in each bin of true mass, with its scatter between repeats. It sets the error against"
    return Chart(figure, f"{caption} the truth's spread about the mean prediction, so it dips where that is unbiased.")
