"""The advice of an inconclusive verdict, followed on synthetic experiments."""

import numpy as np
import pytest

from dmreg.runners.analysis.answer import Limit
from dmreg.runners.analysis.intervals import Luck, estimate, half_width
from dmreg.runners.analysis.verdicts import advise

SEEDS, UNITS, MARGIN = 3, 32, 0.02
# The scatter of a difference that comes from the seed, from the unit, and from one seed on one unit.
NOISES = {"seeds": (0.05, 0.02, 0.02), "units": (0.002, 0.3, 0.02), "both": (0.03, 0.15, 0.1), "mixed": (0, 0.02, 0.5)}


def experiment(rng, noise, seeds=SEEDS, units=UNITS, together=1):
    of_seed, of_unit, of_both = noise
    values = rng.normal(0, of_seed, (seeds, 1)) + rng.normal(0, of_unit, units) + rng.normal(0, of_both, (seeds, units))
    rows = [{"unit": np.arange(units), "x": one + 0.03} for one in values]
    return estimate(lambda rows: rows["x"].mean(), rows, together=together)


def width_of_a_new_experiment(rng, noise, seeds, units, together):
    """As `experiment`, which is too slow for thousands of seeds: each variance of a Gaussian table is a scaled χ²."""
    of_seed, of_unit, of_both = np.square(noise)

    def luck(variance, count):
        return Luck(variance / count * rng.chisquare(count - 1) / (count - 1), count)

    return half_width(luck(of_seed + of_both / units, seeds), luck(of_unit + of_both / seeds, units), together)


@pytest.mark.long
@pytest.mark.parametrize("noise", NOISES)
def test_the_quick_experiment_has_the_real_ones_width(noise):
    rng = np.random.default_rng(0)
    real = [experiment(rng, NOISES[noise], 10, 64) for _ in range(20)]
    quick = [width_of_a_new_experiment(rng, NOISES[noise], 10, 64, 1) for _ in range(500)]
    assert np.mean([one.high - one.value for one in real]) == pytest.approx(np.mean(quick), rel=0.15)


def inconclusive_advice(rng, noise, together, count):
    found = []
    while len(found) < count:
        difference = experiment(rng, noise, together=together)
        if difference.low < 0 < difference.high:
            found.append(advise(difference, MARGIN, together))
    return found


@pytest.mark.long
@pytest.mark.parametrize("together", [1, 6])
@pytest.mark.parametrize("noise", NOISES)
def test_following_it_gives_the_promised_width(noise, together):
    rng = np.random.default_rng(0)
    ratios = []
    for advice in inconclusive_advice(rng, NOISES[noise], together, 60):
        units = round(UNITS * advice.test_data_factor)
        followed = width_of_a_new_experiment(rng, NOISES[noise], advice.repeats, units, together)
        ratios.append(followed / advice.half_width)
    error = np.median(abs(np.array(ratios) - 1))
    print(f"{noise}, {together}: median width over promise {np.median(ratios):.2f}, median error {error:.0%}")
    assert np.median(ratios) == pytest.approx(1, abs=0.25)


@pytest.mark.parametrize(("noise", "limit"), [("seeds", Limit.SEEDS), ("units", Limit.TEST_DATA)])
def test_it_names_the_true_limit(noise, limit):
    found = inconclusive_advice(np.random.default_rng(0), NOISES[noise], 1, 10)
    assert [advice.limited_by for advice in found] == [limit] * 10
    if limit is Limit.SEEDS:
        assert all(advice.repeats > SEEDS for advice in found)
    else:
        assert all(advice.test_data_factor > 1 for advice in found)


def test_the_width_that_would_be_left_is_never_above_the_present_one():
    rng = np.random.default_rng(0)
    for noise in NOISES.values():
        difference = experiment(rng, noise)
        advice = advise(difference, MARGIN, 1)
        left = max(advice.least_with_repeats_alone, advice.least_with_test_data_alone)
        assert left <= difference.high - difference.value


def test_without_an_interval_there_is_none():
    assert advise(experiment(np.random.default_rng(0), NOISES["both"], seeds=1), MARGIN, 1) is None
