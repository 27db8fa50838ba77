"""Runs or resumes a spec's Optuna search. Trials see validation data only, and the best is then run on the test."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from os import PathLike
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any

import optuna
from optuna.trial import FrozenTrial, TrialState

from ... import specs
from ...registry.studies import alone_with, open_study, storage_url
from ...registry.tracking.store import Tracking, explained, without_credentials
from ...specs.errors import InputError, RunError, Stopped
from ...specs.loading.reading import dump
from ...specs.runs import changed
from ...store.files import file_name
from ...store.home import Home
from ...store.outputs import drafts_for, set_aside_foreign
from .. import interrupts
from ..execution.backend import Site
from ..execution.connecting import open_site
from ..execution.resources import NoMemory, require_memory
from ..pipeline.plan import Plan
from ..reporting.study_figures import draw_study
from . import run as driver
from .recording.recorder import Scribe
from .result import Result
from .search.checks import fingerprint, objectives, require_same_targets
from .search.proposals import Pruning, Space

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class StudyResult:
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
    def trials(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame([record | record["params"] for record in self.records])

    def as_json(self) -> dict[str, Any]:
        listed = {name: value for name, value in vars(self).items() if name not in ("records", "test")}
        return {"trials": self.records} | listed | {"test": self.test.as_json()}


def study(
    spec: specs.Spec | str | PathLike[str],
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
    """Goes on until the study has `trials` in all, by default the spec's."""
    spec = specs.check(spec, overrides) if isinstance(spec, specs.Spec) else specs.load(spec, overrides)
    if spec.arms or spec.grid:
        raise InputError(
            "A study searches one setting, so it takes no arms or grid. Add --set arms=null --set grid=null."
        )
    if not spec.search.space:
        raise InputError("The spec has no search.space, so there is nothing to search.")
    place = Home(home)
    with (
        place.shelf.in_use(),
        open_site(place, quiet, device, workers, scheduler, cluster) as site,
        explained("The study's store"),
    ):
        space, (base, _) = Space(spec), driver.prepare(spec, site, tested=False)
        directions = objectives(base)
        probes = [
            (field, plan)
            for field, dimension in spec.search.space.items()
            for value in dimension.probes
            if (plan := _plan_or_none(spec, {field: value}, place))
        ]
        for field, plan in probes:
            require_same_targets(base, plan, field)
            for check in plan.runs[0].stages.search_checks:
                site.executor(plan.graph).ensure(check)
        marks, url = fingerprint(base, [plan for _, plan in probes], directions), storage_url(place)
        with alone_with(place, url, spec.name):
            stored = open_study(url, spec.name, list(directions.values()), marks)
            site.progress.say(f"optuna.load_study(study_name={spec.name!r}, storage={without_credentials(url)!r})")
            _TrialRunner(base, space, directions, site).fill(stored, trials or spec.search.trials)
        return _conclude(spec, space, directions, stored, without_credentials(url), site)


def _conclude(
    spec: specs.Spec, space: Space, directions: dict[str, str], stored: optuna.Study, url: str, site: Site
) -> StudyResult:
    place, finished = site.home, stored.trials
    complete = [trial for trial in finished if trial.state == TrialState.COMPLETE]
    if not complete:
        raise RunError(f"No trial of {spec.name} finished. The last failed with: {finished[-1].user_attrs['error']}")
    signs = [1 if direction == "minimize" else -1 for direction in directions.values()]
    best = min(complete, key=lambda trial: [sign * value for sign, value in zip(signs, trial.values, strict=True)])
    best_spec, folder = changed(spec, space.values(best.params)), place.root / "studies" / file_name(spec.name)
    with drafts_for(folder, is_input=lambda path: False) as drafts:
        (drafts / "best.yaml").write_text(dump(best_spec.model_dump(mode="json", exclude={"search"})), "utf-8")
        figures = {name: folder / path.name for name, path in draw_study(stored, list(directions), drafts).items()}
        for kept in set_aside_foreign(folder, drafts):
            site.progress.say(f"A file that dmreg did not write was in the way, and is now {kept}")
    test = driver.run_at(site, specs.check(best_spec))
    tracking = Tracking(place)
    with tracking.explained():
        for path in figures.values():
            tracking.client.log_artifact(str(test.outcomes[0].run_id), str(path), "study")
    records = [_record(trial, space) for trial in finished]
    # The best trial's run on the test data holds all that the trial's own does, and can be promoted.
    records[best.number]["run_id"] = test.outcomes[0].run_id
    pareto = [trial.number for trial in stored.best_trials]
    return StudyResult(
        spec.name, url, list(directions), records, records[best.number], pareto, folder / "best.yaml", figures, test
    )


