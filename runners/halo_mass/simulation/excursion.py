"""Extended Press–Schechter: a particle's halo is the largest sphere round it whose linear density has collapsed."""

import numpy as np
import scipy.fft

from ....specs.units import CRITICAL_DENSITY
from ....store.box import Box
from ..fourier import top_hat, wavevectors

SPHERICAL_COLLAPSE = 1.686
STEP = 0.1  # dex, between the spheres' masses


def lagrangian_radius(log_mass: np.ndarray, omega_m: float) -> np.ndarray:
    """In Mpc/h, of the sphere that holds this mass at the mean density."""
    return np.cbrt(3 * 10**log_mass / (4 * np.pi * omega_m * CRITICAL_DENSITY))


def ellipsoidal_barrier(sigma: np.ndarray) -> np.ndarray:
    """δ_ell / δ_sc = √a [1 + β (a ν)^−α] with ν = (δ_sc / σ)², as Sheth and Tormen give it."""
    return np.sqrt(0.7) * (1 + 0.485 * (sigma**2 / (0.7 * SPHERICAL_COLLAPSE**2)) ** 0.615)


def first_crossing(linear: np.ndarray, box: Box, least_log_mass: float, barrier: str) -> np.ndarray:
    """log10 M at each voxel of δ (n, n, n), which is extrapolated to the halos' time. 0 where no sphere collapses."""
    modes = scipy.fft.rfftn(linear)
    k = np.sqrt(sum(along**2 for along in wavevectors(len(linear), box.size)))
    log_mass = np.zeros(linear.shape, np.float32)
    step = 0
    while (radius := lagrangian_radius(np.array(least_log_mass + STEP * step), box.omega_m)) < box.size / 2:
        smooth = scipy.fft.irfftn(modes * top_hat(k * radius).astype(np.float32), linear.shape)
        ratio = ellipsoidal_barrier(smooth.std()) if barrier == "ellipsoidal" else 1
        # The crossing lies between this sphere and the next.
        log_mass[smooth > SPHERICAL_COLLAPSE * ratio] = least_log_mass + STEP * (step + 0.5)
        step += 1
    return log_mass
