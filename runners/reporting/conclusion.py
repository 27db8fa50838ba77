"""An answer in sentences, made from its numbers."""

from collections import defaultdict
from collections.abc import Callable, Iterator

from ...specs.runs import DEFAULT_ARM, condition_label
from ..analysis.answer import Advice, Answer, Comparison, ConditionAnswer, Limit, Verdict
from ..analysis.places import Place
from ..listing import some_of
from .answer_table import shown_arm, with_error
from .measured import main_measurements, measurement_label, with_interval


def conclusion(answer: Answer) -> list[str]:
    """What the tests found, and then what their scores show."""
    return [*findings(answer), *judgements(answer)]


def findings(answer: Answer) -> list[str]:
    """The tests' own sentences. Where they give none, their measurements."""
    return answer.findings or [_measured(answer, name) for name in main_measurements(answer)]


def judgements(answer: Answer) -> list[str]:
    """A sentence or more for each pair of arms, or for the lone arm's scores. None where there is no truth."""
    if answer.only_measures:
        return []
    if not answer.comparisons:
        return [*_scores(answer), *_against_no_skill(answer)]
    by_pair = defaultdict(list)
    for condition in answer.conditions:
        for comparison in condition.comparisons:
            by_pair[comparison.arm, comparison.baseline].append((condition, comparison))
    return [*(" ".join(_of_pair(answer, judged)) for judged in by_pair.values()), *_against_no_skill(answer)]


def arm_descriptions(answer: Answer) -> list[str]:
    """What the spec says of each arm that it describes."""
    arms = answer.question.conditions[0].arms
    return [f"{arm.name}: {' '.join(arm.description.split())}" for arm in arms if arm.description]


def advice_lines(answer: Answer) -> list[str]:
    """For each inconclusive verdict, what limits it and what would settle it."""
    return [_advice(answer, comparison, comparison.advice) for comparison in answer.comparisons if comparison.advice]


def _measured(answer: Answer, name: str) -> str:
    found = [
        (Place(condition.label, arm.name), arm.measurements[name])
        for condition in answer.conditions
        for arm in condition.arms
        if name in arm.measurements
    ]
    label = measurement_label(answer, name)
    if len(answer.arms) == 1:
        return f"{label} = {with_interval(found[0][1])}."
    found.sort(key=lambda pair: pair[1].value)
    least, greatest = (f"{with_interval(measured)} ({_named(place)})" for place, measured in (found[0], found[-1]))
    return f"{label} = {least}." if len(found) == 1 else f"{label} runs from {least} to {greatest}."


def _named(place: Place) -> str:
    return place.condition if place.arm == DEFAULT_ARM and place.condition else str(place)


def _scores(answer: Answer) -> Iterator[str]:
    metric = answer.question.criterion.metric
    for condition in answer.conditions:
        summary = condition.arms[0].metrics.get(metric)
        if summary is not None:
            opening = f"At {condition.label}, the" if condition.label else "The"
            blind = "" if summary.no_skill is None else f" A model that ignores its input has {summary.no_skill:.3g}."
            yield f"{opening} test {metric} is {with_error(summary)}.{blind}"


def _against_no_skill(answer: Answer) -> Iterator[str]:
    """How each arm stands to the model that ignores its input, if the metric that decides gets further verdicts."""
    metric = answer.question.criterion.metric
    conditions = defaultdict(list)
    for condition in answer.conditions:
        for one in condition.further:
            if one.against_no_skill and one.metric == metric:
                conditions[one.arm, one.verdict].append(condition)
    arms = defaultdict(list)
    for (arm, verdict), found in conditions.items():
        arms[verdict, _where(found, len(answer.conditions))].append(shown_arm(arm))
    rival = answer.question.no_skill_name
    if clauses := [_standing(names, verdict, rival) + where for (verdict, where), names in arms.items()]:
        yield f"Judged by {metric}: {'; '.join(clauses)}."


def _standing(arms: list[str], verdict: Verdict | None, rival: str) -> str:
    *others, last = arms
    subject = f"{', '.join(others)} and {last} are" if others else f"{last} is"
    match verdict:
        case Verdict.BETTER | Verdict.WORSE:
            return f"{subject} {verdict} than {rival}"
        case Verdict.EQUIVALENT:
            return f"{subject} no better and no worse than {rival}"
        case _:
            return f"the data do not show whether {subject} better or worse than {rival}"


