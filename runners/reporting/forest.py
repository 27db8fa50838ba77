"""The figure of an answer itself: each difference, with its interval."""

from matplotlib.figure import Figure

from ...specs.runs import condition_label
from ..analysis.answer import Answer
from .charts import arm_style, plain

MAX_ROWS = 200


def forest_plot(answer: Answer) -> Figure | None:
    arms = [arm.name for arm in answer.conditions[0].arms]
    rows = [
        (arms.index(comparison.arm), comparison, comparison.difference)
        for comparison in answer.comparisons
        if comparison.difference is not None
    ]
    if not rows or len(rows) > MAX_ROWS:
        return None
    criterion = answer.question.criterion
    figure = Figure(figsize=(8, 1.2 + 0.32 * len(rows)), layout="constrained")
    axes = figure.subplots()
    axes.axvspan(-criterion.margin, criterion.margin, color="0.9")
    axes.axvline(0, color="0.3", linewidth=0.8)
    names = []
    for place, (arm_number, comparison, difference) in enumerate(rows):
        axes.plot(difference, place, markersize=6, **arm_style(arm_number))
        if comparison.low is not None and comparison.high is not None:
            axes.hlines(place, comparison.low, comparison.high, color=arm_style(arm_number)["color"], linewidth=2)
        names.append(
            ", ".join(
                filter(None, [f"{comparison.arm} − {comparison.baseline}", condition_label(comparison.condition)])
            )
        )
    axes.set_yticks(range(len(rows)), map(plain, names))
    axes.set_ylim(len(rows) - 0.4, -0.6)
    label = answer.question.metric_labels.get(criterion.metric, criterion.metric)
    axes.set_xlabel(plain(f"difference in {label} ({criterion.better} is better)"))
    return figure
