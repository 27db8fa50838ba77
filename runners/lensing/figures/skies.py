"""Where halos lie: the skies with their posteriors, the maps, and the distances from the truth."""

import math
from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from ...reporting.charts import ArmName, Chart, add_legend, new_figure, plain
from ..sky import ARCSEC, on_plane
from .plotting import Arms
from .regions import regions

MAX_STICKS = 1500


def _label(axes: Axes, halos: pd.DataFrame) -> None:
    x, y = ("west [arcsec]", "north [arcsec]") if "ra" in halos else ("x [px]", "y [px]")
    axes.set(xlabel=x, ylabel=y, aspect="equal")


def _contours(axes: Axes, samples: pd.DataFrame, colour: str) -> None:
    for region in regions(samples[["x", "y"]].to_numpy(float)):
        for outline in region.outlines:
            axes.plot(*outline.T, color=colour, linewidth=region.line_width)


def _on_one_plane(arms: Arms) -> Arms:
    """A catalogue's x and y start from its arm's own centre, so the halos of the others are moved to the first's."""
    (arm, first), *others = arms.items()
    if "ra" not in first["halos"]:
        return arms
    moved = {arm: first}
    for arm, tables in others:
        if len(first["halos"]) and len(tables["halos"]) and "ra" in tables["halos"]:
            shift = _shift(first["halos"].iloc[0], tables["halos"].iloc[0])
            moved[arm] = {
                name: table.assign(x=table["x"] + shift.real, y=table["y"] + shift.imag)
                for name, table in tables.items()
                if name in ("halos", "samples")
            }
    return moved


def _shift(known: pd.Series, other: pd.Series) -> complex:
    """What to add to x + iy on the plane of the `other` halo, in arcsec, to reach that of the `known` one."""
    point = {"ra": np.array([other["ra"]]), "dec": np.array([other["dec"]]), "g1": np.zeros(1), "g2": np.zeros(1)}
    (offset,), _ = on_plane((known["ra"], known["dec"]), point, "west_north")
    return complex(known["x"] - other["x"], known["y"] - other["y"]) + offset / ARCSEC


def posterior_chart(arms: Arms) -> Chart:
    arms = _on_one_plane(arms)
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
                    _contours(axes, samples, arm.colour)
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
        "halo's posterior, where its place is not fixed."
    )
    if len(arms) > 2:
        caption += f" The regions are those of {next(iter(arms))}."
    return Chart(figure, caption, "samples" if "samples" in first else "halos")


def maps_chart(tables: Mapping[str, pd.DataFrame], arm: ArmName) -> Chart:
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


def error_charts(arms: Arms) -> dict[str, Chart]:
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
