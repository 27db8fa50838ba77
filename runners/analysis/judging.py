"""The one function that turns runs' results into an Answer."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..pipeline.evaluation import Evaluation, Rows
from ..pipeline.kind import Criterion
from .advice import advise
from .answer import Answer, ArmSummary, Comparison, ConditionAnswer, MetricSummary, Verdict
from .checks import Outcome
from .intervals import Estimate, estimate
from .places import Place, placed_notes
from .question import Arm, Condition, Question, Repeat
from .scores import Scores
from .skill import Score, difference_in, skill_of


@dataclass(frozen=True)
class RunResults:
    test: Evaluation
    validation_skill: Outcome | None = None  # None for a run that has no validation data

    @classmethod
    def load(cls, test: Path, scores: Path) -> "RunResults":
        """From the folders of a run's test and scoring stages."""
        return cls(Evaluation.load(test, with_tables=False), Scores.load(scores).validation_skill)


@dataclass(frozen=True)
class _JudgedArm:
    arm: Arm
    results: list[RunResults]  # none if a repeat is missing, since the others are then a biased sample
    summary: ArmSummary

    @property
    def rows(self) -> list[Rows]:
        return [result.test.rows for result in self.results]


def judge(question: Question, score: Score, read: Callable[[Repeat], RunResults]) -> Answer:
    """Judges each pair of arms under each condition. The intervals of all the differences hold together."""
    criterion = question.criterion
    judged = [{arm.name: _judge_arm(arm, score, criterion, read) for arm in one.arms} for one in question.conditions]
    pairs = [
        [(arms[name], arms[rival]) for name, rival in condition.pairs]
        for condition, arms in zip(question.conditions, judged, strict=True)
    ]
    together = sum(_obstacle(*pair, criterion) is None for of_condition in pairs for pair in of_condition)
    shared_notes = _shared_notes([result for arms in judged for arm in arms.values() for result in arm.results])
    conditions = []
    of_arms = []
    for condition, arms, of_condition in zip(question.conditions, judged, pairs, strict=True):
        comparisons = [_compare(*pair, condition, score, criterion, together) for pair in of_condition]
        conditions.append(ConditionAnswer(condition.values, [arm.summary for arm in arms.values()], comparisons))
        for arm in arms.values():
            of_arms += _notes_on(arm, condition, shared_notes)
    notes = [*question.notes, *shared_notes, *_notes_on_comparisons(conditions), *of_arms]
    return Answer(question, conditions, list(dict.fromkeys(notes)))


def verdict(difference: Estimate, criterion: Criterion, skills: Sequence[Outcome]) -> Verdict:
    """`skills` are those of the two arms."""
    if all(skill is Outcome.FAILED for skill in skills):
        return Verdict.NO_SKILL
    if Outcome.HELD not in skills or math.isnan(difference.low):
        return Verdict.INCONCLUSIVE
    least_gain, most_gain = sorted([criterion.gain(difference.low), criterion.gain(difference.high)])
    if -criterion.margin <= least_gain and most_gain <= criterion.margin:
        return Verdict.EQUIVALENT
    if least_gain > 0:
        return Verdict.BETTER
    if most_gain < 0:
        return Verdict.WORSE
    return Verdict.INCONCLUSIVE


def _judge_arm(arm: Arm, score: Score, criterion: Criterion, read: Callable[[Repeat], RunResults]) -> _JudgedArm:
    if arm.missing:
        return _JudgedArm(arm, [], ArmSummary(arm.name, len(arm.repeats), Outcome.UNCHECKED))
    results = [read(repeat) for repeat in arm.repeats]
    tests = [result.test for result in results]
    summary = ArmSummary(arm.name, len(tests), skill_of(tests, score, criterion), _metrics(tests, score, arm))
    return _JudgedArm(arm, results, summary)


def _metrics(tests: Sequence[Evaluation], score: Score, arm: Arm) -> dict[str, MetricSummary]:
    def all_metrics(rows: Rows) -> list[float]:
        return list(score(rows).values())

    names = list(score(tests[0].rows))
    if not names:
        return {}
    mean = estimate(all_metrics, [test.rows for test in tests], seeds_vary=arm.seeds_vary)
    no_skill = np.mean([all_metrics(test.baseline) for test in tests], axis=0)
    columns = zip(names, mean.value, mean.low, mean.high, no_skill, strict=True)
    return {name: MetricSummary(*map(_known, numbers)) for name, *numbers in columns}


