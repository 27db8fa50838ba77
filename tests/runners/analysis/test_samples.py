"""Several samples in one evaluation, metrics that only some arms have, and further verdicts."""

import re
from dataclasses import replace

import numpy as np
import pytest
from sampled_kind import BLOCKS, BOXES, CATALOGUE, KIND, joined, score
from scipy import stats

from dmreg.runners.analysis.arms import RunResults
from dmreg.runners.analysis.checks import Outcome
from dmreg.runners.analysis.intervals import Luck, estimate
from dmreg.runners.analysis.judging import judge
from dmreg.runners.analysis.question import Arm, Condition, Question, Repeat
from dmreg.runners.analysis.samples import metrics_of
from dmreg.runners.pipeline.evaluation import Evaluation
from dmreg.runners.reporting.conclusion import conclusion
from dmreg.runners.reporting.further_table import further_summary
from dmreg.runners.reporting.terminal import print_answer

UNITS = np.arange(30)


def evaluation(seed, scale=1.0, finds=None, boxes=4):
    rng = np.random.default_rng(seed)
    of_blocks, of_boxes = rng.normal(size=30), 1 + 0.1 * rng.normal(size=boxes)
    model = {BLOCKS: (UNITS, scale * of_blocks), BOXES: (np.arange(boxes), scale * of_boxes)}
    if finds:
        model[CATALOGUE] = (np.arange(300) // 20, np.where(rng.random(300) < finds, 1 + rng.random(300), np.nan))
    prior = {BLOCKS: (UNITS, np.full(30, 4.0)), BOXES: (np.arange(boxes), np.full(boxes, 3.0))}
    return Evaluation(joined(model), joined(prior))


def answer_of(arms, metric=None, kind=KIND, against=None):
    """`arms` has the evaluation of each repeat of each. A lone repeat stands for a fit that draws no random numbers."""
    tests = {f"{name}/{n}": test for name, repeats in arms.items() for n, test in enumerate(repeats)}
    asked = [
        Arm(name, [Repeat(name, f"{name}/{n}") for n in range(len(repeats))], len(repeats) > 1, "", against_it)
        for name, repeats in arms.items()
        for against_it in [(against or {}).get(name)]
    ]
    question = Question.of(kind, "t", kind.criterion(metric), [Condition(asked)])
    return judge(question, score, lambda repeat: RunResults(tests[repeat.source]))


def only_blocks(test):
    """As a run that was logged before there were samples."""
    rows, baseline = (
        {name: rows[name][rows["sample"] == BLOCKS] for name in ("unit", "error")}
        for rows in (test.rows, test.baseline)
    )
    return Evaluation(rows, baseline)


def verdicts(answer):
    return {(one.metric, one.arm, one.baseline): one.verdict for one in answer.further}


def test_other_samples_and_further_verdicts_change_no_bit_of_a_metric():
    arms = {"a": [evaluation(0), evaluation(1)], "b": [evaluation(2, finds=0.9), evaluation(3, finds=0.9)]}
    whole = answer_of(arms)
    alone = answer_of({name: list(map(only_blocks, tests)) for name, tests in arms.items()})
    assert whole.further
    assert not alone.further
    assert whole.comparisons[0].advice
    assert whole.comparisons == alone.comparisons
    assert whole.conditions[0].arms[1].metrics["mse"] == alone.conditions[0].arms[1].metrics["mse"]
    assert answer_of(arms | {"a": list(map(only_blocks, arms["a"]))}).comparisons == alone.comparisons


def test_a_metric_of_four_boxes_has_three_degrees_of_freedom():
    a, b = evaluation(0), evaluation(1, scale=1.2)
    of_a, of_b = (test.rows["error"][test.rows["sample"] == BOXES] ** 2 for test in (a, b))
    answer = answer_of({"a": [a], "b": [b]}, "box_chi2")
    for found, values in (
        (answer.conditions[0].arms[0].metrics["box_chi2"], of_a),
        (answer.comparisons[0], of_b - of_a),
    ):
        expected = stats.ttest_1samp(values, 0).confidence_interval()
        assert (found.low + found.high) / 2 == pytest.approx(values.mean())
        assert found.high - found.low == pytest.approx(expected.high - expected.low, rel=0.08)


def test_samples_cannot_be_mixed_by_mistake(tmp_path):
    test = evaluation(0)
    with pytest.raises(ValueError, match="several samples"):
        estimate(lambda rows: rows["error"].mean(), [test.rows])
    with pytest.raises(ValueError, match="gives mean for two samples"):
        metrics_of(test.rows, lambda rows: {"mean": rows["error"].mean()})
    with pytest.raises(ValueError, match="must hold integers"):
        replace(test, rows=test.rows | {"sample": test.rows["sample"] / 2}).save(tmp_path)


def test_a_metric_that_an_arm_and_the_prior_lack_may_decide():
    arms = {"field": [evaluation(0)], "fof": [evaluation(1, finds=0.5)], "cnn": [evaluation(2, finds=0.9)]}
    answer = answer_of(arms, "completeness", against={"cnn": ["fof"]})
    assert [one.verdict for one in answer.comparisons] == [None, "better"]
    assert answer.notes == [
        "fof: No verdict, because there is no completeness for field.",
        "Skill is judged by mse, since a model that ignores its input has no completeness.",
    ]
    assert [arm.skill for arm in answer.conditions[0].arms] == [Outcome.HELD] * 3
    no_skill = {name: one.no_skill for name, one in answer.conditions[0].arm("cnn").metrics.items()}
    assert no_skill == {"mse": 16, "r2": 1 - 16 / 4.25, "box_chi2": 9} | dict.fromkeys(list(KIND.metrics)[3:])
    assert answer_of({"field": arms["field"]}, "completeness").notes == ["field has no completeness."]


def test_a_metric_that_some_repeats_or_resamples_lack_is_not_averaged_over_the_others():
    patchy = answer_of({"a": [evaluation(0, finds=0.9), evaluation(1)]})
    assert list(patchy.conditions[0].arms[0].metrics) == ["mse", "r2", "box_chi2"]
    assert patchy.notes == ["a shows no completeness or purity or mass_scatter, which only some of its repeats have."]
    rare = evaluation(0, finds=0.9)
    rare.rows["error"][(rare.rows["sample"] == CATALOGUE) & (rare.rows["unit"] > 0)] /= 10
    metrics = answer_of({"a": [rare]}).conditions[0].arms[0].metrics
    assert metrics["mass_scatter"].value > 0
    assert metrics["mass_scatter"].low is None
    assert metrics["completeness"].low is not None


def test_further_verdicts_are_on_each_pair_that_has_the_metric_and_against_the_prior():
    arms = {"field": [evaluation(0, scale=3)], "fof": [evaluation(0, finds=0.5)], "cnn": [evaluation(0, finds=0.9)]}
    answer = answer_of(arms)
    assert verdicts(answer) == {
        ("box_chi2", "field", "the prior"): "inconclusive",
        ("box_chi2", "fof", "the prior"): "better",
        ("box_chi2", "cnn", "the prior"): "better",
        ("box_chi2", "fof", "field"): "better",
        ("box_chi2", "cnn", "field"): "better",
        ("box_chi2", "cnn", "fof"): "equivalent",
        ("completeness", "cnn", "fof"): "better",
        ("purity", "cnn", "fof"): "equivalent",
        ("mass_scatter", "cnn", "fof"): "equivalent",
    }
    unmarked = replace(KIND, metrics={name: replace(one, judged=False) for name, one in KIND.metrics.items()})
    assert answer_of(arms, kind=unmarked).comparisons == answer.comparisons
    assert not answer_of(arms, kind=unmarked).further
    assert not any("prior" in sentence for sentence in conclusion(answer))


def test_a_pair_has_no_skill_only_if_neither_arm_may_beat_the_prior():
    arms = {"near": 3, "nearer": 2.9, "poor": 9, "poorer": 12}
    answer = answer_of({name: [evaluation(0, scale)] for name, scale in arms.items()})
    found = {(arm, rival): verdict for (_, arm, rival), verdict in verdicts(answer).items()}
    assert [found[name, "the prior"] for name in arms] == ["inconclusive", "inconclusive", "worse", "worse"]
    assert found["nearer", "near"] == found["poor", "near"] == "inconclusive"
    assert found["poorer", "poor"] == "no_skill"
    assert "until one of them is shown to beat the prior" in further_summary(answer).legend


def test_a_deciding_metric_is_set_against_the_prior_and_said():
    answer = answer_of({"a": [evaluation(0, 3)], "b": [evaluation(0)], "c": [evaluation(1)]}, "box_chi2")
    assert [one.against_no_skill for one in answer.further] == [True] * 3
    assert conclusion(answer)[-1] == (
        "Judged by box_chi2: the data do not show whether a is better or worse than the prior; "
        "b and c are better than the prior."
    )
    lone = answer_of({"default": [evaluation(0, 9)]}, "box_chi2")
    assert conclusion(lone)[-1] == "Judged by box_chi2: the model is worse than the prior."
    one_box = answer_of({"default": [evaluation(0, boxes=1)]})
    assert [(one.verdict, one.note) for one in one_box.further] == [
        ("inconclusive", "Too few test units for an interval.")
    ]


def test_six_metrics_and_their_verdicts_fit_a_terminal(capsys):
    arms = {"field_cnn": [evaluation(0, 3)], "preview_fof": [evaluation(0, finds=0.5)]}
    answer = answer_of(arms | {"preview_cnn": [evaluation(0, finds=0.9)]})
    print_answer(answer)
    tables = [part.splitlines() for part in capsys.readouterr().out.split("\n\n") if "──" in part]
    main, other, further = ([re.split(r"  +", line.strip()) for line in table] for table in tables)
    assert max(len(line) for table in tables for line in table) <= 100
    assert main[0] == ["arm", "mse", "Δmse [95%]", "verdict"]
    assert other[0] == ["arm", *list(KIND.metrics)[1:]]
    assert [len(row) for row in other[2:]] == [3, 6, 6]
    assert further[2] == ["box_chi2 against the prior", "inconclusive", "better", "better"]


def test_the_short_table_counts_the_conditions_of_each_verdict():
    one, other = (answer_of({"a": [evaluation(0, scale)]}) for scale in (1, 9))
    alike, mixed = (replace(one, conditions=one.conditions * 2 + last.conditions) for last in (one, other))
    assert further_summary(alike).groups == [[["box_chi2 against the prior", "better"]]]
    assert further_summary(mixed).groups == [[["box_chi2 against the prior", "2 better, 1 worse"]]]


def mean_bootstrap(statistic, sides):
    """What the bootstrap tends to for a mean, without its 400 resamples."""
    by_unit = np.mean([[rows["error"] for rows in side] for side in sides], axis=1)
    values = by_unit[0] - by_unit[1] if len(sides) == 2 else by_unit[0]
    return Luck(values.var(ddof=1) / len(values), len(values))


def false_verdict_rate(trials):
    """Three arms that truly equal each other and the prior on four boxes. Two of them make equal catalogues."""
    rng = np.random.default_rng(0)
    names = {BLOCKS: "mse", BOXES: "box_chi2", CATALOGUE: "completeness"}
    sizes = {BLOCKS: 30, BOXES: 4, CATALOGUE: 12}

    def mean(rows):
        return {names[rows["sample"][0]]: rows["error"].mean()}

    def rows_of(errors):
        return joined({sample: (np.arange(len(error)), error) for sample, error in errors.items()})

    false = []
    for _ in range(trials):
        prior = rows_of({BLOCKS: np.full(30, 100.0), BOXES: rng.normal(size=4)})
        seed_noise, tests, arms = rng.random() ** 3, {}, []
        for name, samples in (("a", [BLOCKS, BOXES]), ("b", list(sizes)), ("c", list(sizes))):
            luck = {sample: rng.normal(size=sizes[sample]) for sample in samples}
            for seed in range(3):
                errors = {sample: error + seed_noise * rng.normal() for sample, error in luck.items()}
                tests[f"{name}{seed}"] = RunResults(Evaluation(rows_of(errors), prior))
            arms.append(Arm(name, [Repeat(name, f"{name}{seed}") for seed in range(3)], seeds_vary=True))
        question = Question.of(KIND, "t", KIND.criterion(), [Condition(arms)])
        further = judge(question, mean, lambda repeat, tests=tests: tests[repeat.source]).further
        assert len(further) == 7
        # Whatever the verdict, so that neither a margin nor a lack of skill hides an interval that misses.
        false.append(any(not one.low <= 0 <= one.high for one in further))
    print(f"{np.mean(false):.1%} of {trials} answers hold a further interval that misses")
    return np.mean(false)


@pytest.mark.parametrize(("trials", "limit"), [(100, 0.08), pytest.param(2000, 0.05, marks=pytest.mark.long)])
def test_further_verdicts_hold_together(trials, limit, monkeypatch):
    monkeypatch.setattr("dmreg.runners.analysis.intervals._luck_of_units", mean_bootstrap)
    assert false_verdict_rate(trials) <= limit
