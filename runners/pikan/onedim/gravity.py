"""Gravity and density of a continuous, folded sheet in a periodic unit box."""

import numpy as np

SUBDIVISIONS = 64  # of each segment, so that voids show no counting noise
THINNEST = 1e-9  # of a segment, so that a fold exactly between two points has a finite density


def force(q: np.ndarray, x: np.ndarray) -> np.ndarray:
    """F = x − M(x), less its mean, at the points x (…, len(q)). M is the mass to the left of x.

    `q` increases over one period. The mass between two points is spread evenly between their positions, which is
    far more accurate than ranking them.
    """
    length = np.diff(x, append=x[..., :1] + 1)
    # Signed: where the sheet runs backwards, a segment starts at its second point.
    density = np.diff(q, append=q[0] + 1) / np.where(abs(length) < THINNEST, THINNEST, length)
    jumps = density - np.roll(density, 1, axis=-1)
    wrapped = x - np.floor(x)
    order = np.argsort(wrapped)
    places = np.take_along_axis(wrapped, order, -1)
    gaps = np.diff(places, append=places[..., :1] + 1)
    # The jumps give the density up to a constant, which the box's mean density of 1 fixes.
    mass = np.cumsum(np.take_along_axis(jumps, order, -1), axis=-1) * gaps
    excess = mass - gaps * mass.sum(axis=-1, keepdims=True)
    at_ends = -np.cumsum(excess, axis=-1)
    at_ends -= np.sum((at_ends + excess / 2) * gaps, axis=-1, keepdims=True)
    result = np.empty_like(at_ends)
    np.put_along_axis(result, order, at_ends + excess, -1)
    return result


def odd_force(q: np.ndarray, x: np.ndarray) -> np.ndarray:
    """The same for an odd sheet, given from q = 0 to ½ inclusive."""
    whole = force(np.concatenate([-q[-2:0:-1], q]), np.concatenate([-x[..., -2:0:-1], x], axis=-1))
    return whole[..., -len(q) :]


def density_contrast(x: np.ndarray, cells: int) -> np.ndarray:
    """δ in equal cells from −½ to ½, of a sheet that passes through `x` at equal steps of q."""
    finer = np.interp(np.arange(SUBDIVISIONS * len(x)) / SUBDIVISIONS, np.arange(len(x) + 1), np.append(x, x[0] + 1))
    return np.histogram((finer + 0.5) % 1, cells, (0, 1))[0] * (cells / len(finer)) - 1


def force_of_density(contrast: np.ndarray, x: np.ndarray) -> np.ndarray:
    """F at `x` by Poisson's equation, dF/dx = −δ, for δ as `density_contrast` gives it."""
    cells = len(contrast)
    at_edges = -np.cumsum(contrast) / cells
    return np.interp(x, np.arange(1, cells + 1) / cells - 0.5, at_edges - at_edges.mean(), period=1)
