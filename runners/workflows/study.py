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
from ...registry.tracking.store import TrackingStore, explained, without_credentials
from ...registry.tracking.trials import mark_best, mark_searched, mark_tested
from ...specs.errors import InputError
from ...specs.runs import changed
from ...store.files import file_name
from ...store.home import Home
from ..execution.backend import Backend
from ..execution.choosing import open_backend
from ..execution.runs import prepare
from ..pipeline.plan import Plan
from .result import Result
from .run import RunFailed, Search, run_on
from .search.checks import checked_probes, fingerprint, objectives, require_objectives
from .search.findings import best_trial, view_of, write_files
from .search.space import Space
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
    table: Path  # of the trials, as CSV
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
        probes = checked_probes(base, backend)
        require_objectives(probes or [base], directions)
        marks = fingerprint(base, probes, directions)
        url = storage_url(place)
        runner = TrialRunner(base, space, directions, backend)
        with alone_with(place, url, spec.name):
            stored = open_study(url, spec.name, list(directions.values()), marks, runner.confirm)
            backend.progress.say(f"optuna.load_study(study_name={spec.name!r}, storage={without_credentials(url)!r})")
            runner.fill(stored, trials or spec.search.trials)
            return _conclude(space, directions, stored, without_credentials(url), backend)


def _conclude(
    space: Space, directions: dict[str, str], stored: optuna.Study, url: str, backend: Backend
) -> StudyResult:
    name = space.spec.name
    records = [_record(trial, space) for trial in stored.trials]
    best = records[best_trial(stored).number]
    store = TrackingStore(backend.home)
    with store.explained():
        mark_searched(store, name, filter(None, (record["run_id"] for record in records)), list(space.search.space))
        mark_best(store, name, best["run_id"])

    best_spec = changed(space.spec, best["params"])
    view = view_of(stored, space, directions)
    files = write_files(view, best_spec, backend.home.root / "studies" / file_name(name), backend.progress.say)
    # The answer's spec runs the trials that there are, whatever number was asked for.
    searched = space.spec.model_copy(update={"search": space.search.model_copy(update={"trials": len(records)})})
    test = _test(best_spec, Search(searched, [*files.figures.values(), files.table]), store, backend)
    # The best trial's run on the test data holds all that the trial's own does, and can be promoted.
    best["run_id"] = str(test.outcomes[0].run_id)
    pareto = [trial.number for trial in stored.best_trials]
    return StudyResult(
        name, url, list(directions), records, best, pareto, files.best_spec, files.figures, files.table, test
    )


def _test(best: specs.Spec, search: Search, store: TrackingStore, backend: Backend) -> Result:
    try:
        result = run_on(backend, specs.check(best), search=search)
    except RunFailed:
        with store.explained():
            mark_tested(store, best.name, None)
        raise
    with store.explained():
        mark_tested(store, best.name, result.outcomes[0].run_id)
    return result


def _record(trial: FrozenTrial, space: Space) -> dict[str, Any]:
    value = trial.values if trial.state == TrialState.COMPLETE else None
    return {
        "number": trial.number,
        "state": trial.state.name,
        "params": dict(space.values(trial.params)),
        "value": value[0] if value and len(value) == 1 else value,
        "run_id": trial.user_attrs["run_id"],
        "error": trial.user_attrs["error"],
    }
