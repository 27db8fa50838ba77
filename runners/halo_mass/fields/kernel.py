"""The Kaiser–Bessel kernel that spreads a particle over the cells of a grid. Lengths are in cells."""

from functools import cache

import numpy as np

WIDTH = 8
BEHIND = WIDTH // 2 - 1  # the cells that it reaches before the particle's own
# Cells for each mode that is kept. Early on, δ is tiny beside the lattice's own modes, whose aliases must be tinier
# still. With this width and this many cells, they are under a millionth.
OVERSAMPLING = 1.8
SHAPE = np.pi * np.sqrt((WIDTH * (1 - 0.5 / OVERSAMPLING)) ** 2 - 0.4)  # β, which puts the cut-off near the first alias
TERMS = 10


@cache
def polynomials() -> np.ndarray:
    """(TERMS, WIDTH): each cell's weight, in falling powers of the particle's offset from the middle of its own."""
    offsets = np.polynomial.chebyshev.chebpts1(TERMS) / 2
    distances = np.arange(WIDTH) - BEHIND - 0.5 - offsets[:, None]
    weights = np.i0(SHAPE * np.sqrt(1 - (2 * distances / WIDTH) ** 2))
    return np.ascontiguousarray(np.polyfit(offsets, weights, TERMS - 1))


def transform(k: np.ndarray) -> np.ndarray:
    """Of the kernel along one axis, at wavenumbers in radians a cell."""
    root = np.sqrt(SHAPE**2 - (k * WIDTH / 2) ** 2)
    return WIDTH * np.sinh(root) / root
