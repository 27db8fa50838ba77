"""The figure of an answer itself: each difference, with its interval."""

from collections import defaultdict

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.transforms import blended_transform_factory

from ...specs.runs import condition_label
from ..analysis.answer import Answer, Comparison
from .charts import ArmName, arm_names, new_figure, plain

MAX_ROWS = 200
LINE_INCHES = 0.19  # the vertical axis counts lines of text
CONDITION_LETTERS = 20


def forest_plot(answer: Answer) -> Figure | None:
    """A heading for each pair of arms, and under it a row for each condition."""
    by_pair = defaultdict(list)
    for comparison in answer.comparisons:
        if comparison.difference is not None:
            by_pair[comparison.arm, comparison.baseline].append(comparison)
    if not 0 < sum(map(len, by_pair.values())) <= MAX_ROWS:
        return None
    arms = arm_names([arm.name for arm in answer.conditions[0].arms])
    criterion = answer.question.criterion
    figure = new_figure(1)
    axes = figure.subplots()
    from_the_edge = blended_transform_factory(figure.transFigure, axes.transData)
    depth = 0.0
    labels = {}
    for (arm, baseline), comparisons in by_pair.items():
        heading = plain(f"{arm} against {baseline}", 48)
        axes.text(0.015, depth + 0.4, heading, transform=from_the_edge, va="top", in_layout=False)
        top = depth = depth + _lines(heading) + 0.5
        for comparison in comparisons:
            label = plain(condition_label(comparison.condition), CONDITION_LETTERS)
            height = _lines(label) + 0.2
            labels[depth + height / 2] = label
            _interval(axes, comparison, depth + height / 2, arms[arm])
            depth += height
        axes.fill_betweenx([top, depth], -criterion.margin, criterion.margin, color="0.88", linewidth=0, zorder=0)
        axes.vlines(0, top, depth, color="0.3", linewidth=0.8, zorder=1)
    axes.set_yticks(list(labels), list(labels.values()), color="0.3")
    axes.tick_params(left=False)
    axes.spines["left"].set_visible(False)
    axes.locator_params(axis="x", nbins=4)
    axes.set_ylim(depth + 0.3, 0)
    metric = answer.question.metric_labels.get(criterion.metric, criterion.metric)
    axes.set_xlabel(f"{plain(f'difference in {metric}')}\n({criterion.better} is better)")
    figure.set_figheight(0.8 + LINE_INCHES * depth)
    return figure


def _lines(text: str) -> int:
    return text.count("\n") + 1


def _interval(axes: Axes, comparison: Comparison, place: float, arm: ArmName) -> None:
    axes.plot([comparison.difference or 0], [place], markersize=6, **arm.points)
    if comparison.low is not None and comparison.high is not None:
        axes.hlines(place, comparison.low, comparison.high, color=arm.colour, linewidth=2)
