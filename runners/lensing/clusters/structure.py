"""The covariance that unrelated matter along the line of sight gives to rings' tangential shear (Hoekstra 2003)."""

from functools import cache

import numpy as np
from scipy.integrate import cumulative_trapezoid
from scipy.interpolate import RegularGridInterpolator
from scipy.special import jv

from ..shear import HUBBLE_LENGTH
from .distances import ARCSEC_IN_RADIAN, efficiency, redshift_at
from .field import Field
from .rings import ring_of

POWER_REDSHIFTS = np.array([0, 0.15, 0.3, 0.5, 0.75, 1, 1.4, 2, 3, 4])
WAVENUMBERS = np.geomspace(1e-4, 1e3, 200)  # h/Mpc
MULTIPOLES = np.geomspace(2, 1e6, 400)
PLANES = 48  # along the line of sight
CELLS_IN_RING = 3
HARMONICS = 9  # in the angle round a ring, from 0
BESSEL_ARGUMENTS = np.linspace(0, 150**0.5, 2000) ** 2  # beyond them, a cell averages a wave to nothing


def convergence_power(power: np.ndarray, distances: np.ndarray, shares: np.ndarray, omega_m: float) -> np.ndarray:
    """C(ℓ) at MULTIPOLES, for `shares` of the sources at comoving `distances`.

    By Limber's equation, C = (3 Ω_m H0² / 2c²)² ∫ dχ (1 + z)² ⟨β(χ)⟩² P(ℓ / χ, z).
    """
    # The planes crowd near us, where most of the power is.
    edges = distances[shares > 0].max() * np.linspace(0, 1, PLANES + 1) ** 2
    planes = (edges[1:] + edges[:-1]) / 2
    redshifts = redshift_at(planes, omega_m)
    tabled = np.minimum(redshifts, POWER_REDSHIFTS[-1])
    table = RegularGridInterpolator(
        (POWER_REDSHIFTS, np.log(WAVENUMBERS)), np.log(power), bounds_error=False, fill_value=-np.inf
    )
    # Earlier than the table, P grows as a².
    kernel = np.diff(edges) * ((1 + tabled) * (efficiency(planes[:, None], distances) @ shares)) ** 2
    spectra = np.exp(table((tabled[:, None], np.log(MULTIPOLES / planes[:, None]))))
    return (1.5 * omega_m / HUBBLE_LENGTH**2) ** 2 * (kernel @ spectra)


@cache
def _bessel_integrals() -> np.ndarray:
    """∫ x (J_{m−2} + J_{m+2}) / 2 dx up to each of BESSEL_ARGUMENTS, for each harmonic m."""
    bessels = jv(np.arange(-2, HARMONICS + 2)[:, None], BESSEL_ARGUMENTS)
    return cumulative_trapezoid(BESSEL_ARGUMENTS * (bessels[:-4] + bessels[4:]) / 2, BESSEL_ARGUMENTS, initial=0)


def structure_covariance(field: Field, edges: np.ndarray, power: np.ndarray) -> np.ndarray:
    """(rings, rings), for rings between `edges` in arcsec that hold all the field's galaxies.

    Cov_ab = ∫ ℓ dℓ / 2π C(ℓ) Σ_m W_am W*_bm, where W_am is ring a's mean of e^{imφ} (J_{m−2} + J_{m+2})(ℓθ) / 2 over
    its galaxies. A whole ring has only m = 0, which is Hoekstra's J_2. A cut or masked one has the others too.
    """
    rings = len(edges) - 1
    cell_edges = np.geomspace(edges[0], edges[-1], CELLS_IN_RING * rings + 1)
    radii = abs(field.places)
    cell = ring_of(radii, cell_edges)
    ring = cell // CELLS_IN_RING
    terms = field.lensing_weights / np.bincount(ring, field.lensing_weights)[ring] + 0j
    directions = field.places / radii
    arguments = np.outer(cell_edges / ARCSEC_IN_RADIAN, MULTIPOLES).astype(float)
    areas = np.diff(arguments**2, axis=0) / 2
    spectrum = convergence_power(power, *field.source_distances(), field.omega_m)
    measure = spectrum * MULTIPOLES**2 * np.log(MULTIPOLES[1] / MULTIPOLES[0]) / (2 * np.pi)
    covariance = np.zeros((rings, rings))
    for harmonic, integral in enumerate(_bessel_integrals()):
        moments = np.bincount(cell, terms.real, len(areas)) + 1j * np.bincount(cell, terms.imag, len(areas))
        waves = np.diff(np.interp(arguments, BESSEL_ARGUMENTS, integral), axis=0) / areas
        windows = (moments[:, None] * waves).reshape(rings, CELLS_IN_RING, -1).sum(axis=1)
        signs = 1 if harmonic == 0 else 2  # m and −m add the same
        covariance += signs * np.real((windows * measure) @ windows.conj().T)
        terms *= directions
    return covariance
