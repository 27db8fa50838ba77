"""A study's history, the importance of its fields, and its Pareto front."""

import warnings
from pathlib import Path

import numpy as np
import optuna
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from optuna.trial import TrialState

from ...store.files import write_atomically
from .charts import arm_style, plain, png, style


def draw_study(study: optuna.Study, objectives: list[str], folder: Path) -> dict[str, Path]:
    complete = study.get_trials(states=[TrialState.COMPLETE])
    drawers = {"history": _history} | ({"pareto": _pareto} if len(objectives) > 1 else {})
    if len({trial.values[0] for trial in complete}) > 2:
        drawers["importance"] = _importance
    with style():
        for name, draw in drawers.items():
            figure = Figure(figsize=(5.6, 3.8), layout="constrained")
            draw(figure.subplots(), study, objectives)
            write_atomically(folder / f"{name}.png", png(figure))
    return {name: folder / f"{name}.png" for name in drawers}


def _scale(values: np.ndarray) -> str:
    return "log" if values.min() > 0 and values.max() > 10 * values.min() else "linear"


def _history(axes: Axes, study: optuna.Study, objectives: list[str]) -> None:
    numbers, values = np.array([(t.number, t.values[0]) for t in study.get_trials(states=[TrialState.COMPLETE])]).T
    better = np.minimum if study.directions[0] == optuna.study.StudyDirection.MINIMIZE else np.maximum
    axes.plot(numbers, values, linestyle="", label="trial", **arm_style(0))
    axes.step(numbers, better.accumulate(values), where="post", color=arm_style(1)["color"], label="best so far")
    for state, marker, label in ((TrialState.PRUNED, "v", "pruned"), (TrialState.FAIL, "x", "failed")):
        if stopped := [trial.number for trial in study.get_trials(states=[state])]:
            axes.plot(
                stopped,
                [1.0] * len(stopped),
                marker,
                color="0.4",
                label=label,
                transform=axes.get_xaxis_transform(),
                clip_on=False,
            )
    axes.set(xlabel="trial", ylabel=objectives[0], yscale=_scale(values))
    axes.locator_params(axis="x", integer=True)
    axes.figure.legend(loc="outside lower center", ncols=4)


def _importance(axes: Axes, study: optuna.Study, objectives: list[str]) -> None:
    # Optuna takes a low target as a good one.
    sign = 1 if study.directions[0] == optuna.study.StudyDirection.MINIMIZE else -1
    with warnings.catch_warnings(action="ignore"):
        evaluator = optuna.importance.PedAnovaImportanceEvaluator(target_quantile=0.3)
        shares = optuna.importance.get_param_importances(
            study, evaluator=evaluator, target=lambda t: sign * t.values[0]
        )
    axes.barh([plain(name) for name in shares][::-1], list(shares.values())[::-1], 0.5, color=arm_style(0)["color"])
    axes.set(xlabel=f"importance for {objectives[0]}\n(PED-ANOVA, which is rough with few trials)", xlim=(0, 1))


def _pareto(axes: Axes, study: optuna.Study, objectives: list[str]) -> None:
    first, second = np.array([trial.values[:2] for trial in study.get_trials(states=[TrialState.COMPLETE])]).T
    front = sorted(study.best_trials, key=lambda trial: trial.values[1])
    axes.plot(second, first, "o", color="0.7", label="trial")
    axes.plot(
        [trial.values[1] for trial in front], [trial.values[0] for trial in front], label="Pareto front", **arm_style(1)
    )
    for trial in front:
        axes.annotate(
            str(trial.number), (trial.values[1], trial.values[0]), xytext=(-5, -11), textcoords="offset points"
        )
    axes.set(xlabel=objectives[1], ylabel=objectives[0], xscale=_scale(second), yscale=_scale(first))
    axes.legend()
