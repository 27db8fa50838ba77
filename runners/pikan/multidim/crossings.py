"""Where and when shells first cross, and when that place then collapses along its other axes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from ..model import deformation
from .single_stream import is_stretched
from .solution import Solution
from .splines import Lattice, gradient_on, lattice

BISECTIONS = 8  # of a chunk. They only choose the place, whose own history then gives the time
MOST_POINTS = {2: 512, 3: 64}  # along each axis, where the place is first looked for
HISTORY_TIMES = 4096


@dataclass(frozen=True)
class Site:
    q: np.ndarray  # (axis,)
    directions: np.ndarray  # (n, axis): the principal axes of its deformation, the most compressed first


def first_site(solution: Solution) -> Site:
    """Where shells first cross. If they never do, it is where matter is thinnest at the end."""
    grid = lattice(
        [min(2 * size, MOST_POINTS[solution.dimensions]) if size > 1 else 1 for size in solution.design.intervals]
    )

    def has_crossed(tau: float) -> bool:
        return not is_stretched(gradient_on(grid, solution.jet(tau)[0].astype(np.float32)), 0)

    edges = solution.design.edges
    number = next((number for number, edge in enumerate(edges[1:]) if has_crossed(edge)), None)
    early, late = edges[-1:] * 2 if number is None else edges[number : number + 2]
    for _ in range(0 if number is None else BISECTIONS):
        middle = (early + late) / 2
        early, late = (early, middle) if has_crossed(middle) else (middle, late)
    zeta = solution.jet(late)[0]
    rough = _thinnest(grid, zeta).q
    nearby = [np.linspace(-1, 1, 17) / len(axis) if len(axis) > 1 else np.zeros(1) for axis in grid]
    return _thinnest([q + offsets for q, offsets in zip(rough, nearby, strict=True)], zeta)


def _thinnest(grid: Lattice, zeta: np.ndarray) -> Site:
    gradient = gradient_on(grid, zeta)
    strains = torch.from_numpy(np.moveaxis(gradient + gradient.swapaxes(0, 1), (0, 1), (-2, -1)))
    place = np.unravel_index(int(torch.linalg.eigvalsh(strains)[..., 0].argmin()), strains.shape[:-2])
    q = np.array([axis[index] for axis, index in zip(grid, place, strict=True)])
    return Site(q - q.round(), np.linalg.eigh(strains[place].numpy()).eigenvectors.T)


def history_times(edges: Sequence[float]) -> np.ndarray:
    return np.linspace(edges[0], edges[-1], HISTORY_TIMES)


def first_zeros(times: np.ndarray, gradient: np.ndarray, site: Site) -> np.ndarray:
    """When the site's length along each direction first vanishes, or NaN. `gradient` is its ∂ζ/∂q, (i, j, time)."""
    lengths = np.einsum("ni,ijt,nj->nt", site.directions, deformation(gradient), site.directions)
    found = np.full(len(lengths), np.nan)
    for number, length in enumerate(lengths):
        if len(crossed := np.flatnonzero(length[1:] <= 0)):
            pair = [crossed[0] + 1, crossed[0]]
            found[number] = np.interp(0, length[pair], times[pair])
    return found