def _of_pair(answer: Answer, judged: list[tuple[ConditionAnswer, Comparison]]) -> Iterator[str]:
    by_verdict = defaultdict(list)
    for condition, comparison in judged:
        by_verdict[comparison.verdict].append((condition, comparison))
    criterion = answer.question.criterion
    arm, baseline = judged[0][1].arm, judged[0][1].baseline
    for verdict, group in by_verdict.items():
        where = _where([condition for condition, _ in group], len(judged))
        match verdict:
            case Verdict.BETTER | Verdict.WORSE:
                yield f"{arm} is {verdict} than {baseline}{where}: its {criterion.metric} is {_change(answer, group)}."
            case Verdict.EQUIVALENT:
                yield (
                    f"{arm} does no better and no worse than {baseline}{where}: "
                    f"their {criterion.metric} differs by less than {criterion.margin:g}."
                )
            case Verdict.INCONCLUSIVE:
                yield f"The data do not show whether {arm} is better or worse than {baseline}{where}."
                yield from _bounds(criterion.metric, [comparison for _, comparison in group])
            case Verdict.NO_SKILL:
                yield f"Neither {arm} nor {baseline} beats a model that ignores its input{where}."
            case _:
                yield f"{arm} cannot be judged against {baseline}{where}."


def _bounds(metric: str, comparisons: list[Comparison]) -> Iterator[str]:
    """What an inconclusive verdict does show, where each has an interval."""
    ends = [end for comparison in comparisons for end in (comparison.low, comparison.high)]
    known = [end for end in ends if end is not None]
    if len(known) == len(ends):
        yield f"The difference in {metric} lies between {_rounded(min(known), 3)} and {_rounded(max(known), 3)}."


def _where(conditions: list[ConditionAnswer], total: int) -> str:
    if not conditions[0].label:
        return ""
    if len(conditions) == total > 1:
        return " under both conditions" if total == 2 else f" under all {total} conditions"
    return f" at {some_of([condition.label for condition in conditions])}"


def _change(answer: Answer, group: list[tuple[ConditionAnswer, Comparison]]) -> str:
    """Such as `lower by 0.029 to 0.037 (9% to 13%)`."""
    criterion = answer.question.criterion
    differences = [comparison.difference or 0 for _, comparison in group]
    baselines = [
        condition.arm(comparison.baseline).metrics[criterion.metric].value or 0 for condition, comparison in group
    ]
    text = f"{'lower' if differences[0] < 0 else 'higher'} by {_span([abs(one) for one in differences], _rounded)}"
    # A share means something only of an error, which is positive and best at zero.
    if criterion.direction == "minimize" and min(baselines) > 0:
        shares = [abs(difference) / baseline for difference, baseline in zip(differences, baselines, strict=True)]
        form = "{:.0%}" if min(shares) >= 0.01 else "{:.2%}"
        text += f" ({_span(shares, form.format)})"
    return text


def _span(values: list[float], as_text: Callable[[float], str]) -> str:
    return " to ".join(dict.fromkeys(map(as_text, (min(values), max(values)))))


def _rounded(value: float, digits: int = 2) -> str:
    """As 1200, and not 1.2e+03."""
    return f"{float(f'{value:.{digits}g}'):g}"


def _advice(answer: Answer, comparison: Comparison, advice: Advice) -> str:
    label = condition_label(comparison.condition)
    subject = f"{comparison.arm} against {comparison.baseline}" + (f" at {label}" if label else "")
    repeats = answer.conditions[0].arm(comparison.arm).repeats
    if advice.limited_by is Limit.SEEDS:
        limit, other, least = "seeds", "test data", advice.least_with_test_data_alone
    else:
        limit, other, least = "the test data", "repeats", advice.least_with_repeats_alone
    futile = "" if least is None else f": more {other} alone would leave about ±{_rounded(least)}"
    more = []
    if advice.repeats > repeats:
        more.append(f"{advice.repeats} repeats")
    if advice.test_data_factor > 1:
        more.append(f"{advice.test_data_factor:g} times the test data")
    outcome = "which settles it if the difference stays as it is" if advice.settles else "which would not settle it"
    return (
        f"{subject} is limited by {limit}{futile}. "
        f"With {' and '.join(more)}, expect roughly ±{_rounded(advice.half_width)}, {outcome}."
    )
