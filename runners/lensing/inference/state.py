"""The state of a sky's halos, and its likelihood.

A state is a point of the unit cube, (ROWS, HALO_VALUES): a row for each halo, and one for the sky. Each prior is a
table of quantiles that turns a coordinate into a value, so every prior is uniform here and only the likelihood decides
a move.
"""

import math
from typing import NamedTuple

import numpy as np

from ....specs.units import MAX_HALOS
from ..shear import (
    CORED,
    HALO_VALUES,
    ISOTHERMAL,
    NFW,
    compiled,
    halo_shear,
    log_likelihood,
)
from .competition import competition_log_likelihood, lost_share

ROWS = MAX_HALOS + 1
STATE_SHAPE = (ROWS, HALO_VALUES)
SKY = MAX_HALOS  # the row of the sky's own values, which are
NOISE, NFW_ODDS, COUNT, COMPETITION_ODDS = range(4)
# The count is rounded down. Where their odds are above 0, the profile is NFW, and the shapes are the competition's.


class Target(NamedTuple):
    galaxies: np.ndarray
    efficiency: np.ndarray
    quantiles: np.ndarray  # (ROWS, HALO_VALUES, steps + 1)
    scales: np.ndarray  # from lens_scales
    form: int
    is_physical: bool
    core_variance: float


def workspace(target: Target) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Empty `values`, `shears` and `sides` for `attempt`."""
    values = np.zeros((2, *STATE_SHAPE))
    shears = np.zeros((MAX_HALOS, 2, 3, target.galaxies.shape[1]), np.float32)
    sides = np.zeros((2, MAX_HALOS), np.int64)
    return values, shears, sides


@compiled
def attempt(target: Target, point: np.ndarray, values: np.ndarray, shears: np.ndarray, sides: np.ndarray) -> float:
    """The log likelihood at `point`, whose values go into values[1]. values[0] are those of the chain's present state.

    Only a changed halo's shear is computed, into the spare side of `shears` (halo, side, 3, N). sides[0] says which
    side holds each halo's present shear, and sides[1] which holds its new one.
    """
    steps = target.quantiles.shape[2] - 1
    for row in range(ROWS):
        for column in range(HALO_VALUES):
            place = point[row, column] * steps
            step = min(int(place), steps - 1)
            low = target.quantiles[row, column, step]
            values[1, row, column] = low + (place - step) * (target.quantiles[row, column, step + 1] - low)
    is_nfw = values[1, SKY, NFW_ODDS] > 0
    physical_profile = NFW if is_nfw else ISOTHERMAL
    profile = physical_profile if target.is_physical else CORED
    for halo in range(MAX_HALOS):
        is_there = halo < int(values[1, SKY, COUNT])
        changed = is_there != (halo < int(values[0, SKY, COUNT]))
        if is_there:
            changed |= is_nfw != (values[0, SKY, NFW_ODDS] > 0)
            for column in range(HALO_VALUES):
                changed |= values[0, halo, column] != values[1, halo, column]
        side = sides[1, halo] = sides[0, halo] ^ changed
        if changed and is_there:
            halo_shear(target.galaxies, values[1, halo], profile, target.scales, shears[halo, side])
        elif changed:
            shears[halo, side].fill(0)
    a, b, c = shears[0, sides[1, 0]], shears[1, sides[1, 1]], shears[2, sides[1, 2]]
    noise = values[1, SKY, NOISE]
    if values[1, SKY, COMPETITION_ODDS] > 0:
        # The galaxies crowd into what the halos leave of the field. The competition's NFW halos leave all of it.
        lost = 0.0 if is_nfw else lost_share(values[1, : int(values[1, SKY, COUNT])], target.scales)
        crowding = -target.galaxies.shape[1] * math.log1p(-lost)
        return competition_log_likelihood(target.galaxies, a, b, c, noise) + crowding
    return log_likelihood(target.galaxies, target.efficiency, a, b, c, target.form, noise, target.core_variance)


@compiled
def copy_state(source: np.ndarray, out: np.ndarray) -> None:
    # Slice assignment takes numba seconds to compile.
    for row in range(ROWS):
        for column in range(HALO_VALUES):
            out[row, column] = source[row, column]
