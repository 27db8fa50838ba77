"""The halo mass function that theory expects."""

import numpy as np
from colossus.lss.mass_function import modelWatson13
from scipy.integrate import cumulative_trapezoid

from ...specs.units import CRITICAL_DENSITY

WATSON_FITTED_SIGMA = (np.exp(-1.31), np.exp(0.55))


def sigma(k: np.ndarray, power: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """The rms linear contrast in top hats of `radii` Mpc/h: σ² = ∫ k³ P W²(kR) d ln k / 2π²."""
    x = np.outer(radii, k)
    window = np.where(x < 1e-3, 1, 3 * (np.sin(x) - x * np.cos(x)) / x**3)
    return np.sqrt(np.trapezoid(k**3 * power * window**2, np.log(k)) / (2 * np.pi**2))


def watson_density(
    k: np.ndarray, power: np.ndarray, omega_m: float, edges: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """FoF halos (b = 0.2) per (Mpc/h)³ between `edges` of log10 M, by Watson et al. 2013's universal fit.

    dn = f(σ) (ρ̄ / M) d ln σ⁻¹, with `power` at the halos' redshift. Also gives whether each bin's σ is outside
    the range that was fitted.
    """
    mean_density = omega_m * CRITICAL_DENSITY
    log_mass = np.linspace(edges[0], edges[-1], 1000)
    rms = sigma(k, power, np.cbrt(3 * 10**log_mass / (4 * np.pi * mean_density)))
    below = cumulative_trapezoid(modelWatson13(rms, 0, "fof") * mean_density / 10**log_mass, -np.log(rms), initial=0)
    at_centres = np.interp((edges[1:] + edges[:-1]) / 2, log_mass, rms)
    extrapolated = (at_centres < WATSON_FITTED_SIGMA[0]) | (at_centres > WATSON_FITTED_SIGMA[1])
    return np.diff(np.interp(edges, log_mass, below)), extrapolated
