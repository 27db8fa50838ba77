"""The strength of a linear power spectrum, as σ(R), σ8 or A_s."""

import numpy as np

from ..fourier import top_hat

SIGMA_8_RADIUS = 8.0  # Mpc/h


def sigma(k: np.ndarray, power: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """The rms linear contrast in top hats of `radii` Mpc/h: σ² = ∫ k³ P W²(kR) d ln k / 2π²."""
    return np.sqrt(np.trapezoid(k**3 * power * top_hat(np.outer(radii, k)) ** 2, np.log(k)) / (2 * np.pi**2))


def sigma_8_of(k: np.ndarray, power: np.ndarray) -> float:
    """`power` is at z = 0."""
    return float(sigma(k, power, np.array([SIGMA_8_RADIUS]))[0])


def normalised(k: np.ndarray, unit_power: np.ndarray, A_s: float | None, sigma_8: float | None) -> np.ndarray:
    """P(k) at z = 0, from `unit_power` = P / A_s and one of the two amplitudes."""
    if A_s is not None:
        return A_s * unit_power
    assert sigma_8 is not None
    return (sigma_8 / sigma_8_of(k, unit_power)) ** 2 * unit_power
