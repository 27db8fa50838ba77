"""A predicted catalogue beside the true one: where the halos are, what they weigh, and how they cluster."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import EllipseCollection
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from ...reporting.charts import LONE_ARM, ArmName, Chart, add_legend
from .plotting import MASS, TRUE_MASS, ByArm, Tables, panels, scatter, shared_curves, tiles, wavenumber_axis

AXES = ["x", "y", "z"]
SLAB_SIDE = 64  # in particle spacings, as is the depth
SLAB_DEPTH = 16
CIRCLE_OVERDENSITY = 25  # such a sphere is twice as wide as one of 200 times the mean density
TRUE_GREY = "0.72"
STRIP = 0.09  # of the range of masses: the width of the margins for halos without a match
DOT_DEX = 0.004  # dots that are closer cannot be told apart


@dataclass(frozen=True)
class Catalogue:
    """The halos of all the test boxes."""

    true: pd.DataFrame
    predicted: pd.DataFrame  # `true_halo` is a row of `true`, or −1
    boxes: pd.DataFrame

    @classmethod
    def of(cls, tables: Tables) -> "Catalogue":
        return cls(tables["halos"], tables["predicted_halos"], tables["boxes"])

    @property
    def matched(self) -> pd.DataFrame:
        return self.predicted[self.predicted["true_halo"] >= 0]

    @property
    def false(self) -> pd.DataFrame:
        return self.predicted[self.predicted["true_halo"] < 0]

    @property
    def missed(self) -> pd.DataFrame:
        return self.true[~self.true.index.isin(self.matched["true_halo"])]


@dataclass(frozen=True)
class Slab:
    """The middle of a box in x, and a corner of it in y and z. Lengths are in Mpc/h."""

    box: pd.Series  # its row of the table `boxes`

    @property
    def side(self) -> float:
        return min(self.box["size"], SLAB_SIDE * self.box["spacing"])

    @property
    def depth(self) -> float:
        return min(self.box["size"], SLAB_DEPTH * self.box["spacing"])

    def inside(self, halos: pd.DataFrame) -> pd.DataFrame:
        is_near = (halos["x"] - self.box["size"] / 2).abs() <= self.depth / 2
        return halos[(halos["box"] == self.box["box"]) & is_near & (halos[["y", "z"]].max(axis=1) <= self.side)]

    def predicted(self, catalogue: Catalogue) -> pd.DataFrame:
        """A halo goes with its match, so that no face of the slab or of the periodic box parts the two."""
        true = self.inside(catalogue.true)
        matched = catalogue.predicted[catalogue.predicted["true_halo"].isin(true.index)].copy()
        size = self.box["size"]
        offsets = matched[AXES].to_numpy() - true.loc[matched["true_halo"], AXES].to_numpy()
        matched[AXES] -= size * np.round(offsets / size)
        return pd.concat([matched, self.inside(catalogue.false)])

    def draw(self, axes: Axes, halos: pd.DataFrame, **style: Any) -> None:
        volume = halos["mass"].to_numpy() / self.box["particle_mass"] * self.box["spacing"] ** 3 / CIRCLE_OVERDENSITY
        width = np.cbrt(6 / np.pi * volume)
        centres = halos[["y", "z"]].to_numpy()
        circles = EllipseCollection(
            width, width, 0, units="xy", offsets=centres, offset_transform=axes.transData, **style
        )
        axes.add_collection(circles, autolim=False)


def halo_map(arms: Mapping[ArmName, Catalogue]) -> Chart:
    figure, found = _arm_tiles(list(arms))
    slabs = [Slab(catalogue.boxes.iloc[0]) for catalogue in arms.values()]
    for axes, slab, (arm, catalogue) in zip(found, slabs, arms.items(), strict=True):
        slab.draw(axes, slab.inside(catalogue.true), facecolor=TRUE_GREY, linewidth=0)
        slab.draw(axes, slab.predicted(catalogue), facecolor="none", edgecolor=arm.colour, linewidth=0.7)
        axes.set(xlim=(0, slab.side), ylim=(0, slab.side))
        axes.spines[:].set_visible(True)
    _label_edges(found, "y [Mpc/h]", "z [Mpc/h]")
    depths = dict.fromkeys(f"{slab.depth:.3g}" for slab in slabs)
    caption = (
        f"Where the halos end, in a slab of the first test box that is {' or '.join(depths)} Mpc/h deep. Grey discs "
        "are true halos, and rings are predicted ones. A circle's width grows as the cube root of the mass, and is "
        "about twice the halo's. A disc with no ring was missed, and a ring with no disc is false. A predicted halo "
        "that matches a true one is drawn if that one is in the slab."
    )
    return Chart(figure, caption)


def halo_masses(arms: Mapping[ArmName, Catalogue]) -> Chart:
    figure, found = _arm_tiles(list(arms))
    masses = np.concatenate([halos["mass"] for one in arms.values() for halos in (one.true, one.predicted)])
    low, high = np.log10([masses.min(), masses.max()]) + np.array([-0.05, 0.1])
    strip = STRIP * (high - low)
    counts = []
    for axes, (arm, catalogue) in zip(found, arms.items(), strict=True):
        matched, missed, false = catalogue.matched, catalogue.missed, catalogue.false
        dots = {"marker": "o", "markersize": 2.2, "markeredgewidth": 0, "alpha": 0.6, "color": arm.colour}
        _dots(axes, np.log10(matched["true_mass"]), np.log10(matched["mass"]), **dots)
        ticks = {"markersize": 6, "markeredgewidth": 0.5, "color": arm.colour}
        _dots(axes, np.log10(missed["mass"]), low - strip / 2, marker="|", **ticks)
        _dots(axes, low - strip / 2, np.log10(false["mass"]), marker="_", **ticks)
        _draw_guides(axes, low, high, strip, np.log10(catalogue.boxes["large_mass"].unique()))
        count = f"{len(matched):,} matched, {len(missed):,} missed and {len(false):,} false"
        counts.append(f"{count} for {arm}" if len(arms) > 1 else count)
    _label_edges(found, TRUE_MASS, f"predicted {MASS}")
    box = next(iter(arms.values())).boxes.iloc[0]
    caption = (
        "Predicted against true mass, halo by halo, in all the test boxes. A dot is a pair that match: each holds over "
        "half of the other's particles. A perfect model would follow the black line. The grey margins hold the halos "
        "without a match: true ones that were missed, and predicted ones that are false. The dotted lines mark "
        f"{int(box['large_mass'] / box['particle_mass'])} particles, above which completeness, purity and mass_scatter "
        f"are scored. Of all masses, there are {'; '.join(counts)}."
    )
    return Chart(figure, caption)


def _dots(axes: Axes, x: Any, y: Any, **style: Any) -> None:
    """One dot stands for all that it would hide."""
    points = pd.DataFrame({"x": x, "y": y})
    points = points[~(points / DOT_DEX).round().duplicated()]
    scatter(axes, points["x"], points["y"], **style)


def _draw_guides(axes: Axes, low: float, high: float, strip: float, large: np.ndarray) -> None:
    axes.plot([low, high], [low, high], color="black", linewidth=0.6)
    for mass in large:
        axes.axvline(mass, color="black", linewidth=0.7, linestyle=":")
        axes.axhline(mass, color="black", linewidth=0.7, linestyle=":")
    axes.axhspan(low - strip, low, color="0.92", linewidth=0, zorder=0)
    axes.axvspan(low - strip, low, color="0.92", linewidth=0, zorder=0)
    axes.text(high, low, "missed", ha="right", va="bottom")
    axes.text(low + strip / 8, high, "false", ha="left", va="top", rotation=90)
    axes.set(xlim=(low - strip, high), ylim=(low - strip, high))


def _arm_tiles(arms: list[ArmName]) -> tuple[Figure, Sequence[Axes]]:
    columns = min(len(arms), 2)
    titles = [""] if arms == [LONE_ARM] else arms
    figure, found = tiles([titles], columns, margin=0.3 + 0.25 * columns, below=0.7 + 0.25 * ((len(arms) - 1) // 2))
    for axes in found:
        axes.locator_params(nbins=4, steps=[1, 2, 5, 10])
    return figure, found


def _label_edges(found: Sequence[Axes], x: str, y: str) -> None:
    """Of one or two columns."""
    for axes in found[-2:]:
        axes.set(xlabel=x)
    for axes in found[::2]:
        axes.set(ylabel=y)


def halo_power(arms: ByArm) -> Chart:
    figure, (power, ratio, correlation) = panels([2, 1, 1])
    for truth in shared_curves(arms, lambda table: table[["k", "power_true"]]):
        table = truth.table
        error = table["power_true"] / np.sqrt(table["n_modes"])
        style = truth.style({"color": "black", "label": "test boxes"})
        power.errorbar(table["k"], table["power_true"], error, fmt="o", elinewidth=0.8, zorder=5, **style)
        shot = {"color": "black", "linestyle": ":", "linewidth": 1, "label": "shot noise"}
        power.plot(table["k"], table["shot_true"], **shot | truth.colour)
    for axes in (ratio, correlation):
        axes.axhline(1, color="black", linewidth=0.8)
    for arm, table in arms.items():
        power.plot(table["k"], table["power_pred"], **arm.line)
        ratio.plot(table["k"], table["power_pred"] / table["power_true"], **arm.points)
        correlation.plot(table["k"], table["correlation"], **arm.points)
    power.set(yscale="log", ylabel=r"P(k) [$(\mathrm{Mpc}/h)^3$]")
    power.yaxis.set(major_locator=LogLocator(subs=(1, 3)), major_formatter="{x:g}", minor_formatter=NullFormatter())
    ratio.set(ylabel="over true")
    correlation.set(ylabel="correlation")
    wavenumber_axis(correlation)
    figure.align_ylabels()
    add_legend(figure)
    caption = (
        "The power spectrum of the halos of the test boxes, each halo counted once. It includes shot noise, the power "
        "of as many points placed at random, so a catalogue with too few halos has too much power at high k. Bars "
        "are the scatter from the boxes' few waves. A prediction shares those waves, and can be much closer. Below are "
        "the predicted power over the true one, and the correlation of the two catalogues' waves: 1 if the halos are "
        "in the same places, and 0 if they are unrelated."
    )
    return Chart(figure, caption, "halo_power")
