"""Weighed clusters as tables. Masses are in Msun/h, and surface densities in h Msun/pc², physical."""

import numpy as np
import pandas as pd

from ....store.formats.shear.clusters import Cluster
from ..sky import ARCSEC, celestial
from ..tables import LEVELS
from .posterior import SAMPLES
from .stack import Stack
from .weighing import Masses, Weighed

PC2_IN_MPC2 = 1e12
EVERY = np.arange(SAMPLES)
QUANTITIES = ("m200c", "concentration", "mass", "mass_concentration")

Tables = dict[str, pd.DataFrame]


def mass_columns(masses: Masses, definition: str) -> dict[str, float | str]:
    columns: dict[str, float | str] = {"redshift": masses.redshift, "mass_definition": definition}
    for name in QUANTITIES:
        values = np.percentile(getattr(masses, name), list(LEVELS.values()))
        columns |= {f"{name}_{suffix}".rstrip("_"): value for suffix, value in zip(LEVELS, values, strict=True)}
    fit = masses.fit
    variance = masses.mass.var()
    at_one_centre = variance * (1 - masses.centre_share)
    return columns | {
        "mass_error_shape": np.sqrt(at_one_centre * (1 - fit.structure_share)),
        "mass_error_lss": np.sqrt(at_one_centre * fit.structure_share),
        "mass_error_centre": np.sqrt(variance * masses.centre_share),
        "signal_to_noise": fit.signal_to_noise,
        "chi2": fit.chi2,
        "dof": fit.dof,
        "n_galaxies": masses.n_galaxies,
        "at_prior_edge": ", ".join(masses.at_prior_edge),
    }


def sample_columns(masses: Masses, kept: np.ndarray, centres: np.ndarray | None = None) -> dict[str, np.ndarray]:
    columns = {} if centres is None else {"x": np.real(centres), "y": np.imag(centres)}
    columns |= {name: getattr(masses, name) for name in QUANTITIES}
    return {name: values[kept].astype(np.float32) for name, values in columns.items()}


def centred_tables(cluster: Cluster, weighed: Weighed, definition: str) -> Tables:
    """x and y are in arcsec west and north of the given centre."""
    place = weighed.place
    ra, dec = cluster.ra % 360, cluster.dec
    if place:
        ra, dec = celestial((cluster.ra, cluster.dec), np.array(place.real * ARCSEC), np.array(place.imag * ARCSEC))
    halo = {"sky": cluster.name, "halo": 1, "x": place.real, "y": place.imag, "ra": float(ra), "dec": float(dec)}
    halo |= {f"radius{level}": np.percentile(abs(weighed.centres - place), level) for level in (68, 95)}
    halo |= mass_columns(weighed.masses, definition) | {"length_unit": "arcsec"}
    samples = {"sky": cluster.name, "sample": EVERY, "halo": 1} | sample_columns(weighed.masses, EVERY, weighed.centres)
    return {
        "halos": pd.DataFrame([halo]),
        "samples": pd.DataFrame(samples),
        "profile": profile_table(cluster.name, weighed),
    }


def profile_table(sky: str, weighed: Weighed) -> pd.DataFrame:
    rings = weighed.rings
    model = weighed.masses.fit.model
    critical = weighed.critical_density / PC2_IN_MPC2 / np.where(rings.counts > 0, rings.efficiencies, np.nan)
    total_error = np.sqrt(rings.variances + weighed.structure.diagonal())
    columns = {
        "sky": sky,
        "radius_arcsec": rings.radii,
        "radius_mpc": rings.radii * weighed.mpc_per_arcsec,
        "inner_arcsec": weighed.edges[:-1],
        "outer_arcsec": weighed.edges[1:],
        "n_galaxies": rings.counts,
        "g_tangential": rings.tangential,
        "g_cross": rings.cross,
        "error": np.sqrt(rings.variances),
        "error_total": total_error,
        "g_model": model,
        "sigma_crit": critical,
        "delta_sigma": critical * rings.tangential,
        "delta_sigma_cross": critical * rings.cross,
        "delta_sigma_error": critical * total_error,
        "delta_sigma_model": critical * model,
    }
    return pd.DataFrame(columns).loc[rings.counts > 0].reset_index(drop=True)


def stack_tables(stack: Stack, definition: str) -> Tables:
    shape = stack.shape_covariance / PC2_IN_MPC2**2
    structure = stack.structure_covariance / PC2_IN_MPC2**2
    profile = {
        "radius_mpc": stack.radii,
        "inner_mpc": stack.inner,
        "outer_mpc": stack.outer,
        "n_clusters": stack.n_clusters,
        "n_galaxies": stack.n_galaxies,
        "delta_sigma": stack.excess / PC2_IN_MPC2,
        "delta_sigma_cross": stack.cross / PC2_IN_MPC2,
        "delta_sigma_error": np.sqrt((shape + structure).diagonal()),
        "delta_sigma_model": stack.masses.fit.model / PC2_IN_MPC2,
    }
    i, j = np.indices(shape.shape)
    covariance = {"i": i, "j": j, "covariance": shape + structure, "shape": shape, "lss": structure}
    return {
        "stack": pd.DataFrame(profile),
        "stack_covariance": pd.DataFrame({name: values.ravel() for name, values in covariance.items()}),
        "stack_fit": pd.DataFrame([mass_columns(stack.masses, definition)]),
        "stack_samples": pd.DataFrame({"sample": EVERY} | sample_columns(stack.masses, EVERY)),
    }
