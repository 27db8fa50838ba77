"""Distances in flat ΛCDM, and the strength of lensing that follows from them."""

from functools import cache

import numpy as np
from numpy.typing import ArrayLike
from scipy.integrate import cumulative_trapezoid

from ....specs.units import CRITICAL_DENSITY
from ...numerics.background import expansion_rate
from ..shear import HUBBLE_LENGTH

ARCSEC_IN_RADIAN = 180 * 3600 / np.pi
LOG_STRETCH = np.linspace(0, np.log(101), 6000)  # ln(1 + z)


@cache
def _distance_table(omega_m: float) -> np.ndarray:
    slope = [stretch / expansion_rate(1 / stretch, omega_m) for stretch in np.exp(LOG_STRETCH)]
    return HUBBLE_LENGTH * cumulative_trapezoid(slope, LOG_STRETCH, initial=0)


def comoving_distance(redshift: ArrayLike, omega_m: float) -> np.ndarray:
    """χ in Mpc/h. It is 0 for a negative redshift."""
    return np.interp(np.log1p(np.maximum(redshift, 0)), LOG_STRETCH, _distance_table(omega_m))


def redshift_at(distance: np.ndarray, omega_m: float) -> np.ndarray:
    return np.expm1(np.interp(distance, _distance_table(omega_m), LOG_STRETCH))


def mpc_per_arcsec(redshift: float, omega_m: float) -> float:
    """Physical Mpc/h."""
    return float(comoving_distance(redshift, omega_m)) / (1 + redshift) / ARCSEC_IN_RADIAN


def efficiency(lens_distance: ArrayLike, source_distance: ArrayLike) -> np.ndarray:
    """β = D_ls / D_s = 1 − χ_l / χ_s, and 0 for a source in front of the lens."""
    return 1 - np.divide(lens_distance, np.maximum(source_distance, lens_distance))


def least_critical_density(redshift: float, omega_m: float) -> float:
    """Σ_crit for β = 1, which is c² / (4πG D_l), in (Msun/h) / (physical Mpc/h)²."""
    distance = mpc_per_arcsec(redshift, omega_m) * ARCSEC_IN_RADIAN
    return 2 / 3 * CRITICAL_DENSITY * HUBBLE_LENGTH**2 / distance
