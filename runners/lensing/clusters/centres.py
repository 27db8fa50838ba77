"""Trial centres under a Gaussian prior, by adaptive importance sampling."""

from collections.abc import Callable

import numpy as np
from scipy.special import logsumexp, softmax

from ....specs.units import PRIOR_SIGMAS

IN_ROUND = 64
ROUNDS = 3
GOLDEN_ANGLE = np.pi * (3 - 5**0.5)


def gaussian_spiral(count: int) -> np.ndarray:
    """Points x + iy that fill a Gaussian of unit width evenly."""
    steps = np.arange(count)
    return np.sqrt(-2 * np.log1p(-(steps + 0.5) / count)) * np.exp(1j * GOLDEN_ANGLE * steps)


def _log_gaussian(points: np.ndarray, middle: complex, width: float) -> np.ndarray:
    return -(abs(points - middle) ** 2) / (2 * width**2) - 2 * np.log(width)


def trial_centres(sigma: float, log_evidence: Callable[[np.ndarray], np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Centres in arcsec, and the log of the prior weight of each. `log_evidence` is asked about each centre once.

    The first round fills the prior, and each later one the posterior so far. A centre is weighted against all the
    rounds together, so that no single round needs to cover the posterior.
    """
    middle = 0j
    width = sigma
    proposals = []
    centres = np.empty(0, complex)
    evidence = np.empty(0)
    weights = np.empty(0)
    for turn in range(ROUNDS):
        proposals.append((middle, width))
        new = middle + width * gaussian_spiral(IN_ROUND) * np.exp(1j * turn)
        new = new[np.maximum(abs(new.real), abs(new.imag)) <= PRIOR_SIGMAS * sigma]
        centres = np.append(centres, new)
        evidence = np.append(evidence, log_evidence(new))
        density = logsumexp([_log_gaussian(centres, *proposal) for proposal in proposals], axis=0)
        weights = _log_gaussian(centres, 0, sigma) - density
        chances = softmax(weights + evidence)
        middle = complex(chances @ centres)
        spread = np.sqrt(chances @ abs(centres - middle) ** 2 / 2)
        width = max(1.3 * spread, width / 4)
    return centres, weights
