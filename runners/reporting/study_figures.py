"""A study's history, the importance of its fields, and its Pareto front, as Optuna draws them."""

import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import optuna
from matplotlib import pyplot
from matplotlib.axes import Axes
from optuna.trial import FrozenTrial, TrialState
from optuna.visualization import matplotlib as plots

from .charts import png, style

FIGURE_INCHES = (6.4, 4)


def draw_study(study: optuna.Study, objectives: list[str], folder: Path) -> list[str]:
    """Saves NAME.png into `folder` for each name that it returns."""
    names = []
    # Optuna's plots change the style of the whole process, and warn that they are experimental.
    with style(), pyplot.ioff(), warnings.catch_warnings(action="ignore"):
        for name, axes in _plots(study, objectives):
            figure = axes.get_figure(root=True)
            assert figure is not None
            figure.set(size_inches=FIGURE_INCHES, layout_engine="constrained")
            (folder / f"{name}.png").write_bytes(png(figure))
            pyplot.close(figure)
            names.append(name)
    return names


def _plots(study: optuna.Study, objectives: list[str]) -> Iterator[tuple[str, Axes]]:
    values = np.array([trial.values[0] for trial in study.get_trials(states=[TrialState.COMPLETE])])
    yield "history", _history(study, objectives, values)
    if len(objectives) > 1:
        yield "pareto", plots.plot_pareto_front(study, target_names=objectives[:2], targets=lambda t: t.values[:2])
    if len(set(values)) > 2:
        yield "importance", _importance(study, objectives[0])


def _history(study: optuna.Study, objectives: list[str], values: np.ndarray) -> Axes:
    target = (lambda trial: trial.values[0]) if len(objectives) > 1 else None
    axes = plots.plot_optimization_history(study, target=target, target_name=objectives[0])
    # Optuna leaves out the trials that did not finish, and lists infeasible ones, of which dmreg has none.
    for state, marker, label in ((TrialState.PRUNED, "v", "pruned"), (TrialState.FAIL, "x", "failed")):
        if numbers := [trial.number for trial in study.get_trials(states=[state])]:
            top_edge = axes.get_xaxis_transform()
            axes.plot(numbers, [1] * len(numbers), marker, color="0.4", label=label, transform=top_edge, clip_on=False)
    shown = [handle for handle in axes.get_legend_handles_labels()[0] if "Infeasible" not in str(handle.get_label())]
    axes.legend(handles=shown, bbox_to_anchor=(1, 1), loc="upper left")
    axes.locator_params(axis="x", integer=True)
    if values.min() > 0 and values.max() > 10 * values.min():
        axes.set_yscale("log")
    return axes


def _importance(study: optuna.Study, objective: str) -> Axes:
    def cost(trial: FrozenTrial) -> float:
        """Optuna takes a low target for a good one."""
        is_minimised = study.directions[0] == optuna.study.StudyDirection.MINIMIZE
        return trial.values[0] if is_minimised else -trial.values[0]

    evaluator = optuna.importance.PedAnovaImportanceEvaluator(target_quantile=0.3)
    axes = plots.plot_param_importances(study, evaluator=evaluator, target=cost, target_name=objective)
    axes.set_xlabel("importance (PED-ANOVA, which is rough with few trials)")
    return axes
