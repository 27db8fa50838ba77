"""What the figures show of one state, the network's or the N-body run's: a plane and lines through a site."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..model import deformation, determinant
from .mesh import density
from .splines import gradient_on, lattice, points_of, positions, values_on

LINE_POINTS = 513


@dataclass(frozen=True)
class Sampling:
    cells: int  # of the picture, along each axis. In three dimensions it shows a slab of one cell
    particles: int  # along each axis, for the density
    caustic_points: int


SAMPLING = {2: Sampling(384, 1536, 384), 3: Sampling(128, 256, 128)}


def plane_density(zeta: np.ndarray, height: float) -> np.ndarray:
    """1 + δ at the nodes of `plane_nodes`, from the splines of ζ. In three dimensions the plane is at x3 = `height`."""
    sampling = SAMPLING[len(zeta)]
    grid = lattice([sampling.particles] * len(zeta), 0.5)
    x = positions(grid, values_on(grid, zeta.astype(np.float32)))
    origin = np.array([-0.5, -0.5, height])[: len(zeta)]
    nodes = density(x.reshape(len(x), -1), (sampling.cells,) * len(x), -origin * sampling.cells)
    return nodes if len(x) == 2 else nodes[..., 0]


def plane_nodes(dimensions: int) -> np.ndarray:
    return points_of(lattice([SAMPLING[dimensions].cells] * 2))


def caustics(zeta: np.ndarray, height: float) -> pd.DataFrame:
    """Points x1, x2 at which det(∂x/∂q) changes sign. In three dimensions, those in the slab of `plane_density`."""
    sampling = SAMPLING[len(zeta)]
    grid = lattice([sampling.caustic_points] * len(zeta))
    zeta = zeta.astype(np.float32)
    volume = determinant(deformation(gradient_on(grid, zeta)))
    x = positions(grid, values_on(grid, zeta))
    found = []
    for axis in range(len(zeta)):
        next_volume = np.roll(volume, -1, axis)
        folds = volume * next_volume < 0
        step = _wrapped(np.roll(x, -1, axis + 1)[:, folds] - x[:, folds])
        found.append(x[:, folds] + step * volume[folds] / (volume - next_volume)[folds])
    points = np.concatenate(found, axis=1)
    if len(zeta) == 3:
        points = points[:, abs(_wrapped(points[2] - height)) < 0.5 / sampling.cells]
    return pd.DataFrame({"x1": _wrapped(points[0]), "x2": _wrapped(points[1])})


def line(state: np.ndarray, site: Sequence[float], axis: int) -> np.ndarray:
    """q, x and ζ′ along an axis, (3, points), for the matter that starts on that axis through `site`."""
    grid = [np.array([q]) for q in site]
    grid[axis] = site[axis] + np.linspace(-0.5, 0.5, LINE_POINTS)
    zeta, velocity = values_on(grid, state[:2, axis]).reshape(2, -1)
    return np.stack([grid[axis], grid[axis] + zeta, velocity])


def _wrapped(x: np.ndarray) -> np.ndarray:
    return x - x.round()
