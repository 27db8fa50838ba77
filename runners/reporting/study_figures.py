"""A study's figures: its history, its objective against each field, its fields' importance and its Pareto front."""

import textwrap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

from ...specs.runs import value_label
from ...specs.search import Dimension
from ...store.files import file_name
from .charts import plain, png, style
from .study_trials import Standing, Trial

WIDTH, HEIGHT = 4.6, 3.4  # inches, with one panel
LINE_LENGTH = 40  # the letters that fit across a figure
LABEL_LENGTH = 22  # the letters in a line of a label that takes room from the axes
INCHES_PER_LETTER = 0.08
MAX_TICKS = 8
ABOVE_THE_AXES = {Standing.PRUNED: 1.05, Standing.FAILED: 1.11}  # where trials without a value are marked
# Without the colours that stand for arms elsewhere in a report.
MARKS: dict[Standing, dict[str, Any]] = {
    Standing.FINISHED: {"marker": "o", "color": "0.55", "markersize": 5},
    Standing.PARETO: {"marker": "D", "color": "black", "markersize": 5},
    Standing.BEST: {"marker": "*", "color": "black", "markersize": 13},
    Standing.PRUNED: {"marker": "v", "color": "0.3", "markersize": 6, "markerfacecolor": "none"},
    Standing.FAILED: {"marker": "x", "color": "0.3", "markersize": 6},
}
SLICE = "objective_by_"  # starts the name of each field's figure
UNFINISHED = "A trial that was pruned or failed has no score, and is marked above the axes."
CAPTIONS = {
    "history": f"Each trial's score on the validation data, in the order of the search. {UNFINISHED}",
    SLICE: "The same scores against one searched field. Any other searched fields differ between the points too.",
    "pareto": "The first two objectives. A trial is on the Pareto front if no other beats it on every objective.",
    "importance": "How much each field sets the best trials apart. The shares add up to 1, and are rough.",
}


@dataclass(frozen=True)
class StudyView:
    trials: Sequence[Trial]
    space: Mapping[str, Dimension]
    objectives: Mapping[str, str]  # the direction of each
    importances: Mapping[str, float]  # of each field; empty where they cannot be told


def draw_study(study: StudyView, folder: Path) -> list[str]:
    """Saves NAME.png into `folder` for each name that it returns."""
    names = []
    with style():
        for name, figure in study_figures(study):
            figure.draw_without_rendering()  # the layout needs two passes where the first changes the ticks
            (folder / f"{name}.png").write_bytes(png(figure))
            names.append(name)
    return names


def study_caption(name: str) -> str:
    return CAPTIONS[SLICE if name.startswith(SLICE) else name]


def study_figures(study: StudyView) -> Iterator[tuple[str, Figure]]:
    yield "history", _history(study)
    for field, dimension in study.space.items():
        yield SLICE + file_name(field.replace(".", "-")), _slice(study, field, dimension)
    if len(study.objectives) > 1:
        yield "pareto", _pareto(study)
    if study.importances:
        yield "importance", _importance(study)


def _history(study: StudyView) -> Figure:
    axes = _objectives_against(study, [trial.number for trial in study.trials], "trial")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return _figure_of(axes)


def _slice(study: StudyView, field: str, dimension: Dimension) -> Figure:
    values = [trial.fields[field] for trial in study.trials]
    if dimension.choices is not None:
        return _choice_slice(study, field, values)
    axes = _objectives_against(study, values, field)
    if dimension.log:
        axes.set_xscale("log")
        _tick_logarithmically(axes.xaxis, values)
    elif all(isinstance(value, int) for value in values):
        tried = sorted(set(values))
        if dimension.step and len(tried) <= MAX_TICKS:
            axes.set_xticks(tried)
        else:
            axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    return _figure_of(axes)


def _choice_slice(study: StudyView, field: str, values: Sequence[Any]) -> Figure:
    labels = [f"{value:.4g}" if isinstance(value, float) else value_label(value) for value in values]
    are_numbers = all(isinstance(value, int | float) for value in values)
    ordered = sorted(zip(values if are_numbers else labels, labels, strict=True))
    ticks = list(dict.fromkeys(label for _, label in ordered))
    axes = _objectives_against(study, [ticks.index(label) for label in labels], field)
    room = LINE_LENGTH // len(ticks) - 2
    longest_word = max(len(word) for label in ticks for word in label.split(" "))
    if longest_word <= room:
        axes.set_xticks(range(len(ticks)), [_wrapped(label, room) for label in ticks])
    else:
        axes.set_xticks(range(len(ticks)), [_wrapped(label, LABEL_LENGTH) for label in ticks], rotation=90)
        letters = min(max(map(len, ticks)), LABEL_LENGTH)
        _figure_of(axes).set_figheight(_figure_of(axes).get_figheight() + INCHES_PER_LETTER * letters)
    axes.set_xlim(-0.5, len(ticks) - 0.5)
    return _figure_of(axes)


