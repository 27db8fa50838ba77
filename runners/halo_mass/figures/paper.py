"""The further figures that a spec's `figures` names, after those of arXiv:2112.14743."""

from collections.abc import Sequence
from itertools import cycle

import numpy as np
import pandas as pd
from matplotlib.ticker import LogLocator, NullFormatter

from ...reporting.charts import Chart, add_legend, new_figure
from .plotting import (
    DENSITY,
    EDGES,
    MASS,
    TRUE_MASS,
    Boxes,
    ByArm,
    dodge,
    mark_limits,
    panels,
    shared_curves,
    wavenumber_axis,
    with_centres,
)

MAX_VIOLINS = 8


def ncp(series: Sequence[Boxes]) -> Chart:
    figure, (axes,) = panels()
    axes.axhline(1, color="0.8", linewidth=0.8)
    for boxes in series:
        axes.plot(boxes.table["k"], boxes.table["ncp"], **boxes.line)
    axes.set(ylabel="normalised cross power")
    wavenumber_axis(axes)
    add_legend(figure)
    caption = "The correlation of density with the convergence of momentum, in the snapshot that the network sees."
    return Chart(figure, f"{caption} At 1, linear theory gives either from the other.", "ncp")


def variance(series: Sequence[Boxes]) -> Chart:
    figure = new_figure(3.7)
    by_mass, barrier = figure.subplots(1, 2, sharey=True, width_ratios=(1.6, 1))
    for boxes in series:
        by_mass.plot(boxes.table["log_mass"], boxes.table["sigma"], **boxes.line)
    everything = pd.concat([boxes.table for boxes in series]).sort_values("sigma")
    barrier.plot(everything["barrier_ratio"], everything["sigma"], color="black")
    barrier.axvline(1, color="0.6", linewidth=0.8)
    by_mass.set(yscale="log", xlabel=MASS, ylabel="σ(M)")
    barrier.set(xscale="log", xlabel=r"$\delta_\mathrm{ell} / \delta_\mathrm{sc}$")
    barrier.xaxis.set(major_locator=LogLocator(subs=(1, 3)), major_formatter="{x:g}", minor_formatter=NullFormatter())
    add_legend(figure)
    caption = (
        "Left: σ(M), the typical linear density contrast of a region of mass M, at the halos' redshift. Right: the "
        "contrast that such a region needs to collapse as an ellipsoid, over that which a sphere needs. Where the test "
        "boxes differ in cosmology, it is the first one's."
    )
    return Chart(figure, caption, "variance")


def speeds(series: Sequence[Boxes]) -> Chart:
    figure, (axes,) = panels()
    for boxes in series:
        table = boxes.table
        edges = np.append(table["speed_low"], table["speed_high"].iloc[-1])
        share = table["n_particles"] / table["n_particles"].sum() / np.diff(np.log10(edges))
        axes.stairs(share, edges, **boxes.line)
    seen = pd.concat([boxes.table.query("n_particles > 1e-3 * n_particles.max()") for boxes in series])
    axes.set(xscale="log", xlabel="peculiar speed [km/s]", ylabel="share of particles per dex")
    axes.set(xlim=(seen["speed_low"].min(), seen["speed_high"].max()))
    add_legend(figure)
    return Chart(figure, "The particles' speeds in the snapshot that the network sees.", "speeds")


def ratio(arms: ByArm) -> Chart:
    figure, (axes,) = panels()
    axes.axhline(0, color="black", linewidth=0.8)
    for number, (arm, table) in enumerate(arms.items()):
        median = table["pred_median"]
        spread = np.array([median - table["pred_p25"], table["pred_p75"] - median])
        place = table["true_mean"] + dodge(number, len(arms))
        axes.errorbar(place, median - table["true_mean"], spread, elinewidth=0.8, **arm.points)
    axes.set(xlabel=TRUE_MASS, ylabel=r"$\log_{10} (M_\mathrm{predicted} / M_\mathrm{true})$")
    add_legend(figure)
    return Chart(figure, "The error in mass: its median, and the central half of the particles.", "ratio")


def deviation(arms: ByArm) -> Chart:
    figure, (density, over_true, sigmas) = panels([2.1, 1, 1])
    for truth in shared_curves(arms, lambda table: table.query("n_true > 0")[[*EDGES, "dn_dlog10m_true"]]):
        seen = truth.table.query("n_true > 0")
        style = truth.style({"color": "black", "label": "test boxes"})
        density.step(seen["centre"], seen["dn_dlog10m_true"], where="mid", **style)
    over_true.axhspan(0.97, 1.03, color="0.82")
    sigmas.axhspan(-1, 1, color="0.82")
    limits = mark_limits([density, over_true, sigmas], arms.values())
    for arm, whole in arms.items():
        table = whole.query("n_true > 0 and n_pred > 0.01")
        style = arm.points | {"linestyle": "", "markersize": 3}
        density.plot(table["centre"], table["dn_dlog10m_pred"], **style)
        over_true.plot(table["centre"], table["n_pred"] / table["n_true"], **style)
        sigmas.plot(table["centre"], table["deviation"], **style)
    density.set(yscale="log", ylabel=DENSITY)
    add_legend(figure)
    over_true.set(ylabel="over true", ylim=(0.4, 1.8))
    sigmas.set(xlabel=MASS, ylabel="deviation [σ]")
    figure.align_ylabels()
    caption = "Each arm's predicted mass function, over its true one, and less its true one in Poisson errors."
    return Chart(figure, " ".join([caption, "The bands are 3% and 1σ.", *limits]), "deviation")


def violins(arms: ByArm) -> Chart:
    figure, (axes,) = panels()
    ends = np.unique(pd.concat(arms.values())[EDGES])[[0, -1]]
    axes.plot(ends, ends, color="black", linewidth=0.8)
    sides = [(-1, 1)] if len(arms) == 1 else cycle([(-1, 0), (0, 1)])
    for (arm, table), side in zip(arms.items(), sides, strict=False):
        edges = np.unique(table[EDGES])
        edges = edges[np.unique(np.linspace(0, len(edges) - 1, MAX_VIOLINS + 1).round().astype(int))]
        places = np.searchsorted(edges, with_centres(table)["centre"]).clip(1, len(edges) - 1)
        for place in np.unique(places):
            counts = table[places == place].groupby("log_mass_pred")["n_particles"].sum()
            centre = edges[place - 1 : place + 1].mean()
            width = 0.45 * np.diff(edges).min() * counts / counts.max()
            style = arm.line | {"alpha": 0.6}
            axes.fill_betweenx(counts.index, *(centre + sign * width for sign in side), linewidth=0, **style)
    axes.set(xlabel=TRUE_MASS, ylabel=f"predicted {MASS}")
    add_legend(figure)
    return Chart(figure, "The distribution of predicted mass in each bin of true mass, over all repeats.", "violins")
