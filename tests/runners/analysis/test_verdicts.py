import numpy as np
import pytest
from scipy import stats

from dmreg.runners.analysis.arms import RunResults
from dmreg.runners.analysis.checks import Outcome
from dmreg.runners.analysis.intervals import Estimate, Luck, estimate, half_width
from dmreg.runners.analysis.judging import judge
from dmreg.runners.analysis.question import Arm, Condition, Question, Repeat
from dmreg.runners.analysis.samples import difference_in
from dmreg.runners.analysis.skill import skill_of
from dmreg.runners.analysis.verdicts import verdict
from dmreg.runners.halo_mass.score import score
from dmreg.runners.halo_mass.tables.rows import summed_rows
from dmreg.runners.pipeline.evaluation import WHOLE, Evaluation
from dmreg.runners.pipeline.kind import Criterion

MSE = Criterion("mse", "minimize", margin=0.1)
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
    intervals = [
        estimate(difference_in("mse", score), *synthetic_arms(rng, halo_noise, seed_noise)) for _ in range(TRIALS)
    ]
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
    assert verdict(difference, MSE, [Outcome.HELD, Outcome.FAILED]) == minimising
    assert verdict(difference, Criterion("r2", "maximize", 0.1), [Outcome.HELD] * 2) == maximising
    assert verdict(difference, MSE, [Outcome.FAILED] * 2) == "no_skill"
    assert verdict(difference, MSE, [Outcome.FAILED, Outcome.UNCHECKED]) == "inconclusive"


@pytest.mark.parametrize(("signal", "expected"), [(0.5, True), (0.0, False)])
def test_skill_is_beating_a_model_without_input(signal, expected):
    true, noise = np.random.default_rng(0).normal(size=(2, 2000))
    unit, mass_bin = np.arange(2000) // 100, np.zeros(2000, int)
    rows, baseline = (summed_rows(unit, mass_bin, true, guess) for guess in (signal * true + 0.05 * noise, 0.0))
    assert skill_of([Evaluation(rows, baseline)], score, MSE) is Outcome.of(expected)


def noise_answer(rng, arms, conditions, seed_share):
    """Arms that truly are equal. `seed_share` of the variance of a difference is the seeds'."""
    results = {}

    def arm(name):
        of_units = rng.normal(size=UNITS) * ((1 - seed_share) * UNITS) ** 0.5
        for seed in range(SEEDS):
            error = of_units + rng.normal() * (seed_share * SEEDS) ** 0.5
            rows, no_skill = ({"unit": np.arange(UNITS), "error": values} for values in (error, error + 100))
            results[f"{name} {seed}"] = RunResults(Evaluation(rows, no_skill))
        return Arm(name, [Repeat(name, f"{name} {seed}") for seed in range(SEEDS)], seeds_vary=True)

    grid = [Condition([arm(f"{c} {a}") for a in range(arms)], {"c": c}) for c in range(conditions)]
    question = Question("noise", Criterion("error", "minimize"), grid)
    return judge(question, lambda rows: {"error": rows["error"].mean()}, lambda repeat: results[repeat.source])


def mean_bootstrap(statistic, sides):
    """What the bootstrap tends to for a mean, without its 400 resamples."""
    by_unit = np.mean([[rows["error"] for rows in side] for side in sides], axis=1)
    values = by_unit[0] - by_unit[1] if len(sides) == 2 else by_unit[0]
    return Luck(values.var(ddof=1) / UNITS, UNITS)


def test_the_bootstrap_of_a_mean_is_its_standard_error(monkeypatch):
    widths = []
    for _ in range(2):
        answer = noise_answer(np.random.default_rng(0), arms=3, conditions=2, seed_share=0.01)
        widths.append([comparison.high - comparison.low for comparison in answer.comparisons])
        monkeypatch.setattr("dmreg.runners.analysis.intervals._luck_of_units", mean_bootstrap)
    assert widths[0] == pytest.approx(widths[1], rel=0.1)


@pytest.mark.parametrize(("arms", "conditions"), [(2, 1), (3, 3), pytest.param(10, 5, marks=pytest.mark.long)])
def test_the_verdicts_of_one_answer_hold_together(arms, conditions, monkeypatch):
    monkeypatch.setattr("dmreg.runners.analysis.intervals._luck_of_units", mean_bootstrap)
    rng = np.random.default_rng(0)
    answers = [noise_answer(rng, arms, conditions, seed_share=rng.random()) for _ in range(1000)]
    false = np.mean([any(one.verdict in ("better", "worse") for one in answer.comparisons) for answer in answers])
    print(f"{len(answers[0].comparisons)} comparisons: {false:.1%} hold a false verdict")
    assert false <= 0.065


@pytest.mark.parametrize("together", [2, 6, 45])
@pytest.mark.parametrize("seeds", [2, 3, 10])
@pytest.mark.parametrize("seed_share", [0.01, 0.5, 0.8, 0.95, 1])
def test_intervals_hold_together_whichever_luck_dominates(together, seeds, seed_share):
    rng, draws = np.random.default_rng(0), 400_000

    def measured(variance, freedom):
        return Luck(variance * rng.chisquare(freedom, draws) / freedom, freedom + 1)

    reach = half_width(measured(seed_share, seeds - 1), measured(1 - seed_share, UNITS - 1), together)
    assert together * np.mean(abs(rng.normal(size=draws)) > reach) < 0.06
