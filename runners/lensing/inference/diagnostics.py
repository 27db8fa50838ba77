"""Whether chains have mixed (Gelman et al., Bayesian Data Analysis, third edition, section 11.4)."""

from typing import NamedTuple

import numpy as np
import scipy.fft


class Mixing(NamedTuple):
    r_hat: float
    effective_samples: float


UNKNOWN_MIXING = Mixing(np.nan, np.nan)


def mixing(chains: np.ndarray) -> Mixing:
    """The largest split R-hat and the least effective sample size of `chains` (chain, draw, quantity).

    With W the variance within half-chains of n draws, and B that of their means, R-hat² = ((n − 1) W / n + B) / W.
    The effective sample size is the number of draws over 1 + 2 Σ ρ, for the autocorrelations ρ.
    Both are NaN where no quantity varies, or where one is not a number.
    """
    half = chains.shape[1] // 2
    chains = np.concatenate([chains[:, :half], chains[:, -half:]])[..., np.ptp(chains, axis=(0, 1)) != 0]
    if not chains.size:
        return UNKNOWN_MIXING
    within = np.maximum(chains.var(axis=1, ddof=1).mean(axis=0), 1e-30)
    total = within * (half - 1) / half + chains.mean(axis=1).var(axis=0, ddof=1)
    power = abs(scipy.fft.rfft(chains - chains.mean(axis=1, keepdims=True), 2 * half, axis=1)) ** 2
    correlation = 1 - (within - scipy.fft.irfft(power, axis=1)[:, :half].mean(axis=0) / half) / total
    # Geyer's rule: sum pairs of lags while they stay positive.
    pairs = correlation[: half // 2 * 2].reshape(half // 2, 2, -1).sum(axis=1)
    time = 2 * np.sum(pairs * np.logical_and.accumulate(pairs > 0), axis=0) - 1
    r_hat = np.sqrt(total / within).max()
    effective_samples = len(chains) * half / max(time.max(), 1)
    return Mixing(float(r_hat), float(effective_samples))
