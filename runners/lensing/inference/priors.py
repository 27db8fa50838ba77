"""Priors: their defaults, and their form as the samplers' tables of quantiles."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.special import ndtri

from ..shear import ANGLE, AXIS_RATIO, CONCENTRATION, CORE, MASS, X, Y
from ..sky import Sky
from .sampler import COUNT, NFW_ODDS, NOISE, SKY

Priors = dict[str, Any]  # as in the spec
LEVELS = np.linspace(0, 1, 513)

# The competition's masses are 1–10 × 10¹⁴ and 10¹³ Msun, here with h = 0.7. It states no shapes.
DESIGN = {
    "main_m200": {"uniform": [7e13, 7e14]},
    "sub_m200": {"uniform": [7e12, 7e13]},
    "concentration": {"log_uniform": [2, 8]},
    "axis_ratio": {"uniform": [0.5, 1]},
    "nfw_share": 0.5,
}
CLUSTERS = DESIGN | {
    "main_m200": {"log_uniform": [5e13, 5e15]},
    "sub_m200": {"log_uniform": [2e13, 5e14]},
    "concentration": {"log_uniform": [1, 30]},
    "nfw_share": 1.0,
}
# The rows and the column that each prior fills.
PLACES = {
    "main_x": ([0], X),
    "main_y": ([0], Y),
    "sub_x": ([1, 2], X),
    "sub_y": ([1, 2], Y),
    "main_mass": ([0], MASS),
    "sub_mass": ([1, 2], MASS),
    "main_core": ([0], CORE),
    "sub_core": ([1, 2], CORE),
    "main_m200": ([0], MASS),
    "sub_m200": ([1, 2], MASS),
    "concentration": ([0, 1, 2], CONCENTRATION),
    "axis_ratio": ([0, 1, 2], AXIS_RATIO),
    "noise": ([SKY], NOISE),
}


def with_defaults(given: Priors, is_physical: bool, is_real: bool) -> Priors:
    """`given` holds the priors that the method uses. Positions, and a catalogue's noise, follow from each sky."""
    defaults = (CLUSTERS if is_real else DESIGN) if is_physical else {}
    noise = {} if is_real else {"noise": {"log_uniform": [0.02, 0.6]} if is_physical else {"fixed": 0.05**0.5}}
    return defaults | noise | {name: prior for name, prior in given.items() if prior is not None}


def quantiles(prior: Mapping[str, Any], levels: np.ndarray = LEVELS) -> np.ndarray:
    ((form, numbers),) = prior.items()
    if form == "fixed":
        return np.full(levels.shape, float(numbers))
    (first, second), sigmas = numbers, ndtri(levels).clip(-4, 4)
    if form.endswith("uniform"):
        return first + (second - first) * levels if form == "uniform" else first * (second / first) ** levels
    return first + second * sigmas if form == "normal" else first * np.exp(second * sigmas)


def quantile_tables(priors: Priors, sky: Sky) -> np.ndarray:
    tables = np.ones((4, 7, len(LEVELS)))
    for axis, bounds in zip((X, Y), sky.bounds, strict=True):
        tables[:SKY, axis] = quantiles({"uniform": bounds})
    tables[SKY, NOISE] = sky.noise
    for name, (rows, column) in PLACES.items():
        if name in priors:
            tables[rows, column] = quantiles(priors[name]) * (sky.unit if name.endswith(("_x", "_y")) else 1)
    share = priors.get("nfw_share", 0)
    tables[SKY, NFW_ODDS] = share - LEVELS if 0 < share < 1 else share
    tables[SKY, COUNT] = 3.999999 * LEVELS if sky.halos is None else sky.halos
    # What cannot matter is fixed, so that no step is spent on it.
    if share == 1:
        tables[:SKY, AXIS_RATIO] = 1
    if share == 0:
        tables[:SKY, CONCENTRATION] = 1
    if tables[0, AXIS_RATIO, 0] < 1:
        tables[:SKY, ANGLE] = np.pi * LEVELS
    return tables
