"""One initial field on any particle load."""

import finufft
import numpy as np
import scipy.fft
from writers import OMEGA_M, particle_mass

from dmreg.runners.halo_mass.fourier import displacement
from dmreg.runners.halo_mass.simulation.initial_conditions import linear_field
from dmreg.runners.numerics.background import growth_factor, velocity_per_displacement
from dmreg.store.box import Box
from dmreg.store.snapshot import Snapshot

LATTICE = np.full((1, 3), 0.5)


def make_glass(side, steps=60):
    """Random points in a unit box, pushed apart by reversed gravity."""
    points = np.random.default_rng(0).random((side**3, 3))
    modes = 3 * side + 1 - side % 2
    k = 2 * np.pi * (np.indices((modes,) * 3) - modes // 2)
    k_squared = (k**2).sum(axis=0)
    green = np.exp(-k_squared * (0.25 / side) ** 2) / np.maximum(k_squared, 1)
    for _ in range(steps):
        angles = np.ascontiguousarray(2 * np.pi * points.T)
        density = finufft.nufft3d1(*angles, np.ones(side**3, complex), (modes,) * 3, isign=-1, eps=1e-4, nthreads=1)
        push = finufft.nufft3d2(*angles, -1j * k * green * density / side**3, isign=1, eps=1e-4, nthreads=1)
        points = (points + push.real.T) % 1
    return points


def tiled(tile, side):
    """`side`³ points in a unit box."""
    copies = side // round(len(tile) ** (1 / 3))
    corners = np.indices((copies,) * 3).reshape(3, -1).T
    return ((corners[:, None] + tile) / copies).reshape(-1, 3)


def zeldovich(tile, power, side, size, seed, redshift=100):
    """The field depends on `side`, `size` and `seed`, and not on the tile."""
    load, a = tiled(tile, side), 1 / (1 + redshift)
    on_grid = growth_factor(a, OMEGA_M) * displacement(linear_field(*power, side, size, seed), size)
    modes = scipy.fft.fftn(on_grid.astype(complex), axes=(1, 2, 3), norm="forward")
    angles = np.ascontiguousarray(2 * np.pi * (load.T - 0.5 / side))
    shift = finufft.nufft3d2(*angles, modes, isign=1, modeord=1, eps=1e-5, nthreads=1).real.T
    box = Box(size, len(load), 1e10 * particle_mass(size, len(load)), redshift, OMEGA_M, 0.67)
    velocities = shift * velocity_per_displacement(a, OMEGA_M)
    return Snapshot.from_rows(box, np.arange(len(load)), load * size + shift, velocities)
