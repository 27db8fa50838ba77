"""`dmreg study`: run or resume a spec's search. Trials see validation data only, and the best is then tested."""

from collections.abc import Iterable
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import optuna
import pandas as pd
from optuna.trial import FrozenTrial, TrialState

from ... import specs
from ...registry.studies import alone_with, open_study, storage_url
from ...registry.tracking.store import explained, without_credentials
from ...specs.errors import InputError, RunError
from ...specs.loading.reading import dump
from ...specs.runs import changed
from ...store.files import file_name
from ...store.home import Home
from ...store.outputs import drafts_for, set_aside_foreign
from ..execution.backend import Backend
from ..execution.choosing import open_backend
from ..execution.runs import prepare
from ..pipeline.plan import Plan
from ..reporting.study_figures import draw_study
from .result import Result
from .run import Search, run_on
from .search.checks import checked_probes, fingerprint, objectives
from .search.proposals import Space
from .search.trials import TrialRunner


@dataclass(frozen=True)
class StudyResult:
    """What `study` returns."""

    name: str
    storage: str  # for optuna.load_study
    objectives: list[str]
    records: list[dict[str, Any]]  # one for each trial
    best: dict[str, Any]  # with several objectives, the best on the first
    pareto: list[int]  # the numbers of the trials that no other beats on every objective
    best_spec: Path
    figures: dict[str, Path]
    test: Result  # the best trial's run

    @property
    def trials(self) -> pd.DataFrame:
        """A row for each trial, with a column for each searched field."""
        return pd.DataFrame([record | record["params"] for record in self.records])

    def as_json(self) -> dict[str, Any]:
        listed = {name: value for name, value in vars(self).items() if name not in ("records", "test")}
        return {"trials": self.records} | listed | {"test": self.test.as_json()}


def study(
    spec: specs.SpecSource,
    overrides: Iterable[str] = (),
    *,
    trials: int | None = None,
    device: str = "auto",
    home: str | PathLike[str] | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    cluster: str | PathLike[str] | None = None,
    quiet: bool = False,
) -> StudyResult:
    """Searches until the study has `trials` in all, by default the spec's, and runs the best on the test data."""
    spec = specs.load(spec, overrides)
    if spec.arms or spec.grid:
        raise InputError(
            "A study searches one setting, so it takes no arms or grid. Add --set arms=null --set grid=null."
        )
    if not spec.search.space:
        raise InputError("The spec has no search.space, so there is nothing to search.")
    place = Home(home)
    with (
        open_backend(
            place, quiet=quiet, device=device, workers=workers, scheduler=scheduler, cluster=cluster
        ) as backend,
        explained("The study's store"),
    ):
        space = Space(spec)
        base = Plan(spec, place, tested=False)
        prepare(base, backend)
        directions = objectives(base)
        marks = fingerprint(base, checked_probes(base, backend), directions)
        url = storage_url(place)
        with alone_with(place, url, spec.name):
            stored = open_study(url, spec.name, list(directions.values()), marks)
            backend.progress.say(f"optuna.load_study(study_name={spec.name!r}, storage={without_credentials(url)!r})")
            TrialRunner(base, space, directions, backend).fill(stored, trials or spec.search.trials)
        return _conclude(spec, space, directions, stored, without_credentials(url), backend)


def _conclude(
    spec: specs.Spec, space: Space, directions: dict[str, str], stored: optuna.Study, url: str, backend: Backend
) -> StudyResult:
    best = _best_trial(stored, directions)
    best_spec = changed(spec, space.values(best.params))
    folder = backend.home.root / "studies" / file_name(spec.name)
    with drafts_for(folder, is_input=lambda path: False) as drafts:
        (drafts / "best.yaml").write_text(dump(best_spec.model_dump(mode="json", exclude={"search"})), "utf-8")
        figures = {name: folder / f"{name}.png" for name in draw_study(stored, list(directions), drafts)}
        for kept in set_aside_foreign(folder, drafts):
            backend.progress.say(f"A file that dmreg did not write was in the way, and is now {kept}")
    test = run_on(backend, specs.check(best_spec), search=Search(spec, list(figures.values())))
    run_id = str(test.outcomes[0].run_id)
    records = [_record(trial, space) for trial in stored.trials]
    # The best trial's run on the test data holds all that the trial's own does, and can be promoted.
    records[best.number]["run_id"] = run_id
    pareto = [trial.number for trial in stored.best_trials]
    return StudyResult(
        spec.name, url, list(directions), records, records[best.number], pareto, folder / "best.yaml", figures, test
    )


def _best_trial(stored: optuna.Study, directions: dict[str, str]) -> FrozenTrial:
    """On the first objective; the others break ties."""

    def costs(trial: FrozenTrial) -> list[float]:
        pairs = zip(trial.values, directions.values(), strict=True)
        return [value if direction == "minimize" else -value for value, direction in pairs]

    complete = stored.get_trials(states=[TrialState.COMPLETE])
    if not complete:
        error = stored.trials[-1].user_attrs["error"]
        raise RunError(f"No trial of {stored.study_name} finished. The last failed with: {error}")
    return min(complete, key=costs)


def _record(trial: FrozenTrial, space: Space) -> dict[str, Any]:
    value = trial.values if trial.state == TrialState.COMPLETE else None
    return {
        "number": trial.number,
        "state": trial.state.name,
        "params": space.values(trial.params),
        "value": value[0] if value and len(value) == 1 else value,
        "run_id": trial.user_attrs["run_id"],
        "error": trial.user_attrs["error"],
    }
