"""The shear of one halo, and the likelihood of galaxies' shapes. These are the samplers' inner loops."""

import math
from typing import Any

import numba
import numpy as np
from numba.extending import register_jitable
from scipy.integrate import quad

from ...specs.units import CRITICAL_DENSITY
from ..numerics.background import expansion_rate
from .assumptions import Geometry
from .clusters.nfw import projected
from .sky import RADIAN

# A halo's values. Lengths are in px, and ANGLE in radians. MASS is M200c in Msun/h, or a cored halo's strength in px.
HALO_VALUES = 7
X, Y, MASS, CORE, CONCENTRATION, AXIS_RATIO, ANGLE = range(HALO_VALUES)
CORED, NFW, ISOTHERMAL = range(3)  # profiles
# Likelihoods: Gaussian about the summed shear; Gaussian about the reduced shear; Gaussian intrinsic ellipticities.
LINEAR, REDUCED, LENSED = range(3)

HUBBLE_LENGTH = 2997.92458  # Mpc/h
TABLE_STEPS = 4096
BLOCK = 64  # galaxies summed in float32, before the sum goes into float64

compiled = numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")


def lens_scales(geometry: Geometry) -> np.ndarray:
    """R200c in px of a halo of 1 Msun/h, and the critical surface density in Msun/h for each px².

    M200c = (4π/3) 200 ρ_crit(z_l) R200c³ and Σ_crit = c² D_s / (4πG D_l D_ls), with angular diameter distances D.
    """
    lens_redshift = geometry.lens_redshift
    omega_m = geometry.omega_m

    def comoving(redshift: float) -> float:
        return HUBBLE_LENGTH * quad(lambda z: 1 / expansion_rate(1 / (1 + z), omega_m), 0, redshift)[0]

    lens = comoving(lens_redshift)
    source = comoving(geometry.source_redshift)
    distance = lens / (1 + lens_redshift)
    # c² / 4πG = (2/3) ρ_crit (c / H0)².
    critical = 2 / 3 * CRITICAL_DENSITY * HUBBLE_LENGTH**2 * source / (distance * (source - lens))
    density = 200 * CRITICAL_DENSITY * expansion_rate(1 / (1 + lens_redshift), omega_m) ** 2
    px = distance / RADIAN
    return np.array([(3 / (4 * np.pi * density)) ** (1 / 3) / px, critical * px**2])


def _nfw_table() -> np.ndarray:
    """κ and γ_t over 2 ρ_s r_s / Σ_crit (Wright and Brainerd 2000), at even steps of √x / (1 + √x)."""
    t = np.linspace(0, 1, TABLE_STEPS + 2)[:-1] * (TABLE_STEPS + 1) / TABLE_STEPS
    x = (np.clip(t, 0.01, 1 - 1e-5) / (1 - np.clip(t, 0.01, 1 - 1e-5))) ** 2
    table = np.stack(projected(x), axis=1)
    return np.hstack([table, np.diff(table, axis=0, append=0)]).astype(np.float32)


NFW_TABLE = _nfw_table()


@register_jitable(inline="always")
def isothermal_strength(halo: np.ndarray, scales: np.ndarray) -> float:
    """κ times the distance, in px: half the Einstein radius."""
    return halo[MASS] ** (2 / 3) / (4 * scales[0] * scales[1])


@compiled
def halo_shear(galaxies: np.ndarray, halo: np.ndarray, profile: int, scales: np.ndarray, out: np.ndarray) -> None:
    """Fills `out` (3, N) with γ1, γ2 and κ. For a cored halo, the last marks the galaxies inside the core.

    Cored: γ_t = mass / max(d, core), with d the elliptical distance. Isothermal: γ_t = κ ∝ 1 / d.
    """
    f4 = np.float32
    x, y = f4(halo[X]), f4(halo[Y])
    one = f4(1)
    if profile == NFW:
        radius = scales[0] * halo[MASS] ** (1 / 3)
        c = halo[CONCENTRATION]
        strength = f4(halo[MASS] / (2 * math.pi * (radius / c) ** 2 * (math.log1p(c) - c / (1 + c)) * scales[1]))
        per_scale = f4(c / radius)
        # Three loops, so that the first and the last run on vectors.
        for i in range(galaxies.shape[1]):
            root = np.sqrt(np.sqrt((galaxies[0, i] - x) ** 2 + (galaxies[1, i] - y) ** 2) * per_scale)
            out[0, i] = f4(TABLE_STEPS) * root / (one + root)
        for i in range(galaxies.shape[1]):
            step = np.uint32(out[0, i])
            part = out[0, i] - f4(step)
            out[2, i] = NFW_TABLE[step, 0] + part * NFW_TABLE[step, 2]
            out[1, i] = NFW_TABLE[step, 1] + part * NFW_TABLE[step, 3]
        for i in range(galaxies.shape[1]):
            dx, dy = galaxies[0, i] - x, galaxies[1, i] - y
            tangential = strength * out[1, i] / (dx * dx + dy * dy + f4(1e-6))
            out[0, i], out[1, i] = tangential * (dy * dy - dx * dx), -f4(2) * tangential * dx * dy
            out[2, i] *= strength
        return
    is_cored = profile == CORED
    if is_cored:
        strength = f4(halo[MASS])
        core = f4(halo[CORE])
    else:
        strength = f4(isothermal_strength(halo, scales))
        core = one
    cos, sin = f4(math.cos(halo[ANGLE])), f4(math.sin(halo[ANGLE]))
    ratio = f4(halo[AXIS_RATIO])
    inverse_ratio = one / ratio
    for i in range(galaxies.shape[1]):
        dx, dy = galaxies[0, i] - x, galaxies[1, i] - y
        distance = np.sqrt(ratio * (cos * dx + sin * dy) ** 2 + inverse_ratio * (cos * dy - sin * dx) ** 2)
        squared = dx * dx + dy * dy + f4(1e-6)
        tangential = strength / (max(distance, core) * squared)
        out[0, i], out[1, i] = tangential * (dy * dy - dx * dx), -f4(2) * tangential * dx * dy
        in_core = one if distance < core else f4(0)
        out[2, i] = in_core if is_cored else tangential * squared


