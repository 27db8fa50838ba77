"""The spherical NFW halo. Masses are in Msun/h, and lengths in physical Mpc/h."""

import numpy as np
from numpy.typing import ArrayLike

from ....specs.units import CRITICAL_DENSITY
from ...numerics.background import expansion_rate

CONCENTRATIONS = np.geomspace(1e-6, 1e8, 8000)  # of the table that converts between definitions


def enclosed(x: ArrayLike) -> np.ndarray:
    """The mass within x scale radii, over 4π ρ_s r_s³."""
    return np.log1p(x) - np.divide(x, np.add(1, x))


def projected(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Σ and ΔΣ over 2 ρ_s r_s, at x scale radii (Wright and Brainerd 2000)."""
    x = np.where(abs(x - 1) < 1e-5, 1 + 1e-5, np.maximum(x, 1e-4))
    arc = np.where(x < 1, np.arccosh(np.maximum(1 / x, 1)), np.arccos(np.minimum(1 / x, 1))) / np.sqrt(abs(x**2 - 1))
    density = (1 - arc) / (x**2 - 1)
    return density, 2 * (np.log(x / 2) + arc) / x**2 - density


def surface_densities(
    radius: np.ndarray, m200c: np.ndarray | float, concentration: np.ndarray | float, redshift: float, omega_m: float
) -> tuple[np.ndarray, np.ndarray]:
    """Σ and ΔΣ in (Msun/h) / (Mpc/h)². The first three arguments broadcast."""
    mean_density = 200 * CRITICAL_DENSITY * expansion_rate(1 / (1 + redshift), omega_m) ** 2
    scale_radius = np.cbrt(3 * m200c / (4 * np.pi * mean_density)) / concentration
    amplitude = m200c / (2 * np.pi * scale_radius**2 * enclosed(concentration))
    density, excess = projected(radius / scale_radius)
    return amplitude * density, amplitude * excess


def overdensity(definition: str, redshift: float, omega_m: float) -> float:
    """A halo's mean density over the critical density. That of `vir` is Bryan and Norman's (1998)."""
    matter = omega_m * (1 + redshift) ** 3 / expansion_rate(1 / (1 + redshift), omega_m) ** 2
    virial = 18 * np.pi**2 + 82 * (matter - 1) - 39 * (matter - 1) ** 2
    return {"200c": 200, "500c": 500, "200m": 200 * matter, "vir": virial}[definition]


def redefined(m200c: np.ndarray, c200c: np.ndarray, new_overdensity: float) -> tuple[np.ndarray, np.ndarray]:
    """The same halo's mass and concentration at another overdensity, which is proportional to enclosed(c) / c³."""
    if new_overdensity == 200:
        return m200c, c200c
    sought = np.log(c200c**3 / enclosed(c200c) * 200 / new_overdensity)
    table = np.log(CONCENTRATIONS**3 / enclosed(CONCENTRATIONS))
    concentration = np.exp(np.interp(sought, table, np.log(CONCENTRATIONS)))
    return m200c * enclosed(concentration) / enclosed(c200c), concentration


def reduced_shear(shear: np.ndarray, convergence: np.ndarray) -> np.ndarray:
    """The mean ellipticity: g = γ / (1 − κ), or 1 / g* inside the critical curve. γ may be complex."""
    rest = 1 - convergence
    return shear * rest / (np.maximum(rest**2, abs(shear) ** 2) + 1e-30)
