"""One arm under one condition: its metrics, its skill, and the notes on it."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..pipeline.evaluation import Evaluation, Rows
from .answer import ArmSummary, Measurement, MetricSummary
from .checks import Outcome
from .places import Place
from .question import Arm, Question, Repeat
from .samples import Score, estimate_metrics, metrics_of
from .scores import Scores
from .skill import skill_criterion, skill_of

DECIMAL = re.compile(r"(?<!\S)\d+([.,]\d+)+")  # such as 5.9 or 11,669, but not the digits of a name


@dataclass(frozen=True)
class RunResults:
    test: Evaluation
    validation_skill: Outcome | None = None  # None for a run that has no validation data

    @classmethod
    def load(cls, test: Path, scores: Path) -> "RunResults":
        """From the folders of a run's test and scoring stages."""
        return cls(Evaluation.load(test, with_tables=False), Scores.load(scores).validation_skill)


@dataclass(frozen=True)
class JudgedArm:
    arm: Arm
    results: list[RunResults]  # none if a repeat is missing, since the others are then a biased sample
    summary: ArmSummary

    @property
    def tests(self) -> list[Evaluation]:
        return [result.test for result in self.results]

    @property
    def rows(self) -> list[Rows]:
        return [test.rows for test in self.tests]


def judge_arm(arm: Arm, question: Question, score: Score, read: Callable[[Repeat], RunResults]) -> JudgedArm:
    if arm.missing:
        return JudgedArm(arm, [], ArmSummary(arm.name, len(arm.repeats), Outcome.UNCHECKED))
    results = [read(repeat) for repeat in arm.repeats]
    tests = [result.test for result in results]
    criteria = [question.criterion, *question.criteria]
    decisive = skill_criterion(tests, score, criteria)
    skill = skill_of(tests, score, *criteria)
    metrics = _metrics(tests, score, arm)
    summary = ArmSummary(arm.name, len(tests), skill, metrics, decisive and decisive.metric, _measurements(tests))
    return JudgedArm(arm, results, summary)


def _metrics(tests: Sequence[Evaluation], score: Score, arm: Arm) -> dict[str, MetricSummary]:
    means = estimate_metrics([test.rows for test in tests], score, arm.seeds_vary)
    if not means:
        return {}
    blind = [metrics_of(test.baseline, score) for test in tests]
    no_skill = np.mean([[one.get(name, math.nan) for name in means] for one in blind], axis=0)
    return {
        name: MetricSummary(*map(known, (mean.value, mean.low, mean.high, of_blind)))
        for (name, mean), of_blind in zip(means.items(), no_skill, strict=True)
    }


def _measurements(tests: Sequence[Evaluation]) -> dict[str, Measurement]:
    """The first repeat's, as its sentences and figures are. Repeats share their data, so they narrow no interval."""
    first = tests[0].measurements
    bounds = {f"{name}_{end}" for name in first for end in ("low", "high")}
    measured = {}
    for name, value in first.items():
        if name not in bounds:
            values = [test.measurements[name] for test in tests if name in test.measurements]
            spread = max(values) - min(values)
            measured[name] = Measurement(value, first.get(f"{name}_low"), first.get(f"{name}_high"), spread)
    return measured


def shared_notes(results: Sequence[RunResults]) -> list[str]:
    """Those that every one of these runs has."""
    notes = results[0].test.notes if results else ()
    return [note for note in notes if all(note in result.test.notes for result in results)]


def notes_on(judged: JudgedArm, place: Place, score: Score) -> Iterator[str]:
    arm = judged.arm
    if arm.missing:
        yield f"{place} is left out, because {absences(arm.missing)}. Its other repeats would be a biased sample."
        return
    runs = list(zip(arm.repeats, judged.results, strict=True))
    of_the_arm = shared_notes(judged.results)
    for note in _distinct_notes(judged.tests):
        if note not in of_the_arm:
            yield f"{', '.join(repeat.name for repeat, result in runs if note in result.test.notes)}: {note}"
    given = dict.fromkeys(name for rows in judged.rows for name in metrics_of(rows, score))
    if patchy := [name for name in given if name not in judged.summary.metrics]:
        yield f"{place} shows no {' or '.join(patchy)}, which only some of its repeats have."
    if judged.summary.metrics:
        yield from _notes_on_skill(judged.summary, place)
    if unskilled := [repeat.name for repeat, result in runs if result.validation_skill is Outcome.FAILED]:
        yield f"The validation data do not show skill: {', '.join(unskilled)}."
    if unchecked := [repeat.name for repeat, result in runs if result.validation_skill is Outcome.UNCHECKED]:
        yield f"Skill on validation data could not be checked: {', '.join(unchecked)}."


def _distinct_notes(tests: Sequence[Evaluation]) -> list[str]:
    """The first repeat's measurements stand for all, and so does a note of its that others give with other decimals."""
    first, *others = tests
    told = {DECIMAL.sub("", note) for note in first.notes} if first.measurements else set()
    further = [note for test in others for note in test.notes if DECIMAL.sub("", note) not in told]
    return list(dict.fromkeys([*first.notes, *further]))


def _notes_on_skill(summary: ArmSummary, place: Place) -> Iterator[str]:
    if summary.skill is Outcome.FAILED:
        yield f"{place} does not beat a model that ignores its input."
    elif summary.skill is Outcome.UNCHECKED and summary.skill_metric is None:
        yield f"{place} shares no metric with a model that ignores its input, so its skill is unknown."
    elif summary.skill is Outcome.UNCHECKED:
        yield f"{place} has too few test units to show whether it beats a model that ignores its input."


def absences(missing: Sequence[Repeat]) -> str:
    return ", ".join(f"{repeat.name} {repeat.absence}" for repeat in missing)


def known(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None
