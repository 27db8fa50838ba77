"""Whether a posterior lies against an edge of its prior, which then sets the result as much as the data do."""

from collections.abc import Iterator

import numpy as np

from ....specs.lensing import Distribution

NEAR = 0.25  # standard deviations of the posterior
CROWDED = 0.03  # the share that is so near if an edge cuts a Gaussian 1.7 standard deviations from its peak


def edges_met(name: str, samples: np.ndarray, prior: Distribution) -> Iterator[str]:
    """Such as `concentration (upper)`."""
    if prior.fixed is not None:
        return
    bounds = np.array(prior.bounds)
    if prior.log_uniform or prior.log_normal:
        samples = np.log(samples)
        bounds = np.log(bounds)
    elif prior.root_uniform:
        samples = np.sqrt(samples)
        bounds = np.sqrt(bounds)
    is_met = [np.mean(abs(samples - bound) <= NEAR * samples.std()) > CROWDED for bound in bounds]
    if all(is_met):
        yield f"{name} (both ends)"
    elif any(is_met):
        yield f"{name} ({'lower' if is_met[0] else 'upper'})"
