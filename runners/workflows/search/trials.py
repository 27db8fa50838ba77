"""Runs the trials of a study."""

import json
import math
from dataclasses import dataclass, field, replace
from functools import partial
from statistics import fmean
from typing import Any

import optuna
from optuna.trial import FrozenTrial, TrialState

from .... import specs
from ....registry.studies import changed_study
from ....specs.errors import InputError, Stopped
from ....specs.runs import changed
from ... import interrupts
from ...analysis.agreement import numbers_agree
from ...analysis.scores import Scores
from ...execution.backend import Backend, Executor
from ...execution.resources import NoMemory, require_memory
from ...execution.runs import execute_run, prepare, raise_unless_runs_fault
from ...pipeline.plan import Plan
from ..recording.recorder import Recorder
from .checks import lacking_objectives, require_same_targets
from .proposals import propose
from .pruning import Pruning
from .space import Space


@dataclass(frozen=True)
class Attempt:
    state: TrialState
    values: list[float] | None = None  # of the objectives
    curve: dict[int, float] = field(default_factory=dict)
    error: str | None = None
    run_id: str | None = None


@dataclass(frozen=True)
class TrialRunner:
    base: Plan
    space: Space
    directions: dict[str, str]  # by objective
    backend: Backend

    def fill(self, study: optuna.Study, trials: int) -> None:
        """A batch follows from the batches before it alone, so neither workers nor a resume can change a trial."""
        size = self.base.spec.search.batch
        while len(finished := study.trials) < trials:
            first = len(finished) - len(finished) % size
            earlier = finished[:first]
            batch = [trial.params for trial in finished[first:]]
            while len(batch) < min(size, trials - first):
                batch.append(propose(self.space, earlier, list(self.directions.values()), batch))
            waiting = [(number, params) for number, params in enumerate(batch, first) if number >= len(finished)]
            for trial in self.backend.map(partial(self._run, earlier), waiting):
                study.add_trial(trial)

    def confirm(self, study: optuna.Study) -> None:
        """Computes each finished trial again, and raises unless it gives the stored objectives. It records no run."""
        complete = study.get_trials(states=[TrialState.COMPLETE])
        self.backend.progress.say(f"Another version of dmreg began this study. Checking its {len(complete)} results.")
        for trial, found in zip(complete, self.backend.map(self._recomputed, complete), strict=True):
            for name, stored, value in zip(self.directions, trial.values, found, strict=True):
                if not numbers_agree(stored, value):
                    evidence = f"Trial {trial.number} had {name} = {stored:.7g}, and now has {value:.7g}. "
                    raise changed_study(study.study_name, "stage code or the base spec", evidence)

    def _recomputed(self, trial: FrozenTrial) -> list[float]:
        plan = self._plan(trial.number, self.space.values(trial.params))
        executor = prepare(plan, self.backend)
        executor.expect(plan.results)
        scores = [Scores.load(executor.ensure(run.score).folder) for run in plan.runs]
        return [fmean(score.metrics.get(name, math.nan) for score in scores) for name in self.directions]

    def _plan(self, number: int, changes: dict[str, Any]) -> Plan:
        spec = changed(self.base.spec, changes).model_copy(update={"arms": {f"trial-{number}": {}}})
        return Plan(specs.check(spec), self.backend.home, tested=False)

    def _run(self, earlier: list[FrozenTrial], numbered: tuple[int, dict[str, Any]]) -> FrozenTrial:
        number, params = numbered
        changes = self.space.values(params)
        attempt = self._attempt(number, earlier, changes)
        shown = ", ".join(f"{value:.4g}" for value in attempt.values or ()) or attempt.error or "pruned"
        self.backend.progress.say(f"Trial {number}, {json.dumps(changes)}: {shown}")
        return optuna.trial.create_trial(
            state=attempt.state,
            values=attempt.values,
            params=params,
            distributions=self.space.distributions,
            user_attrs={"run_id": attempt.run_id, "error": attempt.error},
            intermediate_values=attempt.curve,
        )

    def _attempt(self, number: int, earlier: list[FrozenTrial], changes: dict[str, Any]) -> Attempt:
        try:
            plan = self._plan(number, changes)
        except (InputError, ValueError) as error:
            interrupts.check()
            problems = " ".join(problem.message for problem in getattr(error, "problems", ()))
            return Attempt(TrialState.FAIL, error=problems or str(error))
        require_same_targets(self.base, plan, " with ".join(changes))
        if lacking := lacking_objectives(plan, self.directions):
            return Attempt(TrialState.FAIL, error=f"Its model gives no {' or '.join(lacking)}.")
        executor = self.backend.executor(plan.graph)
        recorder = Recorder(plan, self.backend.progress.say)
        rivals = [trial.intermediate_values for trial in earlier if trial.state == TrialState.COMPLETE]
        pruning = Pruning(rivals, plan.kind.curve or "", plan.runs[0].stages.fit.cost.steps or 1)
        try:
            attempt = Attempt(TrialState.COMPLETE, self._objectives(plan, executor, recorder, pruning), pruning.values)
        except Stopped:
            attempt = Attempt(TrialState.PRUNED, curve=pruning.values)
        except NoMemory as error:
            attempt = Attempt(TrialState.FAIL, error=str(error))
        except Exception as error:
            raise_unless_runs_fault(error)
            attempt = Attempt(TrialState.FAIL, error=f"{type(error).__name__}: {error}")
        return replace(attempt, run_id=recorder.run_id(plan.runs[0]))

    def _objectives(self, plan: Plan, executor: Executor, recorder: Recorder, pruning: Pruning) -> list[float]:
        """With repeats, an objective is their mean, and the first alone can be pruned."""
        require_memory(plan.results, plan.graph, executor.cache, self.backend.memory())
        executor.expect(plan.results)
        for check in plan.checks:
            executor.ensure(check)
        prunes = self.base.spec.search.prune
        if not prunes:
            executor.begin(plan.results)
        first, *others = plan.runs
        scores = [execute_run(first, executor, recorder, pruning if prunes else None)]
        scores += [execute_run(run, executor, recorder) for run in others]
        for name in self.directions:
            if any(name not in score.metrics for score in scores):
                raise ArithmeticError(f"{name} is not a finite number, or is not defined for this model and these data")
        return [fmean(score.metrics[name] for score in scores) for name in self.directions]
