"""Priors: their defaults, and their form as the samplers' tables of quantiles."""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtri

from ....specs.lensing import Distribution
from ....specs.units import MAX_HALOS, PRIOR_SIGMAS
from ..assumptions import Priors
from ..shear import ANGLE, AXIS_RATIO, CONCENTRATION, CORE, MASS, X, Y
from ..sky import Sky
from .state import COMPETITION_ODDS, COUNT, NFW_ODDS, NOISE, SKY, STATE_SHAPE

LEVELS = np.linspace(0, 1, 513)
COUNT_RANGE = MAX_HALOS + 0.999999  # rounded down, each count from 0 is equally likely

# The competition's masses are 1–10 × 10¹⁴ and 10¹³ Msun, here with h = 0.7. It states no shapes.
DESIGN = Priors(
    {
        "main_m200": Distribution(uniform=[7e13, 7e14]),
        "sub_m200": Distribution(uniform=[7e12, 7e13]),
        "concentration": Distribution(log_uniform=[2, 8]),
        "axis_ratio": Distribution(uniform=[0.5, 1]),
    },
    nfw_share=0.5,
    competition_share=0.5,
)
CLUSTERS = Priors(
    DESIGN.distributions
    | {
        "main_m200": Distribution(log_uniform=[5e13, 5e15]),
        "sub_m200": Distribution(log_uniform=[2e13, 5e14]),
        "concentration": Distribution(log_uniform=[1, 30]),
    },
    nfw_share=1.0,
)
INFERRED_NOISE = Distribution(log_uniform=[0.02, 0.6])
FIXED_NOISE = Distribution(fixed=0.05**0.5)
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
    if is_real:
        defaults = CLUSTERS if is_physical else Priors()
    elif is_physical:
        defaults = DESIGN.updated({"noise": INFERRED_NOISE})
    else:
        defaults = Priors({"noise": FIXED_NOISE})
    nfw_share = defaults.nfw_share if given.nfw_share is None else given.nfw_share
    return Priors(defaults.distributions | given.distributions, nfw_share, defaults.competition_share)


def uniform_quantiles(ends: Sequence[float], levels: np.ndarray = LEVELS) -> np.ndarray:
    least, greatest = ends
    return least + (greatest - least) * levels


def quantiles(prior: Distribution, levels: np.ndarray = LEVELS) -> np.ndarray:
    """The values below which the shares `levels` of the prior lie."""
    if prior.fixed is not None:
        return np.full(levels.shape, float(prior.fixed))
    if prior.uniform:
        return uniform_quantiles(prior.uniform, levels)
    if prior.log_uniform:
        least, greatest = prior.log_uniform
        return least * (greatest / least) ** levels
    if prior.root_uniform:
        return uniform_quantiles(np.sqrt(prior.root_uniform).tolist(), levels) ** 2
    sigmas = ndtri(levels).clip(-PRIOR_SIGMAS, PRIOR_SIGMAS)
    if prior.normal:
        mean, width = prior.normal
        return mean + width * sigmas
    assert prior.log_normal
    median, width = prior.log_normal
    return median * np.exp(width * sigmas)


def _odds(share: float) -> np.ndarray | float:
    """Quantiles of which this `share` is above 0."""
    return share - LEVELS if 0 < share < 1 else share


def quantile_tables(priors: Priors, sky: Sky) -> np.ndarray:
    """The quantiles at LEVELS of each value of a state, (*STATE_SHAPE, len(LEVELS)), with positions in px."""
    tables = np.ones((*STATE_SHAPE, len(LEVELS)))
    for axis, bounds in zip((X, Y), sky.bounds, strict=True):
        tables[:SKY, axis] = uniform_quantiles(bounds)
    tables[SKY, NOISE] = sky.noise
    for name, prior in priors.distributions.items():
        rows, column = PLACES[name]
        is_position = SKY not in rows and column in (X, Y)
        unit = sky.unit if is_position else 1
        tables[rows, column] = quantiles(prior) * unit
    share = priors.nfw_share or 0
    tables[SKY, NFW_ODDS] = _odds(share)
    tables[SKY, COMPETITION_ODDS] = _odds(priors.competition_share)
    tables[SKY, COUNT] = COUNT_RANGE * LEVELS if sky.halos is None else sky.halos
    # What cannot matter is fixed, so that no step is spent on it.
    if share == 1:
        tables[:SKY, AXIS_RATIO] = 1
    if share == 0:
        tables[:SKY, CONCENTRATION] = 1
    if tables[0, AXIS_RATIO, 0] < 1:
        tables[:SKY, ANGLE] = np.pi * LEVELS
    return tables
