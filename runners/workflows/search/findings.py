"""What a study found: its best trial, and the files that show how it got there."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import optuna
from optuna.trial import FrozenTrial, TrialState

from .... import specs
from ....registry.tracking.store import without_credentials
from ....specs.errors import RunError
from ....specs.loading.reading import dump
from ....store.outputs import LEDGER, drafts_for, remove_outdated, set_aside_foreign
from ...pipeline.tables import write_csv
from ...reporting.study_figures import StudyView, draw_study
from ...reporting.study_trials import Standing, Trial, trials_table
from .space import Space

BEST_SPEC, TABLE = "best.yaml", "trials.csv"
FIRST_RELEASE_FIGURES = ("history.png", "importance.png", "pareto.png")


@dataclass(frozen=True)
class StudyFiles:
    best_spec: Path
    table: Path
    figures: dict[str, Path]


def best_trial(stored: optuna.Study) -> FrozenTrial:
    """On the first objective; the others break ties."""
    complete = stored.get_trials(states=[TrialState.COMPLETE])
    if not complete:
        error = stored.trials[-1].user_attrs["error"]
        raise RunError(f"No trial of {stored.study_name} finished. The last failed with: {error}")
    return min(complete, key=lambda trial: _costs(stored, trial))


def view_of(stored: optuna.Study, space: Space, directions: Mapping[str, str]) -> StudyView:
    best = best_trial(stored).number
    front = {trial.number for trial in stored.best_trials} if len(directions) > 1 else set()

    def standing(trial: FrozenTrial) -> Standing:
        if trial.state != TrialState.COMPLETE:
            return Standing.PRUNED if trial.state == TrialState.PRUNED else Standing.FAILED
        if trial.number == best:
            return Standing.BEST
        return Standing.PARETO if trial.number in front else Standing.FINISHED

    def shown(trial: FrozenTrial) -> Trial:
        values = trial.values if trial.state == TrialState.COMPLETE else []
        error = trial.user_attrs["error"]
        fields = space.values(trial.params)
        return Trial(trial.number, standing(trial), fields, values, error and without_credentials(error))

    return StudyView(list(map(shown, stored.trials)), space.search.space, directions, _importances(stored, space))


def write_files(view: StudyView, best: specs.Spec, folder: Path, say: Callable[[str], None]) -> StudyFiles:
    """They replace all that an earlier command wrote there."""
    if not (folder / LEDGER).exists():  # dmreg 0.1 kept no list of what it wrote
        for name in FIRST_RELEASE_FIGURES:
            (folder / name).unlink(missing_ok=True)
    with drafts_for(folder, is_input=lambda path: False) as drafts:
        (drafts / BEST_SPEC).write_text(dump(best.model_dump(mode="json", exclude={"search"})), "utf-8")
        write_csv(trials_table(view.trials, list(view.objectives)), drafts / TABLE)
        figures = {name: folder / f"{name}.png" for name in draw_study(view, drafts)}
        remove_outdated(folder, drafts)
        for kept in set_aside_foreign(folder, drafts):
            say(f"A file that dmreg did not write was in the way, and is now {kept}")
    return StudyFiles(folder / BEST_SPEC, folder / TABLE, figures)


def _costs(stored: optuna.Study, trial: FrozenTrial) -> list[float]:
    """Its objectives, turned so that lower is better."""
    pairs = zip(trial.values, stored.directions, strict=True)
    return [value if direction == optuna.study.StudyDirection.MINIMIZE else -value for value, direction in pairs]


def _importances(stored: optuna.Study, space: Space) -> dict[str, float]:
    """For the first objective. They add up to 1, so a lone field's would say nothing."""
    values = {trial.values[0] for trial in stored.get_trials(states=[TrialState.COMPLETE])}
    if len(values) < 3 or len(space.distributions) < 2:
        return {}
    with warnings.catch_warnings(action="ignore"):  # that it is experimental
        evaluator = optuna.importance.PedAnovaImportanceEvaluator(target_quantile=0.3)
        return optuna.importance.get_param_importances(
            stored, evaluator=evaluator, target=lambda trial: _costs(stored, trial)[0]
        )