def _obstacle(judged: _JudgedArm, baseline: _JudgedArm, criterion: Criterion) -> str | None:
    """Why two arms cannot be compared, if they cannot."""
    if missing := baseline.arm.missing + judged.arm.missing:
        return f"No verdict, because {_absences(missing)}."
    if judged.arm.test_data != baseline.arm.test_data:
        return "No verdict where the arms' test data differ."
    if any(criterion.metric not in one.summary.metrics for one in (judged, baseline)):
        return "No verdict where there is no truth to score against."
    return None


def _compare(
    judged: _JudgedArm, baseline: _JudgedArm, condition: Condition, score: Score, criterion: Criterion, together: int
) -> Comparison:
    comparison = Comparison(judged.arm.name, baseline.arm.name, condition.values, criterion.metric)
    if obstacle := _obstacle(judged, baseline, criterion):
        missing = [repeat.name for repeat in baseline.arm.missing + judged.arm.missing]
        return replace(comparison, note=obstacle, missing=missing)
    seeds_vary = judged.arm.seeds_vary or baseline.arm.seeds_vary
    difference = estimate(
        difference_in(criterion.metric, score), judged.rows, baseline.rows, seeds_vary=seeds_vary, together=together
    )
    note = None
    if seeds_vary and len(judged.rows) == 1:
        note = "One seed gives no interval: set repeats to 3 or more."
    elif math.isnan(difference.low):
        note = "Too few test units for an interval."
    skills = [judged.summary.skill, baseline.summary.skill]
    found = verdict(difference, criterion, skills)
    lacks_precision = found is Verdict.INCONCLUSIVE and Outcome.HELD in skills
    return replace(
        comparison,
        difference=_known(difference.value),
        low=_known(difference.low),
        high=_known(difference.high),
        verdict=found,
        note=note,
        advice=advise(difference, criterion.margin, together) if lacks_precision else None,
    )


def _shared_notes(results: Sequence[RunResults]) -> list[str]:
    """Those that every one of these runs has."""
    notes = results[0].test.notes if results else ()
    return [note for note in notes if all(note in result.test.notes for result in results)]


def _notes_on_comparisons(conditions: Sequence[ConditionAnswer]) -> list[str]:
    """A missing repeat has a note of its own."""
    return placed_notes(
        {
            Place(condition.label, arm.name): [one.note for one in comparisons if one.note and not one.missing]
            for condition in conditions
            for arm in condition.arms
            if (comparisons := condition.comparisons_of(arm.name))
        }
    )


def _notes_on(judged: _JudgedArm, condition: Condition, said: Sequence[str]) -> Iterator[str]:
    arm = judged.arm
    place = Place(condition.label, arm.name)
    if arm.missing:
        yield f"{place} is left out, because {_absences(arm.missing)}. Its other repeats would be a biased sample."
        return
    runs = list(zip(arm.repeats, judged.results, strict=True))
    of_the_arm = _shared_notes(judged.results)
    yield from (f"{place}: {note}" for note in of_the_arm if note not in said)
    for repeat, result in runs:
        yield from (f"{repeat.name}: {note}" for note in result.test.notes if note not in of_the_arm)
    if judged.summary.metrics and judged.summary.skill is Outcome.FAILED:
        yield f"{place} does not beat a model that ignores its input."
    if judged.summary.metrics and judged.summary.skill is Outcome.UNCHECKED:
        yield f"{place} has too few test units to show whether it beats a model that ignores its input."
    if collapsed := [repeat.name for repeat, result in runs if result.validation_skill is Outcome.FAILED]:
        yield f"No skill on validation data, as after a training that collapsed: {', '.join(collapsed)}."
    if unchecked := [repeat.name for repeat, result in runs if result.validation_skill is Outcome.UNCHECKED]:
        yield f"Skill on validation data could not be checked: {', '.join(unchecked)}."


def _absences(missing: Sequence[Repeat]) -> str:
    return ", ".join(f"{repeat.name} {repeat.absence}" for repeat in missing)


def _known(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None
