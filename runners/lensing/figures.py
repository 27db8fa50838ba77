"""The figures of one run, or of several arms. Each shows an arm's first repeat."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from scipy.ndimage import gaussian_filter

from ..pipeline.evaluation import Evaluation
from ..reporting.charts import ArmName, Chart, add_legend, new_figure, plain

MAX_STICKS = 1500

Arms = Mapping[ArmName, Mapping[str, pd.DataFrame]]


def figures(arms: Mapping[ArmName, Sequence[Evaluation]], contrasts: Mapping[str, pd.DataFrame]) -> dict[str, Chart]:
    tables = {arm: repeats[0].tables for arm, repeats in arms.items()}
    arm, first = next(iter(tables.items()))
    charts = {"posterior": _posterior(tables), "kaiser_squires": _maps(first, arm)}
    if "profile" in first:
        charts["profile"] = _profile(first["profile"], arm)
    if "ra" in first["halos"] and "m200c" in first["halos"] and len(first["halos"]):
        charts["mass"] = _mass(tables)
    return charts | _errors(tables)


def _label(axes: Axes, halos: pd.DataFrame) -> None:
    x, y = ("west [arcsec]", "north [arcsec]") if "ra" in halos else ("x [px]", "y [px]")
    axes.set(xlabel=x, ylabel=y, aspect="equal")


def _contours(axes: Axes, x: np.ndarray, y: np.ndarray, colour: str) -> None:
    """The smallest regions that hold 68% and 95% of the samples."""
    ranges = [np.percentile(values, [1, 99]) for values in (x, y)]
    if min(map(np.ptp, ranges)) == 0:
        return
    counts, *edges = np.histogram2d(x, y, 48, [ends + np.ptp(ends) * np.array([-0.3, 0.3]) for ends in ranges])
    density = gaussian_filter(counts, 1.5)
    ranked = np.sort(density.ravel())[::-1]
    levels = ranked[np.searchsorted(ranked.cumsum(), np.array([0.95, 0.68]) * ranked.sum())]
    centres = [(edge[1:] + edge[:-1]) / 2 for edge in edges]
    axes.contour(*centres, density.T, np.unique(levels), colors=colour, linewidths=[0.5, 1.2])


def _posterior(arms: Arms) -> Chart:
    first = next(iter(arms.values()))
    skies = first["galaxies"].groupby("sky", sort=False)
    is_real = "ra" in first["halos"]
    side = 1 if len(skies) == 1 else 2
    figure = new_figure(4.8)
    panels = figure.subplots(math.ceil(len(skies) / side), side, squeeze=False).ravel()
    for axes, (sky, galaxies) in zip(panels, skies, strict=False):
        halos = first["halos"][first["halos"]["sky"] == sky]
        limits = np.array([[galaxies[axis].min(), galaxies[axis].max()] for axis in "xy"])
        if is_real and len(halos):
            reach = np.clip(np.nan_to_num(3 * halos["radius95"].max()), 120, np.ptp(limits) / 2)
            limits = np.array([[halos[axis].min() - reach, halos[axis].max() + reach] for axis in "xy"])
        shown = galaxies[galaxies["x"].between(*limits[0]) & galaxies["y"].between(*limits[1])]
        shown = shown.iloc[:: len(shown) // MAX_STICKS + 1]
        shape, place = (shown[a].to_numpy() + 1j * shown[b].to_numpy() for a, b in (("e1", "e2"), ("x", "y")))
        half = 0.04 * np.ptp(limits[0]) * np.minimum(abs(shape), 1) * np.exp(0.5j * np.angle(shape))
        sticks = np.stack([place - half, place + half], axis=1)
        axes.add_collection(
            LineCollection(list(np.stack([np.real(sticks), np.imag(sticks)], axis=-1)), colors="0.7", linewidths=0.6)
        )
        for number, (arm, tables) in enumerate(arms.items()):
            found = tables["halos"][tables["halos"]["sky"] == sky]
            axes.plot(found["x"], found["y"], linestyle="", **arm.points)
            if "samples" in tables and (len(arms) <= 2 or number == 0):
                for _, samples in tables["samples"][tables["samples"]["sky"] == sky].groupby("halo"):
                    _contours(axes, samples["x"].to_numpy(), samples["y"].to_numpy(), arm.colour)
        if "x_true" in halos:
            axes.plot(halos["x_true"], halos["y_true"], "k+", markersize=10, label="truth")
        _label(axes, halos)
        axes.set(xlim=limits[0], ylim=limits[1], title=plain(str(sky), 20))
        axes.label_outer()
    for axes in panels[len(skies) :]:
        axes.remove()
    add_legend(figure)
    caption = (
        "Galaxies as sticks along their long axes, the reported halos, and the regions that hold 68% and 95% of each "
        "halo's posterior."
    )
    if len(arms) > 2:
        caption += f" The regions are those of {next(iter(arms))}."
    return Chart(figure, caption, "samples" if "samples" in first else "halos")


def _maps(tables: Mapping[str, pd.DataFrame], arm: ArmName) -> Chart:
    figure = new_figure(3.3)
    maps = tables["maps"]
    panels = figure.subplots(1, 2, sharey=True)
    sky = maps["sky"].iloc[0]
    limit = maps[["kappa_e", "kappa_b"]].abs().max().max()
    halos = tables["halos"][tables["halos"]["sky"] == sky]
    for axes, column, title in zip(panels, ("kappa_e", "kappa_b"), ("E mode", "B mode"), strict=True):
        grid = maps.pivot(index="y", columns="x", values=column)
        axes.pcolormesh(grid.columns, grid.index, grid, cmap="Greys", vmin=-limit, vmax=limit, rasterized=True)
        axes.plot(
            halos["x"], halos["y"], linestyle="", markersize=15, fillstyle="none", markeredgewidth=1.5, **arm.points
        )
        _label(axes, halos)
        axes.set(title=title)
        axes.label_outer()
    figure.colorbar(panels[0].collections[0], ax=panels, location="bottom", label="κ", shrink=0.6)
    add_legend(figure)
    return Chart(
        figure,
        f"Kaiser–Squires maps of {sky}, with the reported halos. Lensing makes only E modes, so B shows the noise.",
        "maps",
    )


def _profile(table: pd.DataFrame, arm: ArmName) -> Chart:
    figure = new_figure(3.8)
    tangential, cross = figure.subplots(2, sharex=True, height_ratios=[2, 1])
    for axes, column, label in ((tangential, "g_tangential", "tangential g"), (cross, "g_cross", "cross g")):
        axes.axhline(0, color="0.6", linewidth=0.8)
        axes.errorbar(table["radius_arcsec"], table[column], table["error"], fmt="o", color="black", label="measured")
        axes.set(xscale="log", ylabel=label)
    tangential.plot(table["radius_arcsec"], table["g_model"], **arm.line)
    cross.set(xlabel="radius [arcsec]")
    add_legend(figure)
    return Chart(
        figure,
        "Reduced shear round the main halo, with the posterior's mean. The cross part should be zero.",
        "profile",
    )


def _mass(arms: Arms) -> Chart:
    figure = new_figure(3.8)
    axes = figure.subplots()
    for arm, tables in arms.items():
        if "m200c" in tables["halos"]:
            main = tables["samples"].query("halo == 1")
            axes.plot(main["m200c"] / 1e14, main["concentration"], ".", alpha=0.5, **arm.line)
    axes.set(xlabel=r"$M_{200c}$ [$10^{14} M_\odot/h$]", ylabel="concentration")
    add_legend(figure)
    return Chart(figure, "Posterior samples of the main halo's mass M200c and concentration.", "samples")


def _errors(arms: Arms) -> dict[str, Chart]:
    halos = {
        arm: tables["halos"].dropna(subset="distance") for arm, tables in arms.items() if "distance" in tables["halos"]
    }
    masses = {
        "m200c_true": r"true $M_{200c}$ [$M_\odot/h$]",
        "m200c": r"inferred $M_{200c}$ [$M_\odot/h$]",
        "strength": "inferred strength [px]",
    }
    known = [name for name in masses if any(name in table and table[name].notna().any() for table in halos.values())]
    if not known:
        return {}
    figure = new_figure(3.8)
    mass = known[0]
    axes = figure.subplots()
    for arm, table in halos.items():
        if mass in table and table[mass].notna().any():
            axes.plot(table[mass], table["distance"], ".", color=arm.colour, alpha=0.35 / len(halos) ** 0.5)
            ranked = table.sort_values(mass)[[mass, "distance"]]
            medians = ranked.groupby(np.arange(len(ranked)) * 6 // len(ranked)).median()
            axes.plot(medians[mass], medians["distance"], **arm.points)
    axes.set(xscale="log", yscale="log", xlabel=masses[mass], ylabel="distance from the truth [px]")
    add_legend(figure)
    measure = "strength" if mass == "strength" else "mass M200c"
    caption = f"Each halo's error against its {measure}, with medians in six groups of equal size."
    return {"error": Chart(figure, caption, "halos")}
