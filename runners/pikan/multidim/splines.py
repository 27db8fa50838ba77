"""Periodic cubic splines of q in a unit box, as products of one B-spline along each axis.

Their coefficients have the axes of space last. B-spline j of n is centred on the knot q = j / n − ½.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..cubic import BASES

Lattice = Sequence[np.ndarray]  # the values of q along each axis


def lattice(sizes: Sequence[int], shifts: Any = 0.0) -> list[np.ndarray]:
    """Evenly spaced from −½, and moved by `shifts` of the spacing. With none, they are a spline's knots."""
    moves = np.broadcast_to(shifts, len(sizes))
    return [(np.arange(size) + move) / size - 0.5 for size, move in zip(sizes, moves, strict=True)]


def points_of(grid: Lattice) -> np.ndarray:
    """(axis, …)."""
    return np.array(np.meshgrid(*grid, indexing="ij"))


def positions(grid: Lattice, zeta: np.ndarray) -> np.ndarray:
    """x = q + ζ, (axis, …)."""
    x = np.empty_like(zeta)
    for axis, q in enumerate(np.meshgrid(*grid, indexing="ij", sparse=True)):
        np.add(zeta[axis], q.astype(zeta.dtype), out=x[axis])
    return x


def along_axes(matrices: Sequence[Any], values: Any) -> Any:
    """Multiplies each of the last axes of an array, or of a tensor, by its matrix. None leaves an axis as it is."""
    for behind, matrix in enumerate(reversed(matrices)):
        if matrix is None:
            continue
        *before, size = values.shape[: values.ndim - behind]
        after = values.shape[values.ndim - behind :]
        columns = values.reshape(-1, size, math.prod(after))
        product = matrix @ columns if behind else columns[..., 0] @ matrix.T
        values = product.reshape(*before, len(matrix), *after)
    return values


def combined(factors: np.ndarray, splines: np.ndarray) -> np.ndarray:
    """Sums over the first axis of `splines`, in their precision."""
    return np.tensordot(factors.astype(splines.dtype), splines, 1)


def alive(q: Tensor, intervals: int) -> tuple[Tensor, Tensor]:
    """The four B-splines that are not zero at each q: their numbers (points, 4), and (value or slope, points, 4)."""
    place = (q - q.detach().round() + 0.5) * intervals
    first = place.detach().floor()
    within = place - first
    powers = torch.stack([torch.ones_like(within), within, within * within, within * within * within], dim=1)
    scaled = torch.from_numpy(BASES[:2] * np.array([1, intervals])[:, None, None])
    return (first.long()[:, None] + torch.arange(-1, 3)) % intervals, powers @ scaled


def basis(q: np.ndarray, intervals: int, order: int = 0) -> np.ndarray:
    """(points, intervals): every B-spline, or with order 1 its slope."""
    numbers, weights = alive(torch.from_numpy(q), intervals)
    return weights.new_zeros(len(q), intervals).scatter_add_(1, numbers, weights[order]).numpy()


def values_on(grid: Lattice, coefficients: np.ndarray, slope_along: int | None = None) -> np.ndarray:
    """The spline, or its derivative along one axis, in the precision of its coefficients."""
    intervals = coefficients.shape[-len(grid) :]
    bases = [basis(q, intervals[axis], int(axis == slope_along)) for axis, q in enumerate(grid)]
    return along_axes([matrix.astype(coefficients.dtype) for matrix in bases], coefficients)


def gradient_on(grid: Lattice, coefficients: np.ndarray) -> np.ndarray:
    """∂ζ_i/∂q_j, (i, j, …), from the coefficients of ζ_i."""
    return np.stack([values_on(grid, coefficients, axis) for axis in range(len(grid))], axis=1)


def interpolators(sizes: Sequence[int]) -> list[np.ndarray]:
    """For each axis, the matrix from a spline's values at its knots to its coefficients."""
    return [np.linalg.inv(basis(q, len(q))) for q in lattice(sizes)]


def through(values: np.ndarray, dimensions: int) -> np.ndarray:
    """The coefficients of the spline that has these values at its knots."""
    return along_axes([matrix.astype(values.dtype) for matrix in interpolators(values.shape[-dimensions:])], values)


def at_points(table: Tensor, intervals: Sequence[int], q: Tensor) -> Tensor:
    """Many splines at `q` (points, axis), and then their slope along each axis: (points, 1 + axes, spline).

    `table` is (coefficient, spline), with the axes of space flattened.
    """
    count, dimensions = q.shape
    numbers = torch.zeros(count, 1, dtype=torch.long)
    weights = q.new_ones(count, 1 + dimensions, 1)
    for axis, size in enumerate(intervals):
        own_numbers, own_weights = alive(q[:, axis], size)
        orders = [int(row == 1 + axis) for row in range(1 + dimensions)]
        numbers = (numbers[:, :, None] * size + own_numbers[:, None]).flatten(1)
        weights = (weights[..., None] * own_weights[orders].transpose(0, 1)[:, :, None]).flatten(2)
    return weights @ table.index_select(0, numbers.ravel()).view(count, numbers.shape[1], table.shape[1])
