"""Gravity before shells cross, from equations in q alone. No mesh then blurs a pancake that is thinner than a cell.

With A = ∂x/∂q and G = ∂F/∂q, Poisson's equation is cofactors(A) : G = det A − 1, and F has no curl in x if AᵀG is
symmetric.
"""

from collections.abc import Callable

import numpy as np
from scipy.sparse.linalg import LinearOperator, gmres

from ..model import cofactors, deformation, determinant
from .fourier import Fourier

TOLERANCE = 2e-5
ITERATIONS = 60


def is_stretched(gradient: np.ndarray, least: float) -> bool:
    """Whether all matter keeps over `least` of its first length in every direction, by Sylvester's criterion."""
    matrix = deformation((gradient + gradient.swapaxes(0, 1)) / 2) - least * _identity(gradient)
    return all(determinant(matrix[:size, :size]).min() > 0 for size in range(1, len(matrix) + 1))


def force(zeta: np.ndarray, guess: Callable[[], np.ndarray], least_stretch: float) -> np.ndarray | None:
    """F (axis, …) on the lattice of `zeta`. None where matter is too thin for that, or the solver does not settle."""
    fourier = Fourier(zeta.shape[1:], np.float32)
    strain = fourier.gradient(fourier.forward(zeta))
    if not is_stretched(strain, least_stretch):
        return None
    matrix = deformation(strain)
    weights = cofactors(matrix)

    def left_sides(flat: np.ndarray) -> np.ndarray:
        """The field that has them as its divergence and its curl. In a uniform universe, that is F itself."""
        modes = fourier.forward(flat.reshape(zeta.shape))
        gradient = fourier.gradient(modes)
        extra = np.einsum("ki...,kj...->ij...", strain, gradient)
        divergence = np.einsum("ij...,ij...->...", weights - _identity(weights), gradient)
        change = fourier.flow(fourier.forward(divergence))
        for i in range(len(zeta)):
            for j in range(i):
                curl = fourier.inverse_laplacian * fourier.forward(extra[i, j] - extra[j, i])
                change[i] += fourier.slopes[j] * curl
                change[j] -= fourier.slopes[i] * curl
        return flat + fourier.backward(change).ravel()

    right_sides = fourier.backward(fourier.flow(fourier.forward(determinant(matrix) - 1)))
    operator = LinearOperator((zeta.size, zeta.size), left_sides, dtype=zeta.dtype)
    found, failed = gmres(operator, right_sides.ravel(), guess().ravel(), rtol=TOLERANCE, restart=ITERATIONS, maxiter=2)
    if failed:
        return None
    found = found.reshape(zeta.shape).astype(zeta.dtype)
    return found - found.mean(axis=tuple(range(1, zeta.ndim)), keepdims=True)  # momentum is conserved


def _identity(matrix: np.ndarray) -> np.ndarray:
    return deformation(np.zeros(matrix.shape[:2] + (1,) * (matrix.ndim - 2), matrix.dtype))
