"""R-hat and the effective sample size, against ArviZ's split R-hat and its effective sample size of the mean."""

import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy.signal import lfilter

from dmreg.runners.lensing.inference.diagnostics import mixing


def autoregressive(correlation, seed, chains=4, draws=500):
    return lfilter([1], [1, -correlation], np.random.default_rng(seed).normal(size=(chains, draws)), axis=1)


def ours(chains):
    return mixing(chains[..., None])


def arviz_r_hat(chains):
    return float(array_stats.rhat(chains, method="split"))


def arviz_effective_samples(chains):
    return float(array_stats.ess(chains, method="mean"))


@pytest.mark.parametrize("shape", [(4, 500), (2, 1000), (6, 333), (64, 31)])
@pytest.mark.parametrize("offset", [0, 3])
def test_r_hat_is_arvizs(shape, offset):
    chains = autoregressive(0.8, 0, *shape)
    chains[0] += offset
    assert ours(chains).r_hat == pytest.approx(arviz_r_hat(chains), rel=1e-12)


def ratios_to_arviz(correlation):
    trials = [autoregressive(correlation, seed) for seed in range(50)]
    return np.array([ours(chains).effective_samples / arviz_effective_samples(chains) for chains in trials])


@pytest.mark.parametrize("correlation", [0, 0.5, 0.9])
def test_the_effective_sample_size_of_mixed_chains_is_typically_arvizs_and_never_far_above_it(correlation):
    ratios = ratios_to_arviz(correlation)
    assert np.median(ratios) == pytest.approx(1, abs=0.03)
    assert ratios.max() < 1.05


def test_chains_that_have_not_mixed_get_fewer_effective_samples_than_in_arviz():
    """ArviZ also forces the sums of pairs of lags to fall (Geyer's monotone rule), and so sums less correlation."""
    ratios = ratios_to_arviz(0.99)
    assert 0.85 < np.median(ratios) < 1
    assert ratios.max() < 1.01


def test_anticorrelated_draws_count_as_no_more_than_their_number():
    chains = autoregressive(-0.5, 0)
    assert ours(chains).effective_samples == chains.size < arviz_effective_samples(chains)


def test_the_worst_quantity_counts():
    quick = autoregressive(0, 0)
    stuck = autoregressive(0.5, 1) + np.arange(4)[:, None]
    found = mixing(np.stack([quick, stuck], axis=-1))
    assert found.r_hat == pytest.approx(arviz_r_hat(stuck), rel=1e-12)
    assert found.effective_samples == pytest.approx(ours(stuck).effective_samples)
    assert found.effective_samples <= arviz_effective_samples(stuck) < 10
