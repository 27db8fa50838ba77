"""Jumps that put a small isothermal halo where it would stretch one galaxy into the arc that is seen.

Such a peak of the posterior is a few px wide, and yet may hold half of its probability. Positions here are
coordinates of the unit square.
"""

import math

import numpy as np

from ..shear import compiled, reduced

ARCS = 6  # galaxies that may be arcs
# A jump lands on either side of an arc, at this distance and with this scatter, in Einstein radii.
DISTANCE = 1.2
SCATTER = 0.2


@compiled
def find_arcs(galaxies: np.ndarray, main_shear: np.ndarray, ends: np.ndarray, arcs: np.ndarray) -> None:
    """Fills `arcs` (2 ARCS, 4) from the galaxies that `main_shear` (3, N) explains worst.

    A row is a galaxy's position, and a step of 1 px across its long axis, one way or the other.
    `ends` (x or y, least or greatest) are the square's edges in px.
    """
    count = galaxies.shape[1]
    misfits = np.empty(count)
    angles = np.empty(count)
    for i in range(count):
        g1, g2 = reduced(main_shear[0, i], main_shear[1, i], main_shear[2, i])
        misfits[i] = math.hypot(g1 - galaxies[2, i], g2 - galaxies[3, i])
        angles[i] = math.atan2(g2 - galaxies[3, i], g1 - galaxies[2, i]) / 2
    for arc in range(ARCS):
        worst = np.argmax(misfits)
        misfits[worst] = -1
        for axis, across in enumerate((math.cos(angles[worst]), math.sin(angles[worst]))):
            side = ends[axis, 1] - ends[axis, 0]
            for row, sign in ((2 * arc, 1), (2 * arc + 1, -1)):
                arcs[row, axis] = (galaxies[axis, worst] - ends[axis, 0]) / side
                arcs[row, 2 + axis] = sign * across / side


@compiled
def _scatter(arcs: np.ndarray, radius: float) -> float:
    return SCATTER * radius * math.hypot(arcs[0, 2], arcs[0, 3])


@compiled
def beside_an_arc(arcs: np.ndarray, radius: float) -> tuple[float, float]:
    """A random position for a halo whose Einstein radius is `radius` px. It may lie outside the square."""
    row = int(np.random.random() * len(arcs))
    scatter = _scatter(arcs, radius)
    x = arcs[row, 0] + DISTANCE * radius * arcs[row, 2] + scatter * np.random.standard_normal()
    y = arcs[row, 1] + DISTANCE * radius * arcs[row, 3] + scatter * np.random.standard_normal()
    return x, y


@compiled
def arc_density(arcs: np.ndarray, radius: float, x: float, y: float) -> float:
    """The probability density of `beside_an_arc`."""
    variance = _scatter(arcs, radius) ** 2
    total = 0.0
    for row in range(len(arcs)):
        dx = x - arcs[row, 0] - DISTANCE * radius * arcs[row, 2]
        dy = y - arcs[row, 1] - DISTANCE * radius * arcs[row, 3]
        exponent = (dx * dx + dy * dy) / (2 * variance)
        if exponent < 30:
            total += math.exp(-exponent)
    return total / (2 * math.pi * variance * len(arcs))
