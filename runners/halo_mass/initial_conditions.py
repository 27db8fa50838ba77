"""Gaussian random fields and Zel'dovich initial conditions."""

import numpy as np
import scipy.fft

from ...store.box import Box
from ...store.snapshot import Snapshot, wrap
from ..background import growth_factor, velocity_per_displacement
from .fourier import displacement, wavevectors


def linear_field(k: np.ndarray, power: np.ndarray, cells: int, size: float, seed: int) -> np.ndarray:
    """A Gaussian density contrast (cells³,) with spectrum P(k), at the cell centres of a box in Mpc/h."""
    noise = np.random.default_rng(seed).standard_normal((cells,) * 3, dtype=np.float32)
    kx, ky, kz = wavevectors(cells, size)
    k_grid = np.sqrt(kx**2 + ky**2 + kz**2)
    k_grid[0, 0, 0] = k[0]
    amplitude = np.sqrt(np.exp(np.interp(np.log(k_grid), np.log(k), np.log(power))) * (cells / size) ** 3)
    amplitude[0, 0, 0] = 0
    if cells % 2 == 0:
        # A Nyquist mode has no displacement on the lattice.
        amplitude[cells // 2] = amplitude[:, cells // 2] = amplitude[:, :, cells // 2] = 0
    return scipy.fft.irfftn(scipy.fft.rfftn(noise) * amplitude.astype(np.float32), noise.shape)


def zeldovich(field: np.ndarray, box: Box) -> Snapshot:
    """Particles at x = q + D Ψ with v = a H f D Ψ, one for each cell of a linear field given at z = 0."""
    a = 1 / (1 + box.redshift)
    shift = growth_factor(a, box.omega_m) * displacement(field, box.size).reshape(3, -1).T
    lattice = (np.indices(field.shape, dtype=np.float32).reshape(3, -1).T + 0.5) * (box.size / len(field))
    return Snapshot(
        box,
        ids=np.arange(box.n_particles),
        positions=np.ascontiguousarray(wrap(lattice + shift, box.size)),
        velocities=np.ascontiguousarray(shift * velocity_per_displacement(a, box.omega_m)),
    )
