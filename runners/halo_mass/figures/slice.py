"""A slice through a box: what a model is given, what becomes of the particles, and what it predicts of them."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator

from ...reporting.charts import ArmName, Chart
from .plotting import MASS, SharedCurve, Tables, shared_curves, tiles

LEAST_P_HALO = 0.5  # a pixel that is less likely to end in a halo is drawn as in none
MASS_GREYS = ListedColormap(colormaps["gray"](np.linspace(0.85, 0, 64))).with_extremes(bad="white")
FIELD_PERCENTILES = (1, 99)  # drawn as white and as black
BAR_INCHES = 0.95


@dataclass(frozen=True)
class Tile:
    title: str
    pixels: np.ndarray  # (z, y); NaN is a particle in no halo
    is_input: bool = False
    frame: str = "black"
    remark: str = ""  # for the caption


def box_slice(arms: Mapping[ArmName, Tables]) -> Chart:
    """For each truth: the inputs of its arms, the truth, and their predictions."""
    slices = {arm: tables["slice"].assign(redshift=tables["boxes"]["redshift"][0]) for arm, tables in arms.items()}
    truths = shared_curves(slices, lambda table: _fingerprint(table[["x", "y", "z", "log_mass_true"]]))
    groups = [_tiles_of(truth, slices) for truth in truths]
    shown = [tile for group in groups for tile in group]
    columns = 2 if all(len(group) == 4 for group in groups) else 3
    figure, found = tiles([[tile.title for tile in group] for group in groups], columns, below=BAR_INCHES)
    masses = _mass_scale(shown, slices)
    for axes, tile in zip(found, shown, strict=True):
        _draw(axes, tile, masses)
    label = f"{MASS} of the halo (white: none)"
    share = 0.12 / figure.get_figheight()
    bar = ScalarMappable(masses, MASS_GREYS)
    ticks = MaxNLocator(6, steps=[1, 2, 5, 10])
    figure.colorbar(
        bar, ax=found, location="bottom", label=label, ticks=ticks, aspect=32, fraction=2 * share, pad=share
    )
    return Chart(figure, " ".join([_caption(truths, slices), *(tile.remark for tile in shown if tile.remark)]), "slice")


def _fingerprint(table: pd.DataFrame) -> pd.DataFrame:
    """Quicker to compare than the pixels themselves."""
    return pd.DataFrame([pd.util.hash_pandas_object(table).sum()])


def _tiles_of(truth: SharedCurve, slices: Mapping[ArmName, pd.DataFrame]) -> list[Tile]:
    own = {arm: slices[arm] for arm in truth.arms}
    inputs = shared_curves(own, lambda table: _fingerprint(table[["channel", "field"]]))
    found = [_input_tile(given, number) for number, given in enumerate(inputs, 1)]
    found.append(Tile("true", _square(truth.table["log_mass_true"])))
    for arm, table in own.items():
        predicted = table["log_mass_pred"].where(table["p_halo"] >= LEAST_P_HALO)
        found.append(
            Tile(f"predicted: {arm}" if len(slices) > 1 else "predicted", _square(predicted), frame=arm.colour)
        )
    return found


def _input_tile(given: SharedCurve, number: int) -> Tile:
    channel = given.table["channel"][0]
    pixels = _square(given.table["field"])
    if given.is_of_all:
        return Tile(f"input: {channel}", pixels, is_input=True)
    remark = f"Input {number} is that of {', '.join(given.arms)}."
    return Tile(f"input {number}: {channel}", pixels, is_input=True, remark=remark)


def _square(values: pd.Series) -> np.ndarray:
    side = round(len(values) ** 0.5)
    return values.to_numpy(float).reshape(side, side).T


def _mass_scale(shown: list[Tile], slices: Mapping[ArmName, pd.DataFrame]) -> Normalize:
    masses = pd.Series(np.concatenate([tile.pixels.ravel() for tile in shown if not tile.is_input])).dropna()
    if masses.empty:
        masses = pd.concat([table["log_mass_pred"] for table in slices.values()])
    return Normalize(np.floor(10 * masses.min()) / 10, np.floor(10 * masses.max() + 1) / 10)


def _draw(axes: Axes, tile: Tile, masses: Normalize) -> None:
    if tile.is_input:
        shades, scale = "gray_r", Normalize(*np.percentile(tile.pixels, FIELD_PERCENTILES))
    else:
        shades, scale = MASS_GREYS, masses
    axes.imshow(tile.pixels, shades, scale, origin="lower", interpolation="none")
    axes.set_axis_off()
    frame = Rectangle((0, 0), 1, 1, transform=axes.transAxes, fill=False, edgecolor=tile.frame, clip_on=False)
    axes.add_artist(frame)


def _caption(truths: list[SharedCurve], slices: Mapping[ArmName, pd.DataFrame]) -> str:
    sides = dict.fromkeys(f"{truth.table['y'].max() + truth.table['y'].min():.3g}" for truth in truths)
    redshifts = dict.fromkeys(f"{table['redshift'][0]:.3g}" for table in slices.values())
    caption = (
        f"A slice through the first test box, {' or '.join(sides)} Mpc/h wide. The input is a model's first field, or "
        "the density if it takes none, and is darker where it is higher. The other panels show the particles at their "
        f"starting places in that input (redshift {' or '.join(redshifts)}), shaded by the mass of the halo in which "
        "each ends. A white particle ends in no halo. In a prediction, it is white if the model gives it less than a "
        f"{LEAST_P_HALO:.0%} chance of ending in one. Predicted masses are held to the range that is scored, and true "
        "ones are not."
    )
    if len(truths) > 1:
        caption += " Arms with other pixels or other true halos start a new row, with their own input and truth."
    return caption
