import numpy as np
import pytest
from scipy import stats

from dmreg.runners.halo_mass.score import score, summed_rows
from dmreg.runners.pipeline.compare import Judge
from dmreg.runners.pipeline.evaluation import WHOLE, Evaluation
from dmreg.runners.pipeline.intervals import Estimate, estimate

JUDGE = Judge(score, "mse", "minimize", margin=0.1)
TRIALS, SEEDS, UNITS, HALOS = 500, 3, 32, 400


def synthetic_arms(rng, halo_noise, seed_noise):
    """Two arms whose expected MSEs differ by exactly (1.1² − 1) × halo_noise².

    A halo's particles share its error, halos have from 20 to 2,000 particles, and each fit has its own offset.
    """
    members = np.round(20 * 100 ** rng.random(HALOS) ** 3)
    unit, true = rng.integers(UNITS, size=HALOS), np.log10(members)
    shared = rng.normal(size=HALOS)
    arms = []
    for scale in (1.1, 1.0):
        error = scale * halo_noise * (0.8 * shared + 0.6 * rng.normal(size=HALOS))
        fits = []
        for _ in range(SEEDS):
            squared = error**2 + 1 + seed_noise * rng.normal()
            sums = {"count": 1, "true": true, "true_squared": true**2, "squared_error": squared}
            fits.append(
                {"unit": np.arange(UNITS)} | {k: np.bincount(unit, members * v, UNITS) for k, v in sums.items()}
            )
        arms.append(fits)
    return arms


@pytest.mark.parametrize(("halo_noise", "seed_noise"), [(0.5, 0.001), (0.05, 0.1)], ids=["halos", "seeds"])
def test_the_interval_covers_the_truth(halo_noise, seed_noise):
    rng, truth = np.random.default_rng(1), 0.21 * halo_noise**2
    intervals = [estimate(JUDGE.difference, *synthetic_arms(rng, halo_noise, seed_noise)) for _ in range(TRIALS)]
    coverage = np.mean([interval.low <= truth <= interval.high for interval in intervals])
    print(f"coverage {coverage:.3f}")
    assert 0.90 <= coverage <= 0.985


def test_for_a_mean_the_interval_is_students():
    values = np.random.default_rng(0).normal(size=12)
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    over_units = estimate(lambda rows: rows["x"].mean(), [{"unit": np.arange(12), "x": values}], seeds_vary=False)
    over_seeds = estimate(lambda rows: rows["x"].mean(), [{"unit": np.arange(2), "x": np.full(2, x)} for x in values])
    assert (over_seeds.low, over_seeds.high) == pytest.approx(expected)
    assert over_units.high - over_units.low == pytest.approx(expected.high - expected.low, rel=0.1)


def test_over_a_whole_grid_only_seeds_widen_the_interval():
    values = np.random.default_rng(0).normal(size=5)
    found = estimate(lambda rows: rows["x"].max(), [{"unit": np.array([WHOLE]), "x": np.array([x])} for x in values])
    assert (found.low, found.high) == pytest.approx(stats.ttest_1samp(values, 0).confidence_interval())


@pytest.mark.parametrize(
    ("low", "high", "minimising", "maximising"),
    [
        (-0.09, -0.01, "equivalent", "equivalent"),
        (-0.3, -0.01, "better", "worse"),
        (0.2, 0.3, "worse", "better"),
        (-0.3, 0.05, "inconclusive", "inconclusive"),
        (np.nan, np.nan, "inconclusive", "inconclusive"),
    ],
)
def test_the_first_verdict_that_holds(low, high, minimising, maximising):
    difference = Estimate((low + high) / 2, low, high)
    assert JUDGE.verdict(difference, either_has_skill=True) == minimising
    assert Judge(score, "r2", "maximize", 0.1).verdict(difference, either_has_skill=True) == maximising
    assert JUDGE.verdict(difference, either_has_skill=False) == "no_skill"


@pytest.mark.parametrize(("signal", "expected"), [(0.5, True), (0.0, False)])
def test_skill_is_beating_a_model_without_input(signal, expected):
    true, noise = np.random.default_rng(0).normal(size=(2, 2000))
    unit, mass_bin = np.arange(2000) // 100, np.zeros(2000, int)
    rows, baseline = (summed_rows(unit, mass_bin, true, guess) for guess in (signal * true + 0.05 * noise, 0.0))
    assert JUDGE.has_skill([Evaluation(rows, baseline)]) is expected
