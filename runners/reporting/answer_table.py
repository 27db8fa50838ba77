"""The answer as a table of text, for the terminal and the report alike."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from ...specs.runs import DEFAULT_ARM
from ..analysis.answer import Answer, ArmSummary, Comparison, ConditionAnswer, MetricSummary
from .measured import decimals, main_measurements, measurement_label, measurements_legend, with_interval

MAX_METRICS = 3  # beside the verdicts. More would push those off a screen


@dataclass(frozen=True)
class AnswerTable:
    header: list[str]
    groups: list[list[list[str]]]  # for each condition, a row for each arm
    legend: str


def answer_table(answer: Answer) -> AnswerTable:
    if answer.only_measures:
        return AnswerTable([], [], "")
    scored = [arm for arm in answer.arms if arm.metrics]
    if not scored:
        is_whole = not any(arm.missing for condition in answer.question.conditions for arm in condition.arms)
        return AnswerTable([], [], "There is no truth to score against." if is_whole else "No arm could be scored.")
    metrics = _main_metrics(answer)
    header = ["arm", *metrics]
    if _has_several_baselines(answer):
        header.append("against")
    if answer.comparisons:
        header += [f"Δ{answer.question.criterion.metric} [95%]", "verdict"]
    rows = partial(_rows, metrics=metrics, names_baselines=_has_several_baselines(answer))
    return of_conditions(answer, header, rows, _legend(answer, scored))


def other_metrics_table(answer: Answer) -> AnswerTable:
    """The metrics for which the main table has no room. It has no rows if there are none."""
    metrics = [name for name in metric_names(answer) if name not in _main_metrics(answer)]

    def rows(condition: ConditionAnswer) -> list[list[str]]:
        return [_described(arm, metrics) for arm in condition.arms if arm.metrics.keys() & metrics]

    return of_conditions(answer, ["arm", *metrics], rows, [])


def measurements_table(answer: Answer) -> AnswerTable:
    """What each arm measured. It has no rows if none measured anything."""
    names = main_measurements(answer)

    def rows(condition: ConditionAnswer) -> list[list[str]]:
        arms = [arm for arm in condition.arms if arm.measurements]
        return [[arm.name, *(with_interval(arm.measurements.get(name)) for name in names)] for arm in arms]

    header = ["arm", *(measurement_label(answer, name) for name in names)]
    return of_conditions(answer, header, rows, measurements_legend(answer))


def of_conditions(
    answer: Answer, header: list[str], rows_of: Callable[[ConditionAnswer], list[list[str]]], legend: list[str]
) -> AnswerTable:
    """With a grid, a first column names the condition of each group."""
    has_grid = bool(answer.conditions[0].label)
    groups = []
    for condition in answer.conditions:
        rows = rows_of(condition)
        if has_grid:
            rows = [["" if number else condition.label, *row] for number, row in enumerate(rows)]
        if rows:
            groups.append(rows)
    return AnswerTable(["condition", *header] if has_grid else header, groups, "\n".join(legend))


def shown_arm(name: str) -> str:
    return "the model" if name == DEFAULT_ARM else name


def metric_names(answer: Answer) -> list[str]:
    """Those that any arm has."""
    return list(dict.fromkeys(name for one in answer.conditions for arm in one.arms for name in arm.metrics))


def _main_metrics(answer: Answer) -> list[str]:
    names, deciding = metric_names(answer), answer.question.criterion.metric
    if len(names) <= MAX_METRICS:
        return names
    return [deciding if deciding in names else names[0]]


def _described(arm: ArmSummary, metrics: list[str]) -> list[str]:
    return [arm.name, *(with_error(arm.metrics.get(name)) for name in metrics)]


def _has_several_baselines(answer: Answer) -> bool:
    first = answer.conditions[0].arms[0].name
    return any(comparison.baseline != first for comparison in answer.comparisons)


def _rows(condition: ConditionAnswer, metrics: list[str], names_baselines: bool) -> list[list[str]]:
    rows = []
    for arm in condition.arms:
        described = _described(arm, metrics)
        judged = [
            [one.baseline, difference_text(one), one.verdict or "none"] for one in condition.comparisons_of(arm.name)
        ]
        if not condition.comparisons:
            rows.append(described)
            continue
        for judgement in judged or [["", "", "baseline"]]:
            rows.append(described + (judgement if names_baselines else judgement[1:]))
            described = [""] * len(described)
    return rows


def _legend(answer: Answer, scored: list[ArmSummary]) -> list[str]:
    repeats, criterion = scored[0].repeats, answer.question.criterion
    lines = ["Test metrics of one fit." if repeats == 1 else f"Test metrics: mean of {repeats} repeats ± 95% interval."]
    if answer.comparisons:
        baseline = "the arm it is judged against" if _has_several_baselines(answer) else answer.comparisons[0].baseline
        lines.append(f"Δ is arm − {baseline}: {criterion.better} is better, and the margin is ±{criterion.margin:g}.")
    if (intervals := sum(comparison.low is not None for comparison in answer.comparisons)) > 1:
        lines.append(f"The {intervals} intervals of Δ hold together at 95%, so each is wider than it would be alone.")
    return lines


def with_error(metric: MetricSummary | None) -> str:
    if metric is None or metric.value is None:
        return ""
    if metric.low is None or metric.high is None:
        return f"{metric.value:.4g}"
    half_width = (metric.high - metric.low) / 2
    digits = decimals(half_width)
    return f"{metric.value:.{digits}f} ± {half_width:.{digits}f}"


def difference_text(comparison: Comparison) -> str:
    difference, low, high = comparison.difference, comparison.low, comparison.high
    if difference is None:
        return ""
    if low is None or high is None or low == high:
        return f"{difference:+.3g}"
    digits = decimals((high - low) / 2)
    return f"{difference:+.{digits}f} [{low:+.{digits}f}, {high:+.{digits}f}]"
