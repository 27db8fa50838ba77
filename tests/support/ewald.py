"""Periodic gravity by Ewald's sum, in double precision, sharing no code with the simulation."""

from itertools import product

import numpy as np
from scipy.special import erfc

# One of each pair of opposite waves.
MODES = np.array([n for n in product(range(-8, 9), repeat=3) if n > (0, 0, 0) and np.dot(n, n) <= 64])


def ewald_force(targets, sources, size, softening):
    """−∇∇⁻²δ at `targets` (n, 3), for equal `sources` (N, 3) that are uniform balls of radius `softening`."""
    alpha = 7 / size  # the screened force is 3e-5 of Newton's at half the box, so the nearest image is enough
    force = np.zeros((len(targets), 3))
    for row, target in enumerate(np.float64(targets)):
        offset = (sources - target + size / 2) % size - size / 2
        offset = offset[offset.any(axis=1)]
        r = np.linalg.norm(offset, axis=1)
        screened = erfc(alpha * r) + 2 * alpha * r / np.sqrt(np.pi) * np.exp(-((alpha * r) ** 2))
        force[row] = ((screened - 1) / r**3 + 1 / np.maximum(r, softening) ** 3) @ offset
    for k in np.array_split(2 * np.pi / size * MODES, 16):
        k_squared = (k**2).sum(axis=1)
        waves = np.exp(1j * sources @ k.T).sum(axis=0) * np.exp(-1j * targets @ k.T)
        force += 8 * np.pi / size**3 * (waves.imag * np.exp(-k_squared / (4 * alpha**2)) / k_squared) @ k
    return force * size**3 / len(sources) / (4 * np.pi)
