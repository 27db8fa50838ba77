"""The likelihood of shapes as the competition's simulator made them, which its skies show to differ from true lensing.

A galaxy of intrinsic ellipticity s, under the reduced shear g, truly has m = (s + g)(1 + g s*) / D, where
D = 1 + 2 g·s + |g|² |s|². In the competition's skies e2 = m2, but the denominator of e1 lacks the 2. Galaxies with
|e| ≥ 1 are left out, and those are nearly all that lie inside a critical curve.
"""

import math
from typing import Any

import numpy as np
from numba.extending import register_jitable

from ....store.formats.dark_worlds import SIDE
from ..shear import BLOCK, X, Y, compiled, isothermal_strength

MAX_LOST_SHARE = 0.9
# About one galaxy in twenty survives inside a critical curve, with a shape that the formula does not explain. Such a
# stray is as probable as a galaxy with this |s|².
STRAY = 0.5


@register_jitable(inline="always")
def _intrinsic(e1: Any, e2: Any, g1: Any, g2: Any) -> tuple[Any, Any]:
    """|s|² of a galaxy seen as e, and the Jacobian of s by e. A shape that no s gives counts as the rarest one."""
    f4 = np.float32
    one = f4(1)
    g_squared = g1 * g1 + g2 * g2
    gap = (one - g_squared) ** 2
    # m1 = ratio × e1, where a ratio² − b ratio + c = 0.
    a = g_squared * e1 * e1
    b = gap + g1 * e1 * (one + g_squared)
    c = gap + g_squared * (one + e2 * e2) - g2 * e2 * (one + g_squared)
    discriminant = b * b - f4(4) * a * c
    root = np.sqrt(max(discriminant, f4(1e-12)))
    # Inside a critical curve |m| > 1, which takes the larger solution.
    is_inside = g_squared > one
    signed_root = -root if is_inside else root
    ratio = f4(2) * c / max(b + signed_root, f4(1e-6))
    m1 = ratio * e1
    inverse = one / ((one - g1 * m1 - g2 * e2) ** 2 + (g1 * e2 - g2 * m1) ** 2 + f4(1e-8))
    squared = ((m1 - g1) ** 2 + (e2 - g2) ** 2) * inverse
    jacobian = min(max((gap * inverse) ** 2 * ratio / root, f4(1e-4)), f4(1e4))
    rarest = f4(STRAY) if is_inside else one
    is_possible = (discriminant > 0) & (b + signed_root > 0) & (squared < rarest)
    return squared if is_possible else rarest, jacobian if is_possible else one


@compiled
def competition_log_likelihood(
    galaxies: np.ndarray, a: np.ndarray, b: np.ndarray, c: np.ndarray, noise: float
) -> float:
    """As `log_likelihood` with the form LENSED, and to the same constant."""
    count = galaxies.shape[1]
    squares = 0.0
    normalisation = 0.0
    for start in range(0, count, BLOCK):
        block = np.float32(0)
        jacobians = 1.0
        for i in range(np.uint64(start), np.uint64(min(start + BLOCK, count))):
            lens = np.float32(1) - (a[2, i] + b[2, i] + c[2, i])
            factor = lens / (lens * lens + np.float32(1e-5))
            g1, g2 = factor * (a[0, i] + b[0, i] + c[0, i]), factor * (a[1, i] + b[1, i] + c[1, i])
            squared, jacobian = _intrinsic(galaxies[2, i], galaxies[3, i], g1, g2)
            block += squared
            jacobians *= jacobian
        squares += block
        normalisation += math.log(jacobians)
    return normalisation - squares / (2 * noise**2) - 2 * count * math.log(noise)


@compiled
def lost_share(halos: np.ndarray, scales: np.ndarray) -> float:
    """The share of the field's galaxies that isothermal `halos` (halos, HALO_VALUES) leave out.

    It is the area within their critical curves, each taken as a square where the field's edge cuts it.
    """
    area = 0.0
    for halo in halos:
        half_side = math.sqrt(math.pi) * isothermal_strength(halo, scales)
        width = min(halo[X] + half_side, SIDE) - max(halo[X] - half_side, 0)
        height = min(halo[Y] + half_side, SIDE) - max(halo[Y] - half_side, 0)
        area += max(width, 0) * max(height, 0)
    return min(area / SIDE**2, MAX_LOST_SHARE)
