"""Expansion and linear growth of a flat ΛCDM universe without radiation."""

import numpy as np
from scipy.special import hyp2f1


def expansion_rate(a: float, omega_m: float) -> float:
    """E = H / H0 = √(Ω_m / a³ + 1 − Ω_m)."""
    return float(np.sqrt(omega_m / a**3 + 1 - omega_m))


def _growing_mode(a: float, omega_m: float) -> float:
    return float(a * hyp2f1(1 / 3, 1, 11 / 6, -(a**3) * (1 - omega_m) / omega_m))


def growth_factor(a: float, omega_m: float) -> float:
    """D(a), with D(1) = 1."""
    return _growing_mode(a, omega_m) / _growing_mode(1, omega_m)


def growth_rate(a: float, omega_m: float) -> float:
    """f = d ln D / d ln a = Ω_m(a) (5a / 2D − 3/2), for the D that tends to a at early times."""
    omega_m_then = omega_m / a**3 / expansion_rate(a, omega_m) ** 2
    return omega_m_then * (2.5 * a / _growing_mode(a, omega_m) - 1.5)


def velocity_per_displacement(a: float, omega_m: float) -> float:
    """a H f: the growing mode's peculiar km/s for each comoving Mpc/h of displacement."""
    return 100 * a * expansion_rate(a, omega_m) * growth_rate(a, omega_m)
