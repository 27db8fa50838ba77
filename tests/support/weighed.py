"""Made-up results of weighing clusters, in the tables that a run leaves."""

import numpy as np
import pandas as pd

from dmreg.runners.pipeline.evaluation import Evaluation

LEVELS = {"_low": 16, "": 50, "_high": 84, "_low95": 2.5, "_high95": 97.5}
NO_ROWS = {"unit": np.empty(0, int)}
RINGS = 10


def samples_of(rng, mass):
    spread = rng.uniform(0.1, 0.4)
    logs = rng.multivariate_normal([0, 0], spread**2 * np.array([[1, -1.1], [-1.1, 2]]), 500)
    masses, concentrations = (np.exp(logs) * [mass, 5]).T
    columns = {"mass": masses, "mass_concentration": concentrations}
    return pd.DataFrame(columns | {"m200c": 0.8 * masses, "concentration": 0.8 * concentrations})


def fit_of(samples, definition):
    bounds = {name + end: np.percentile(samples[name], level) for name in samples for end, level in LEVELS.items()}
    error = samples["mass"].std()
    errors = {"mass_error_shape": 0.8 * error, "mass_error_lss": 0.6 * error, "mass_error_centre": 0.0}
    return bounds | errors | {"mass_definition": definition, "chi2": 8.14, "dof": RINGS - 2, "at_prior_edge": ""}


def profile_of(rng, mass):
    radius = np.geomspace(45, 900, RINGS)
    model = 0.2 * (mass / 1e15) ** 0.6 / (1 + radius / 100)
    error = 1.5 / radius
    columns = {"radius_arcsec": radius, "radius_mpc": radius / 340, "g_model": model, "error": error}
    measured = {"g_tangential": rng.normal(model, error), "g_cross": rng.normal(0, error)}
    return pd.DataFrame(columns | measured | {"error_total": np.hypot(error, 0.003)})


def stack_of(rng, definition):
    radius = np.geomspace(0.15, 2.5, RINGS)
    model = 400 / (1 + radius / 0.3)
    shape = np.diag((4 / radius) ** 2)
    i, j = np.indices(shape.shape)
    lss = 9 * 0.6 ** abs(i - j)
    error = np.sqrt(np.diag(shape + lss))
    stack = {"radius_mpc": radius, "delta_sigma": rng.normal(model, error), "delta_sigma_cross": rng.normal(0, error)}
    covariance = {"i": i, "j": j, "covariance": shape + lss, "shape": shape, "lss": lss}
    samples = samples_of(rng, 6e14)
    return {
        "stack": pd.DataFrame(stack | {"delta_sigma_error": error, "delta_sigma_model": model}),
        "stack_covariance": pd.DataFrame({name: values.ravel() for name, values in covariance.items()}),
        "stack_fit": pd.DataFrame([fit_of(samples, definition)]),
        "stack_samples": samples,
    }


def weighed(names, seed=0, definition="vir"):
    """A sample, unless there is one name."""
    rng = np.random.default_rng(seed)
    halos, samples, profiles = [], [], []
    for name in names:
        mass = rng.uniform(2e14, 12e14)
        drawn = samples_of(rng, mass)
        place = {"sky": name, "halo": 1, "ra": 198.77, "dec": -51.8, "redshift": 0.277}
        halos.append(place | fit_of(drawn, definition) | {"n_galaxies": 9000, "signal_to_noise": mass / 7e13})
        samples.append(drawn.assign(sky=name, halo=1))
        profiles.append(profile_of(rng, mass).assign(sky=name))
    tables = {"halos": pd.DataFrame(halos), "samples": pd.concat(samples), "profile": pd.concat(profiles)}
    if len(names) > 1:
        tables |= stack_of(rng, definition)
    return Evaluation(NO_ROWS, NO_ROWS, tables, findings=[f"There are {len(names)} clusters."])
