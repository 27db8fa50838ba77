"""The figures of two and three dimensions."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.colors import LogNorm

from ...reporting.charts import Chart, add_legend, new_figure, plain
from ..shared_figures import REFERENCE, ByArm, panels_of, rows_at, shown_times

LEAST_DENSITY = 0.1  # of the grey scale
ERRORS = {"zeta_rms_error": "ζ, rms [%]", "zeta_error": "ζ, largest [%]", "velocity_error": "ζ′, largest [%]"}


def figures(tables: Mapping[str, ByArm]) -> dict[str, Chart]:
    return {
        "density": _density(tables["density"], tables["caustics"]),
        "phase_space": _phase_space(tables["phase_space"]),
        "errors": _errors(tables["errors"]),
    }


def _density(densities: ByArm, caustics: ByArm) -> Chart:
    """A lone arm gets a row for each time. Several get a row each, at the last time."""
    times = shown_times(densities)
    rows = [(arm, tau) for arm in densities for tau in (times if len(densities) == 1 else times[-1:])]
    rows = [(arm, tau) for arm, tau in rows if (densities[arm]["tau"] == tau).any()]
    figure = new_figure(0.9 + 2 * len(rows))
    panels = figure.subplots(len(rows), 2, sharex=True, sharey=True, squeeze=False)
    scale = LogNorm(
        LEAST_DENSITY, max(10, *(table["density_reference"].max() for table in densities.values())), clip=True
    )
    for (own, reference), (arm, tau) in zip(panels, rows, strict=True):
        nodes = densities[arm][densities[arm]["tau"] == tau]
        side = round(len(nodes) ** 0.5)
        extent = np.array([-0.5, 0.5, -0.5, 0.5]) - 0.5 / side
        for axes, column, name in ((own, "density", plain(arm, 14)), (reference, "density_reference", "N-body")):
            pixels = nodes[column].to_numpy().reshape(side, side).T.clip(LEAST_DENSITY)
            axes.imshow(pixels, cmap="Greys", norm=scale, origin="lower", extent=tuple(extent))
            axes.set(title=f"{name}, τ = {tau:g}", xticks=[-0.4, 0, 0.4], yticks=[-0.4, 0, 0.4])
        folds = caustics[arm][caustics[arm]["tau"] == tau]
        own.plot(folds["x1"], folds["x2"], ".", markersize=0.6, markeredgewidth=0, alpha=0.6, color=arm.colour)
        own.set(ylabel="x2", xlim=extent[:2], ylim=extent[2:])
    for axes in panels[-1]:
        axes.set(xlabel="x1 [box lengths]")
    figure.colorbar(panels[0, 0].images[0], ax=panels, location="bottom", label="1 + δ", aspect=40, pad=0.02)
    return Chart(
        figure,
        "The density, with the network's caustics in colour, beside the N-body run's. In three dimensions it is a "
        "thin slab through the place where shells first cross. Where matter has crossed many times, the network's "
        "ripples also make small false caustics.",
        "density",
    )


def _phase_space(arms: ByArm) -> Chart:
    first = next(iter(arms.values()))
    tau = first["tau"].iloc[-1]
    along = first["axis"].unique()
    figure, panels = panels_of(len(along))
    for axes, axis in zip(panels[:, 0], along, strict=True):
        shown = [(rows[rows["axis"] == axis], style) for rows, style in rows_at(arms, tau)]
        axes.plot(shown[0][0]["x_reference"], shown[0][0]["dzeta_dtau_reference"], **REFERENCE)
        for rows, style in shown:
            axes.plot(rows["x"], rows["dzeta_dtau"], linewidth=0.9, **style)
        axes.set(ylabel=f"ζ′ along axis {axis}")
    panels[-1, 0].set(xlabel=f"x along that axis [box lengths], at τ = {tau:g}")
    add_legend(figure)
    return Chart(
        figure,
        "Velocity against position, for the matter that starts on a line through the place where shells first cross. "
        "Each crossing along that axis adds a fold.",
        "phase_space",
    )


def _errors(arms: ByArm) -> Chart:
    figure, panels = panels_of(len(ERRORS))
    first: pd.DataFrame = next(iter(arms.values()))
    for axes, (column, label) in zip(panels[:, 0], ERRORS.items(), strict=True):
        floor = 100 * first[f"reference_{column}"]
        axes.fill_between(first["tau"], floor, color="0.85", linewidth=0, label="the N-body run's own error")
        for arm, table in arms.items():
            axes.plot(table["tau"], 100 * table[f"measured_{column}"], markersize=2.5, **arm.points)
        axes.set(ylabel=label, ylim=(0, None))
    panels[-1, 0].set(xlabel="τ")
    add_legend(figure)
    return Chart(
        figure,
        "The difference from the N-body run, over that run's largest value. The grey band is how far the run lies from "
        "one of half its resolution. Within the band, the network's error is not known to be less than the band.",
        "errors",
    )