@register_jitable(inline="always")
def reduced(gamma1: Any, gamma2: Any, kappa: Any) -> tuple[Any, Any]:
    """g = γ / (1 − κ), or 1 / g* inside the critical curve: the mean ellipticity of lensed galaxies."""
    lens = np.float32(1) - kappa
    factor = lens / (np.maximum(lens * lens, gamma1 * gamma1 + gamma2 * gamma2) + np.float32(1e-20))
    return gamma1 * factor, gamma2 * factor


@compiled
def log_likelihood(
    galaxies: np.ndarray,
    efficiency: np.ndarray,
    a: np.ndarray,
    b: np.ndarray,
    c: np.ndarray,
    form: int,
    noise: float,
    core_variance: float,
) -> float:
    """Of the shapes, to a constant, given three halos' shears `a`, `b` and `c`, each (3, N) as `halo_shear` fills it.

    ln L = −Σ w |e − g|² / 2σ² − 2N ln σ, with σ the `noise` of one component. `form` says what g is.
    The form REDUCED, that of real catalogues, scales each galaxy's γ and κ by its `efficiency`.
    """
    f4 = np.float32
    zero, one = f4(0), f4(1)
    core_weight = f4(1 / core_variance)
    count = galaxies.shape[1]
    squares = 0.0
    normalisation = 0.0
    for start in range(0, count, BLOCK):
        block = zero
        in_cores = zero
        jacobian = 1.0
        rows = range(np.uint64(start), np.uint64(min(start + BLOCK, count)))
        if form == LINEAR:
            for i in rows:
                d1, d2 = galaxies[2, i] - (a[0, i] + b[0, i] + c[0, i]), galaxies[3, i] - (a[1, i] + b[1, i] + c[1, i])
                inside = min(a[2, i] + b[2, i] + c[2, i], one)
                block += (d1 * d1 + d2 * d2) * galaxies[4, i] * (one + inside * (core_weight - one))
                in_cores += inside
        elif form == REDUCED:
            for i in rows:
                gamma1 = efficiency[i] * (a[0, i] + b[0, i] + c[0, i])
                gamma2 = efficiency[i] * (a[1, i] + b[1, i] + c[1, i])
                g1, g2 = reduced(gamma1, gamma2, efficiency[i] * (a[2, i] + b[2, i] + c[2, i]))
                block += ((galaxies[2, i] - g1) ** 2 + (galaxies[3, i] - g2) ** 2) * galaxies[4, i]
        else:
            # e_s = (e − g) / (1 − g* e), whose Jacobian is ((1 − |g|²) / |1 − g* e|²)².
            for i in rows:
                g1, g2 = reduced(a[0, i] + b[0, i] + c[0, i], a[1, i] + b[1, i] + c[1, i], a[2, i] + b[2, i] + c[2, i])
                e1, e2 = galaxies[2, i], galaxies[3, i]
                inverse = one / ((one - g1 * e1 - g2 * e2) ** 2 + (g1 * e2 - g2 * e1) ** 2 + f4(1e-8))
                block += ((e1 - g1) ** 2 + (e2 - g2) ** 2) * inverse
                jacobian *= max((one - g1 * g1 - g2 * g2) * inverse, f4(1e-4))
            normalisation += 2 * math.log(jacobian)
        squares += block
        normalisation -= in_cores * math.log(core_variance)
    return normalisation - squares / (2 * noise**2) - 2 * count * math.log(noise)