def _objectives_against(study: StudyView, places: Sequence[float], label: str) -> Axes:
    """A panel for each objective, one above another. Returns the lowest."""
    count = len(study.objectives)
    figure = Figure(figsize=(WIDTH, HEIGHT + 1.8 * (count - 1)), layout="constrained")
    panels = figure.subplots(count, sharex=True, squeeze=False)[:, 0]
    placed = list(zip(places, study.trials, strict=True))
    for objective, axes in enumerate(panels):
        _plot_finished(axes, study, [(place, trial) for place, trial in placed if trial.values], objective)
    top = panels[0]
    for standing, height in ABOVE_THE_AXES.items():
        if unfinished := [place for place, trial in placed if trial.standing is standing]:
            heights = [height] * len(unfinished)
            options = {"transform": top.get_xaxis_transform(), "clip_on": False} | MARKS[standing]
            top.plot(unfinished, heights, linestyle="", label=str(standing), **options)
    _add_legend(top)
    panels[-1].set_xlabel(_in_lines(label, LINE_LENGTH))
    return panels[-1]


def _plot_finished(axes: Axes, study: StudyView, placed: Sequence[tuple[float, Trial]], objective: int) -> None:
    for standing, mark in MARKS.items():
        if points := [(place, trial.values[objective]) for place, trial in placed if trial.standing is standing]:
            axes.plot(*zip(*points, strict=True), linestyle="", label=str(standing), **mark)
    axes.margins(0.07)
    axes.set_ylabel(_objective_label(study, objective, "\n"))
    if _spans_a_decade(values := [trial.values[objective] for _, trial in placed]):
        axes.set_yscale("log")
        _tick_logarithmically(axes.yaxis, values)


def _pareto(study: StudyView) -> Figure:
    """Of the first two objectives."""
    axes = Figure(figsize=(WIDTH, HEIGHT), layout="constrained").subplots()
    placed = [(trial.values[1], trial) for trial in study.trials if trial.values]
    _plot_finished(axes, study, placed, 0)
    axes.set_xlabel(_objective_label(study, 1, " "))
    if _spans_a_decade(places := [place for place, _ in placed]):
        axes.set_xscale("log")
        _tick_logarithmically(axes.xaxis, places)
    _add_legend(axes)
    return _figure_of(axes)


def _importance(study: StudyView) -> Figure:
    fields = sorted(study.importances, key=study.importances.__getitem__)
    figure = Figure(figsize=(WIDTH, 1.2 + 0.55 * len(fields)), layout="constrained")
    axes = figure.subplots()
    bars = axes.barh(range(len(fields)), [study.importances[field] for field in fields], 0.6, color="0.55")
    axes.bar_label(bars, fmt="{:.2f}", padding=3)
    axes.set_yticks(range(len(fields)), [_in_lines(field, LABEL_LENGTH) for field in fields])
    axes.set_xlim(0, 1.1)
    figure.supxlabel(f"importance for {plain(next(iter(study.objectives)))}", fontsize=10)
    return figure


def _tick_logarithmically(axis: Axis, values: Sequence[float]) -> None:
    """Over a short range matplotlib would label one tick, or crowd the axis with labels such as 6 × 10⁻¹."""
    ratio = max(values) / min(values)
    if ratio < 10:
        axis.set_major_locator(MaxNLocator(6))
    elif ratio < 300:
        axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axis.set_major_formatter("{x:g}")
    axis.set_minor_locator(NullLocator())


def _add_legend(axes: Axes) -> None:
    _figure_of(axes).legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=3, columnspacing=1)


def _objective_label(study: StudyView, objective: int, separator: str) -> str:
    name, direction = list(study.objectives.items())[objective]
    return f"{plain(name)}{separator}({'lower' if direction == 'minimize' else 'higher'} is better)"


def _spans_a_decade(values: Sequence[float]) -> bool:
    return min(values) > 0 and max(values) > 10 * min(values)


def _wrapped(text: str, letters: int) -> str:
    return "\n".join(map(plain, textwrap.wrap(text, letters)))


def _in_lines(field: str, letters: int) -> str:
    """A long dotted name, with a line for each part."""
    lines = [field] if len(field) <= letters else field.replace(".", ".\n").splitlines()
    return "\n".join(map(plain, lines))


def _figure_of(axes: Axes) -> Figure:
    figure = axes.get_figure(root=True)
    assert figure is not None
    return figure
