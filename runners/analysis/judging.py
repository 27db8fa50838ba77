"""The one function that turns runs' results into an Answer."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from ..pipeline.kind import Criterion
from .answer import Answer, Comparison, ConditionAnswer, Verdict
from .arms import JudgedArm, RunResults, absences, judge_arm, notes_on, shared_notes
from .further import further_comparisons
from .places import Place, placed_notes
from .question import Condition, Question, Repeat
from .samples import Score, estimate_difference
from .verdicts import decided


def judge(question: Question, score: Score, read: Callable[[Repeat], RunResults]) -> Answer:
    """Judges each pair of arms under each condition. The intervals of all the differences hold together."""
    criterion = question.criterion
    judged = [{arm.name: judge_arm(arm, question, score, read) for arm in one.arms} for one in question.conditions]
    pairs = [
        [(arms[name], arms[rival]) for name, rival in condition.pairs]
        for condition, arms in zip(question.conditions, judged, strict=True)
    ]
    together = sum(_obstacle(*pair, criterion) is None for of_condition in pairs for pair in of_condition)
    further = further_comparisons(question, judged, score)
    whole = {
        Place(condition.label, name): arm
        for condition, arms in zip(question.conditions, judged, strict=True)
        for name, arm in arms.items()
        if not arm.arm.missing
    }
    of_tests = placed_notes({place: shared_notes(arm.results) for place, arm in whole.items()})
    conditions = []
    of_arms = []
    for condition, arms, of_condition, more in zip(question.conditions, judged, pairs, further, strict=True):
        comparisons = [_compare(*pair, condition, score, criterion, together) for pair in of_condition]
        conditions.append(ConditionAnswer(condition.values, [arm.summary for arm in arms.values()], comparisons, more))
        for name, arm in arms.items():
            of_arms += notes_on(arm, Place(condition.label, name), score)
    findings = placed_notes({place: arm.tests[0].findings for place, arm in whole.items()})
    answer = Answer(question, conditions, [], findings)
    if answer.compares_measurements:
        # Their table comes first, and each arm's own sentences follow it.
        answer = replace(answer, findings=[])
        of_tests = findings + of_tests
    of_comparisons = [] if answer.only_measures else _notes_on_comparisons(conditions)
    of_criterion = _notes_on_criterion(conditions, criterion.metric)
    notes = [*question.notes, *of_tests, *of_comparisons, *of_criterion, *of_arms]
    return replace(answer, notes=list(dict.fromkeys(notes)))


def _obstacle(judged: JudgedArm, baseline: JudgedArm, criterion: Criterion) -> str | None:
    """Why two arms cannot be compared, if they cannot."""
    if missing := baseline.arm.missing + judged.arm.missing:
        return f"No verdict, because {absences(missing)}."
    if judged.arm.test_data != baseline.arm.test_data:
        return "No verdict where the arms' test data differ."
    if not (judged.summary.metrics or baseline.summary.metrics):
        return "No verdict where there is no truth to score against."
    if lacking := [one.arm.name for one in (baseline, judged) if criterion.metric not in one.summary.metrics]:
        return f"No verdict, because there is no {criterion.metric} for {' or '.join(lacking)}."
    return None


def _compare(
    judged: JudgedArm, baseline: JudgedArm, condition: Condition, score: Score, criterion: Criterion, together: int
) -> Comparison:
    comparison = Comparison(judged.arm.name, baseline.arm.name, condition.values, criterion.metric)
    if obstacle := _obstacle(judged, baseline, criterion):
        missing = [repeat.name for repeat in baseline.arm.missing + judged.arm.missing]
        return replace(comparison, note=obstacle, missing=missing)
    seeds_vary = judged.arm.seeds_vary or baseline.arm.seeds_vary
    difference = estimate_difference(criterion.metric, score, judged.rows, baseline.rows, seeds_vary)
    found = decided(comparison, difference, criterion, [judged.summary.skill, baseline.summary.skill], together)
    is_bound = any(criterion.metric in test.upper_bounds for test in (*judged.tests, *baseline.tests))
    if is_bound and found.verdict is Verdict.EQUIVALENT:
        note = f"The test gives only an upper bound on {criterion.metric}, which cannot show that arms are equivalent."
        return replace(comparison, verdict=Verdict.INCONCLUSIVE, note=note)
    return found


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


def _notes_on_criterion(conditions: Sequence[ConditionAnswer], metric: str) -> Iterator[str]:
    """Where a lone arm, or the model that ignores its input, lacks the metric that decides."""
    for condition in conditions:
        for arm in condition.arms:
            if metric in arm.metrics and arm.skill_metric not in (None, metric):
                yield f"Skill is judged by {arm.skill_metric}, since a model that ignores its input has no {metric}."
            if arm.metrics and metric not in arm.metrics and not condition.comparisons:
                yield f"{Place(condition.label, arm.name)} has no {metric}."
