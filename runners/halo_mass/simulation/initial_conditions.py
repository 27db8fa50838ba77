"""Gaussian random fields and the initial conditions that they give."""

import numpy as np
import scipy.fft

from ....store.box import Box
from ....store.snapshot import Snapshot, wrap
from ...numerics.background import expansion_rate, growth_factor, velocity_per_displacement
from ..fourier import displacement, wavevectors


def linear_field(k: np.ndarray, power: np.ndarray, cells: int, size: float, seed: int) -> np.ndarray:
    """A Gaussian density contrast (cells³,) with spectrum P(k), at the cell centres of a box in Mpc/h.

    δ_k = w_k √(P(k) / cell volume) for white noise w. `k` is in h/Mpc, and `power` in (Mpc/h)³.
    """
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


def lagrangian(field: np.ndarray, box: Box, order: int = 1) -> Snapshot:
    """Particles at x = q + D Ψ with v = a H f D Ψ, one for each cell of a linear field given at z = 0.

    `order` 1 is Zel'dovich's approximation, and 2 adds the second order of Lagrangian perturbation theory.
    """
    a = 1 / (1 + box.redshift)
    shift = growth_factor(a, box.omega_m) * displacement(field, box.size)
    velocity = shift * velocity_per_displacement(a, box.omega_m)
    if order == 2:
        # D₂ = −(3/7) D² Ω_m(a)^(−1/143), with the rate f₂ = 2 Ω_m(a)^(6/11).
        expansion = expansion_rate(a, box.omega_m)
        omega = box.omega_m / a**3 / expansion**2
        second = 3 / 7 * omega ** (-1 / 143) * displacement(_second_invariant(shift, box.size), box.size)
        shift = shift + second
        velocity = velocity + second * (100 * a * expansion * 2 * omega ** (6 / 11))
    lattice = (np.indices(field.shape, dtype=np.float32) + 0.5) * (box.size / len(field))
    positions, velocities = (np.ascontiguousarray(vector.reshape(3, -1).T) for vector in (lattice + shift, velocity))
    return Snapshot(box, np.arange(box.n_particles), wrap(positions, box.size), velocities)


def _second_invariant(shift: np.ndarray, size: float) -> np.ndarray:
    """Σ over i < j of Ψ_i,i Ψ_j,j − Ψ_i,j²."""
    k = wavevectors(shift.shape[-1], size)
    modes = scipy.fft.rfftn(shift, axes=(1, 2, 3))

    def slope(component: int, axis: int) -> np.ndarray:
        return scipy.fft.irfftn(1j * k[axis] * modes[component], shift.shape[1:])

    stretch = [slope(axis, axis) for axis in range(3)]
    return np.sum([stretch[i] * stretch[j] - slope(i, j) ** 2 for i, j in ((0, 1), (0, 2), (1, 2))], axis=0)
