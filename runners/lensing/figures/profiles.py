"""Radial profiles with their fits: the shear round one cluster, and the stacked ΔΣ of a sample."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from ...reporting.charts import ArmName, Chart, add_legend, new_figure, plain
from .plotting import ByArm, plain_ticks

ARCSEC_IN_ARCMIN = 60
SHIFT = 0.03  # in ln R, between arms' points, so that their bars do not cover each other
LINE_POINTS = 14  # from one line of text to the next
RADIUS_MPC = r"radius [$h^{-1}$Mpc]"
BARS = "A thick bar is shape noise, and its caps add any large-scale structure."
CROSS = "The cross part should be zero."


@dataclass(frozen=True)
class Profile:
    """Each array has a value for each ring."""

    radius: np.ndarray
    tangential: np.ndarray
    cross: np.ndarray
    shape_error: np.ndarray
    total_error: np.ndarray
    model: np.ndarray
    goodness: str  # χ²/dof, or empty

    def has_the_data_of(self, other: "Profile") -> bool:
        data = [[one.radius, one.tangential, one.cross, one.shape_error, one.total_error] for one in (self, other)]
        return np.array_equal(*data, equal_nan=True)


def goodness_of(fit: pd.Series) -> str:
    """Such as `8.1/9`. Empty where the fit has no χ²."""
    chi2, dof = fit.get("chi2"), fit.get("dof")
    if chi2 is None or dof is None or pd.isna(chi2) or pd.isna(dof):
        return ""
    return f"{chi2:.1f}/{dof:.3g}"


def shear_profile(table: pd.DataFrame, fit: pd.Series) -> Profile:
    return Profile(
        radius=table["radius_arcsec"].to_numpy() / ARCSEC_IN_ARCMIN,
        tangential=table["g_tangential"].to_numpy(),
        cross=table["g_cross"].to_numpy(),
        shape_error=table["error"].to_numpy(),
        total_error=table["error_total" if "error_total" in table else "error"].to_numpy(),
        model=table["g_model"].to_numpy(),
        goodness=goodness_of(fit),
    )


def stack_profile(table: pd.DataFrame, covariance: pd.DataFrame, fit: pd.Series) -> Profile:
    diagonal = covariance[covariance["i"] == covariance["j"]].sort_values("i")
    return Profile(
        radius=table["radius_mpc"].to_numpy(),
        tangential=table["delta_sigma"].to_numpy(),
        cross=table["delta_sigma_cross"].to_numpy(),
        shape_error=np.sqrt(diagonal["shape"].to_numpy()),
        total_error=np.sqrt(diagonal["covariance"].to_numpy()),
        model=table["delta_sigma_model"].to_numpy(),
        goodness=goodness_of(fit),
    )


def label_shear(tangential: Axes, cross: Axes) -> None:
    _label(tangential, cross, "radius [arcmin]", "tangential g", "cross g")


def _label(tangential: Axes, cross: Axes, radius: str, above: str, below: str) -> None:
    tangential.set(ylabel=above)
    cross.set(xscale="log", xlabel=radius, ylabel=below)
    plain_ticks(cross.xaxis)
    tangential.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    cross.yaxis.set_major_locator(MaxNLocator(3, steps=[1, 2, 5, 10]))


def draw_profiles(tangential: Axes, cross: Axes, profiles: Mapping[ArmName, Profile]) -> None:
    """Data that all arms share are drawn once, in black."""
    if not profiles:
        return
    first = next(iter(profiles.values()))
    if all(profile.has_the_data_of(first) for profile in profiles.values()):
        _draw_data(tangential, cross, first, first.radius, "black", "measured")
    else:
        for number, (arm, profile) in enumerate(profiles.items()):
            shifted = profile.radius * np.exp(SHIFT * (number - (len(profiles) - 1) / 2))
            _draw_data(tangential, cross, profile, shifted, arm.colour, None)
    for arm, profile in profiles.items():
        tangential.plot(profile.radius, profile.model, **arm.line)
    fitted = {arm: profile.goodness for arm, profile in profiles.items() if profile.goodness}
    for number, (arm, goodness) in enumerate(fitted.items()):
        tangential.annotate(
            f"χ²/dof = {goodness}",
            xy=(1, 1),
            xycoords="axes fraction",
            xytext=(0, -LINE_POINTS * (number + 1)),
            textcoords="offset points",
            ha="right",
            color=arm.colour,
        )
    for axes in (tangential, cross):
        axes.axhline(0, color="0.6", linewidth=0.8, zorder=0)


def _draw_data(
    tangential: Axes, cross: Axes, profile: Profile, radius: np.ndarray, colour: str, label: str | None
) -> None:
    _draw_bars(tangential, radius, profile.tangential, profile.total_error, colour, 0.7, caps="_")
    # Large-scale structure makes no cross shear round a ring.
    for axes, values in ((tangential, profile.tangential), (cross, profile.cross)):
        _draw_bars(axes, radius, values, profile.shape_error, colour, 1.8)
        axes.plot(radius, values, "o", color=colour, markersize=3.5, label=label)


def _draw_bars(
    axes: Axes, x: np.ndarray, y: np.ndarray, error: np.ndarray, colour: str, width: float, caps: str = ""
) -> None:
    """As one broken line, which is much quicker than `errorbar`."""
    ends = np.column_stack([y - error, y + error, np.full(len(y), np.nan)])
    axes.plot(
        np.repeat(x, 3), ends.ravel(), color=colour, linewidth=width, marker=caps, markersize=7, solid_capstyle="butt"
    )


def shear_chart(tables: ByArm, halos: ByArm) -> Chart:
    figure = new_figure(4.2)
    tangential, cross = figure.subplots(2, sharex=True, height_ratios=[2, 1])
    label_shear(tangential, cross)
    draw_profiles(tangential, cross, {arm: shear_profile(table, halos[arm].iloc[0]) for arm, table in tables.items()})
    every = pd.concat(tables.values())
    if "radius_mpc" in every:
        scales = (every["radius_mpc"] / every["radius_arcsec"] * ARCSEC_IN_ARCMIN).to_numpy()
        if np.allclose(scales, scales[0], rtol=0.01):
            top = tangential.secondary_xaxis("top", functions=(lambda r: r * scales[0], lambda r: r / scales[0]))
            top.set_xlabel(RADIUS_MPC)
            plain_ticks(top.xaxis)
    add_legend(figure)
    bars = BARS if "error_total" in every else "A bar is shape noise."
    return Chart(figure, f"Reduced shear round the main halo, with the fit as a line. {bars} {CROSS}", "profile")


def stack_chart(stacks: ByArm, covariances: ByArm, fits: ByArm) -> Chart:
    figure = new_figure(4.2)
    tangential, cross = figure.subplots(2, sharex=True, height_ratios=[2, 1])
    _label(tangential, cross, RADIUS_MPC, r"ΔΣ [$h\,M_\odot$/pc²]", "cross ΔΣ")
    profiles = {arm: stack_profile(table, covariances[arm], fits[arm].iloc[0]) for arm, table in stacks.items()}
    draw_profiles(tangential, cross, profiles)
    add_legend(figure)
    return Chart(figure, f"The stacked ΔΣ of all the clusters, with the fit as a line. {BARS} {CROSS}", "stack")


def correlation_chart(stacks: ByArm, covariances: ByArm) -> Chart:
    """Of the first arm."""
    arm, table = next(iter(covariances.items()))
    covariance = table.pivot(index="i", columns="j", values="covariance").to_numpy()
    errors = np.sqrt(np.diag(covariance))
    correlation = covariance / np.outer(errors, errors)
    figure = new_figure(4)
    axes = figure.subplots()
    image = axes.imshow(correlation, cmap="Greys", vmin=min(0, np.nanmin(correlation)), vmax=1, origin="lower")
    radii = stacks[arm]["radius_mpc"].to_numpy()
    rings = np.arange(0, len(radii), len(radii) // 6 + 1)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_ticks(rings, [f"{radius:.2g}" for radius in radii[rings]])
    axes.set(xlabel=RADIUS_MPC, ylabel=RADIUS_MPC, title=plain(arm) if len(covariances) > 1 else "")
    figure.colorbar(image, label="correlation", shrink=0.8)
    caption = "The correlation between the errors of the stack's rings: their covariance over the product of the two."
    return Chart(figure, caption, "stack_covariance")
