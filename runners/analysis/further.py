"""Further verdicts, on the metrics that a kind marks as `judged`. Their intervals hold together among themselves."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import combinations

from ..pipeline.kind import Criterion
from .answer import FurtherComparison, Verdict
from .arms import JudgedArm
from .checks import Outcome
from .intervals import Estimate
from .question import Condition, Question
from .samples import Score, estimate_difference
from .skill import skill_of
from .verdicts import decided


@dataclass(frozen=True)
class _Measured:
    """A comparison whose verdict waits until it is known how many there are."""

    comparison: FurtherComparison
    difference: Estimate
    criterion: Criterion
    skills: Sequence[Outcome] = ()


def further_comparisons(
    question: Question, judged: Sequence[Mapping[str, JudgedArm]], score: Score
) -> list[list[FurtherComparison]]:
    """For each condition. `judged` has the arms of each, by name."""
    measured = [
        list(_measure(question, condition, arms, score))
        for condition, arms in zip(question.conditions, judged, strict=True)
    ]
    together = sum(not math.isnan(one.difference.low) for of_condition in measured for one in of_condition)
    return [_decide(of_condition, max(together, 1), question.no_skill_name) for of_condition in measured]


def _decide(measured: Sequence[_Measured], together: int, no_skill_name: str) -> list[FurtherComparison]:
    """Those of one condition. A pair is not `no_skill` while either arm may yet beat the model without skill."""
    found = [decided(one.comparison, one.difference, one.criterion, one.skills, together) for one in measured]
    in_doubt = {(one.metric, one.arm) for one in found if one.against_no_skill and one.verdict is Verdict.INCONCLUSIVE}
    note = f"Two arms are not ranked until one of them is shown to beat {no_skill_name}."
    return [
        replace(one, verdict=Verdict.INCONCLUSIVE, note=one.note or note)
        if one.verdict is Verdict.NO_SKILL and in_doubt & {(one.metric, one.arm), (one.metric, one.baseline)}
        else one
        for one in found
    ]


def _measure(
    question: Question, condition: Condition, arms: Mapping[str, JudgedArm], score: Score
) -> Iterator[_Measured]:
    for criterion in question.judged_criteria:
        having = {name: arm for name, arm in arms.items() if criterion.metric in arm.summary.metrics}
        yield from _against_no_skill(question, condition, having, score, criterion)
        if criterion != question.criterion:
            yield from _in_pairs(question, condition, having, score, criterion)


def _against_no_skill(
    question: Question, condition: Condition, arms: Mapping[str, JudgedArm], score: Score, criterion: Criterion
) -> Iterator[_Measured]:
    metric = criterion.metric
    for name, one in arms.items():
        if one.summary.metrics[metric].no_skill is not None:
            blind = [test.baseline for test in one.tests]
            comparison = FurtherComparison(
                name, question.no_skill_name, condition.values, metric, against_no_skill=True
            )
            difference = estimate_difference(metric, score, one.rows, blind, one.arm.seeds_vary)
            yield _Measured(comparison, difference, criterion)


def _in_pairs(
    question: Question, condition: Condition, arms: Mapping[str, JudgedArm], score: Score, criterion: Criterion
) -> Iterator[_Measured]:
    @cache
    def skill(name: str) -> Outcome:
        """As it would be if this metric decided."""
        return skill_of(arms[name].tests, score, criterion, *question.criteria)

    for earlier, later in combinations(arms, 2):
        name, rival = (earlier, later) if (earlier, later) in condition.pairs else (later, earlier)
        one, other = arms[name], arms[rival]
        if one.arm.test_data == other.arm.test_data:
            seeds_vary = one.arm.seeds_vary or other.arm.seeds_vary
            comparison = FurtherComparison(name, rival, condition.values, criterion.metric)
            difference = estimate_difference(criterion.metric, score, one.rows, other.rows, seeds_vary)
            yield _Measured(comparison, difference, criterion, [skill(name), skill(rival)])
