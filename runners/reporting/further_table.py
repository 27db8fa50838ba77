"""An answer's further verdicts as tables of text: in full, and in short."""

from collections import Counter, defaultdict

from ..analysis.answer import Answer, ConditionAnswer, FurtherComparison
from ..pipeline.kind import NO_SKILL_NAME
from .answer_table import AnswerTable, difference_text, of_conditions, shown_arm


def further_table(answer: Answer) -> AnswerTable:
    """A row for each comparison."""

    def rows(condition: ConditionAnswer) -> list[list[str]]:
        return [
            [one.arm, one.metric, one.baseline, difference_text(one), one.verdict or "none"]
            for one in condition.further
        ]

    legend = " ".join(["Δ is the arm less what it is set against.", _criteria(answer)])
    return of_conditions(answer, ["arm", "metric", "against", "Δ [95%]", "verdict"], rows, [legend, *_legend(answer)])


def further_summary(answer: Answer) -> AnswerTable:
    """A column for each arm, and a row for each metric and rival. It counts the verdicts of a grid's conditions."""
    found = defaultdict(lambda: defaultdict(list))
    for one in answer.further:
        found[one.metric, one.against_no_skill, one.baseline][one.arm].append(one)
    arms = [arm.name for arm in answer.conditions[0].arms if any(arm.name in row for row in found.values())]
    rows = [
        [f"{metric} against {rival}", *(_counted(row[arm], len(answer.conditions)) for arm in arms)]
        for (metric, _, rival), row in found.items()
    ]
    over = f", over the {len(answer.conditions)} conditions" if len(answer.conditions) > 1 else ""
    legend = [f"Further verdicts{over}. The report has their differences and intervals.", *_legend(answer)]
    return AnswerTable(["further verdicts", *map(shown_arm, arms)], [rows] if rows else [], "\n".join(legend))


def _counted(comparisons: list[FurtherComparison], conditions: int) -> str:
    counts = Counter(one.verdict for one in comparisons)
    if list(counts.values()) == [conditions]:
        return str(comparisons[0].verdict)
    return ", ".join(f"{count} {verdict}" for verdict, count in counts.most_common())


def _criteria(answer: Answer) -> str:
    shown = {one.metric for one in answer.further}
    return " ".join(
        f"In {criterion.metric}, {criterion.better} is better, and the margin is ±{criterion.margin:g}."
        for criterion in answer.question.criteria
        if criterion.metric in shown
    )


def _legend(answer: Answer) -> list[str]:
    lines = []
    if (intervals := sum(one.low is not None for one in answer.further)) > 1:
        apart = ", and do not widen those of the main table" if answer.comparisons else ""
        lines.append(f"These {intervals} intervals hold together at 95% among themselves{apart}.")
    name = answer.question.no_skill_name
    if name != NO_SKILL_NAME and any(one.against_no_skill for one in answer.further):
        lines.append(f"Here {name} is {NO_SKILL_NAME}.")
    for note in dict.fromkeys(one.note for one in answer.further if one.note):
        metrics = dict.fromkeys(one.metric for one in answer.further if one.note == note)
        lines.append(f"{', '.join(metrics)}: {note}")
    return lines
