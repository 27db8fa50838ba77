"""The halo mass function that theory expects."""

import numpy as np
import pandas as pd
from colossus.cosmology import cosmology
from colossus.lss import mass_function
from scipy.integrate import cumulative_trapezoid

from ....specs.units import CRITICAL_DENSITY
from ....store.process_state import using_attribute
from .amplitude import sigma
from .excursion import ellipsoidal_barrier, lagrangian_radius
from .overdensity import over_mean

# The range of σ in which each was fitted.
WATSON_SIGMA = (np.exp(-1.31), np.exp(0.55))
TINKER_SIGMA = (10**-0.4, 10**0.6)
TINKER_OVERDENSITY = (200, 3200)


def halo_densities(
    k: np.ndarray, power: np.ndarray, omega_m: float, redshift: float, edges: np.ndarray, definition: str = "fof"
) -> pd.DataFrame:
    """Halos per (Mpc/h)³ between `edges` of log10 M: dn = f(σ) (ρ̄ / M) d ln σ⁻¹, with `power` at `redshift`.

    `theory` is Watson et al. 2013 for fof (b = 0.2), and Tinker et al. 2008 for vir, 200m, 200c and 500c.
    `extrapolated` says where that is outside its fitted range. `tinker` is for 200m.
    """
    # colossus takes only the densities from this; σ comes from `power`.
    only_matter = {"Om0": omega_m, "Ob0": 0.0, "relspecies": False, "persistence": ""}
    universe = cosmology.Cosmology(name="dmreg", flat=True, H0=70, sigma8=0.8, ns=1, **only_matter)
    log_mass = np.linspace(edges[0], edges[-1], 1000)
    rms = sigma(k, power, lagrangian_radius(log_mass, omega_m))
    overdensity = 200 if definition == "fof" else over_mean(definition, omega_m, redshift)
    nearest = f"{np.clip(round(overdensity), *TINKER_OVERDENSITY)}m"
    with using_attribute(cosmology, "current_cosmo", universe):
        fits = {
            "theory": mass_function.modelWatson13(rms, 0, "fof")
            if definition == "fof"
            else mass_function.modelTinker08(rms, redshift, nearest),
            "tinker": mass_function.modelTinker08(rms, redshift, "200m"),
            "sheth_tormen": mass_function.modelSheth99(rms, redshift),
            "press_schechter": mass_function.modelPress74(rms, redshift),
        }
    per_mass = omega_m * CRITICAL_DENSITY / 10**log_mass
    below = {name: cumulative_trapezoid(fit * per_mass, -np.log(rms), initial=0) for name, fit in fits.items()}
    at_centres = np.interp((edges[1:] + edges[:-1]) / 2, log_mass, rms)
    is_beyond = not TINKER_OVERDENSITY[0] <= overdensity <= TINKER_OVERDENSITY[1]
    least, most = WATSON_SIGMA if definition == "fof" else TINKER_SIGMA
    return pd.DataFrame(
        {name: np.diff(np.interp(edges, log_mass, counts)) for name, counts in below.items()}
        | {"extrapolated": (at_centres < least) | (at_centres > most) | is_beyond}
    )


def variance_table(k: np.ndarray, power: np.ndarray, omega_m: float) -> pd.DataFrame:
    """σ(M), and the ellipsoidal barrier over the spherical one."""
    log_mass = np.linspace(8, 16, 81)
    rms = sigma(k, power, lagrangian_radius(log_mass, omega_m))
    return pd.DataFrame({"log_mass": log_mass, "sigma": rms, "barrier_ratio": ellipsoidal_barrier(rms)})