def _plan_or_none(spec: specs.Spec, values: dict[str, Any], home: Home) -> Plan | None:
    """A value that is impossible with the base spec may still be possible in a trial."""
    try:
        return Plan(specs.check(changed(spec, values)), home, tested=False)
    except InputError:
        return None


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


@dataclass(frozen=True)
class _TrialRunner:
    base: Plan
    space: Space
    directions: dict[str, str]  # by objective
    site: Site

    def fill(self, study: optuna.Study, trials: int) -> None:
        """A batch follows from the batches before it alone, so neither workers nor a resume can change a trial."""
        size = self.base.spec.search.batch
        while (done := len(finished := study.trials)) < trials:
            earlier = finished[: done - done % size]
            batch = [trial.params for trial in finished[len(earlier) :]]
            while len(batch) < min(size, trials - len(earlier)):
                batch.append(self.space.propose(earlier, list(self.directions.values()), batch))
            numbered = list(enumerate(batch, len(earlier)))[done - len(earlier) :]
            for trial in self.site.map(partial(self.run, earlier), numbered):
                study.add_trial(trial)

    def run(self, earlier: list[FrozenTrial], numbered: tuple[int, dict[str, Any]]) -> FrozenTrial:
        number, params = numbered
        about: dict[str, Any] = {"run_id": None, "error": None}
        state, values, curve = self._attempt(number, earlier, self.space.values(params), about)
        shown = ", ".join(f"{value:.4g}" for value in values) if values else about["error"] or "pruned"
        self.site.progress.say(f"Trial {number}, {json.dumps(self.space.values(params))}: {shown}")
        return optuna.trial.create_trial(
            state=state,
            values=values,
            params=params,
            distributions=self.space.distributions,
            user_attrs=about,
            intermediate_values=curve,
        )

    def _attempt(
        self, number: int, finished: list[FrozenTrial], changes: dict[str, Any], about: dict[str, Any]
    ) -> tuple[TrialState, list[float] | None, dict[int, float]]:
        """With repeats, an objective is their mean, and the first alone can be pruned."""
        try:
            spec = specs.check(changed(self.base.spec, changes).model_copy(update={"arms": {f"trial-{number}": {}}}))
            plan = Plan(spec, self.site.home, tested=False)
        except (InputError, ValueError) as error:
            interrupts.check()
            about["error"] = " ".join(problem.message for problem in getattr(error, "problems", ())) or str(error)
            return TrialState.FAIL, None, {}
        require_same_targets(self.base, plan, " with ".join(changes))
        executor, first = self.site.executor(plan.graph), plan.runs[0]
        scribe, pruning = (
            Scribe(plan, executor),
            Pruning(finished, plan.kind.curve or "", first.stages.fit.cost.steps or 1),
        )
        try:
            require_memory([run.score for run in plan.runs], plan.graph, executor.cache, self.site.memory())
            for check in plan.checks:
                executor.ensure(check)
            executor.begin(() if self.base.spec.search.prune else (run.score for run in plan.runs))
            for run in plan.runs:
                scribe.record(run, pruning if self.base.spec.search.prune and run is first else None)
            scores = [
                json.loads((executor.ensure(run.score).folder / "metrics.json").read_bytes()) for run in plan.runs
            ]
            if missing := [name for name in self.directions if any(name not in score for score in scores)]:
                raise ArithmeticError(f"{missing[0]} is not a finite number")
            return (
                TrialState.COMPLETE,
                [fmean(score[name] for score in scores) for name in self.directions],
                pruning.values,
            )
        except Stopped:
            return TrialState.PRUNED, None, pruning.values
        except NoMemory as error:
            about["error"] = str(error)
            return TrialState.FAIL, None, {}
        except Exception as error:
            driver.raise_unless_runs_fault(error)
            about["error"] = f"{type(error).__name__}: {error}"
            return TrialState.FAIL, None, {}
        finally:
            about["run_id"] = scribe.run_ids.get(first)
