"""Methods that give one position for each halo and no posterior. Each returns (halos, HALO_VALUES)."""

from typing import Any

import numpy as np
from scipy.optimize import minimize

from ....specs.lensing import Pires
from ..shear import ANGLE, AXIS_RATIO, HALO_VALUES, MASS, X, Y
from ..sky import Sky
from .priors import LEVELS, uniform_quantiles
from .state import COUNT, ROWS, SKY, STATE_SHAPE, Target, attempt, workspace

SCAN = 24  # starting points along a side
LEAST_AXIS_RATIO = 0.6


def _at(places: np.ndarray) -> np.ndarray:
    return np.hstack([places, np.full((len(places), HALO_VALUES - 2), np.nan)])


def random_halos(sky: Sky, count: int, rng: np.random.Generator) -> np.ndarray:
    return _at(rng.uniform(sky.bounds[:, 0], sky.bounds[:, 1], (count, 2)))


def gridded_signal(sky: Sky, count: int, cells: int) -> np.ndarray:
    """The centres of the cells whose own galaxies have the largest mean tangential ellipticity about them."""
    x, y, e1, e2, weight = sky.galaxies.astype(float)
    corner = sky.bounds[:, 0]
    size = np.ptp(sky.bounds, axis=1) / cells
    centres = corner + size * (np.indices((cells, cells)).reshape(2, -1).T + 0.5)
    cell = ((np.stack([x, y], axis=1) - corner) // size).clip(0, cells - 1).astype(int) @ [cells, 1]
    angle = np.arctan2(y - centres[cell, 1], x - centres[cell, 0])
    tangential = -(e1 * np.cos(2 * angle) + e2 * np.sin(2 * angle))
    signal = np.bincount(cell, weight * tangential, cells**2) / np.maximum(np.bincount(cell, weight, cells**2), 1e-30)
    return _at(centres[np.argsort(-signal, kind="stable")[:count]])


def pires(target: Target, count: int, sizes: Pires) -> np.ndarray:
    """Adds a large, a medium and a small elliptical halo in turn, each at the best point of a scan, and after each
    maximises the likelihood by Nelder–Mead."""
    tables = target.quantiles
    tables[:SKY, MASS] = [uniform_quantiles(ends) for ends in (sizes.large, sizes.medium, sizes.small)]
    tables[:SKY, AXIS_RATIO] = uniform_quantiles([LEAST_AXIS_RATIO, 1])
    tables[:SKY, ANGLE] = 2 * np.pi * LEVELS
    point = np.full(STATE_SHAPE, 0.5)
    point[:, AXIS_RATIO] = 0.8
    values, shears, sides = workspace(target)

    def misfit(coordinates: np.ndarray, where: Any) -> float:
        point[where] = coordinates
        return -attempt(target, point, values, shears, sides)

    scan = (np.indices((SCAN, SCAN)).reshape(2, -1).T + 0.5) / SCAN
    for halo in range(count):
        tables[SKY, COUNT] = halo + 1
        point[halo, [X, Y]] = scan[np.argmin([misfit(place, (halo, [X, Y])) for place in scan])]
        free = (tables[..., 0] != tables[..., -1]) & (np.arange(ROWS) <= halo)[:, None]
        sizes_of_steps = np.where(np.nonzero(free)[1] <= Y, 0.5 / SCAN, 0.15)
        simplex = point[free] + np.vstack([0 * sizes_of_steps, np.diag(sizes_of_steps)])
        options: Any = {"initial_simplex": simplex, "adaptive": True, "xatol": 0.02, "fatol": 0.01}
        best = minimize(misfit, simplex[0], (free,), "Nelder-Mead", bounds=[(0, 1)] * free.sum(), options=options)
        misfit(best.x, free)
    return values[1, :count]
