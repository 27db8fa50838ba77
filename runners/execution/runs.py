"""Executes the runs of a plan. A listener hears each one start, train and finish."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from ...specs.errors import InputError, RunError, Stopped, is_machines_fault
from ...store.cache import Entry
from .. import interrupts
from ..analysis.scores import Scores
from ..pipeline.plan import Plan, PlannedRun
from ..pipeline.stage import Stage
from ..pipeline.tables import table_files
from .backend import Backend, Executor
from .job import StepListener
from .resources import require_disk, require_memory

StopRule = Callable[[int, Mapping[str, float]], bool]  # hears a fit's curve, and says whether to give up


@dataclass(frozen=True)
class RunProducts:
    fit: Entry
    test: Entry | None  # None for a study's trial, as is `figures`
    scores: Entry
    figures: Entry | None


@dataclass(frozen=True)
class RunFollower:
    """Hears one run."""

    needs_products: bool  # if not, the fit and the figures are computed only where the run's scores need them
    on_products: Callable[[RunProducts], None]
    on_step: StepListener = lambda step, metrics: None


class RunListener(Protocol):
    def run_id(self, run: PlannedRun) -> str | None:
        """None for a run that it has never followed."""
        ...

    def follow(self, run: PlannedRun) -> AbstractContextManager[RunFollower]:
        """Whatever ends the run early is raised inside it."""
        ...


@dataclass(frozen=True)
class RunOutcome:
    run_id: str | None
    arm: str
    condition: dict[str, Any]
    repeat: int
    cached: bool  # whether nothing was computed for it
    metrics: dict[str, float] = field(default_factory=dict)
    tables: dict[str, Path] = field(default_factory=dict)  # Parquet files
    error: str | None = None


def prepare(plan: Plan, backend: Backend) -> Executor:
    """An executor for the plan, once it is known that the plan fits and that its data files are sound."""
    wanted = [*plan.checks, *plan.results]
    require_memory(wanted, plan.graph, backend.cache, backend.memory())
    missing = plan.graph.ancestry(wanted, skip=backend.cache.has)
    require_disk(missing.values(), backend.home.cache_folder.root)
    backend.adopt(plan, missing)
    executor = backend.executor(plan.graph)
    executor.expect(wanted if plan.tested else plan.checks)
    executor.begin(plan.checks)
    for check in plan.checks:
        executor.ensure(check)
    return executor


def begin_runs(plan: Plan, executor: Executor) -> None:
    """Sets workers going before it is known which runs are recorded, in an order that ends one run after another."""

    def wanted(run: PlannedRun) -> list[Stage]:
        return run.results if executor.is_cached(run.results) else run.products

    executor.begin(stage for run in plan.runs for stage in wanted(run))


def execute_runs(plan: Plan, executor: Executor, listener: RunListener) -> dict[PlannedRun, RunOutcome]:
    """A run that fails does not stop the others."""
    products = [stage for run in plan.runs if listener.run_id(run) is None for stage in run.products]
    executor.expect(products)
    executor.begin(products)
    outcomes = executor.backend.map(lambda run: _outcome(run, executor, listener), plan.runs)
    return dict(zip(plan.runs, outcomes, strict=True))


def execute_run(
    run: PlannedRun, executor: Executor, listener: RunListener, should_stop: StopRule | None = None
) -> Scores:
    """Raises Stopped if `should_stop` says so."""
    with listener.follow(run) as follower:
        try:
            if follower.needs_products or should_stop:
                _fit(run, executor, follower, should_stop)
            if follower.needs_products:
                follower.on_products(_products(run, executor))
        except Exception:
            interrupts.check()  # a library may have turned Ctrl-C into this error
            raise
    return Scores.load(executor.ensure(run.score).folder)


def raise_unless_runs_fault(error: Exception) -> None:
    """Only a run's own fault is its result. Any other stops the command, and the next one tries again."""
    interrupts.check()
    if isinstance(error, InputError | RunError) or is_machines_fault(error):
        raise error


def _outcome(run: PlannedRun, executor: Executor, listener: RunListener) -> RunOutcome:
    place = run.spec.arm, run.spec.condition, run.spec.repeat
    try:
        scores = execute_run(run, executor, listener)
        test = executor.ensure(run.stages.test)
    except Exception as error:
        raise_unless_runs_fault(error)
        cause = ", ".join([f"{type(error).__name__}: {error}", *getattr(error, "__notes__", [])])
        executor.progress.say(f"{run.spec.label} failed: {cause}")
        return RunOutcome(listener.run_id(run), *place, cached=False, error=cause)
    cached = executor.backend.computed.isdisjoint(map(executor.graph.key, run.products))
    return RunOutcome(listener.run_id(run), *place, cached, scores.metrics, table_files(test.folder))


def _fit(run: PlannedRun, executor: Executor, follower: RunFollower, should_stop: StopRule | None) -> None:
    """The whole curve is played back at the end, so that a cached fit is heard and judged as a live one is."""

    def hear(step: int, metrics: Mapping[str, float]) -> None:
        follower.on_step(step, metrics)
        if should_stop and should_stop(step, metrics):
            raise Stopped

    for point in executor.ensure(run.stages.fit, hear).about["history"]:
        hear(point["step"], point["metrics"])


def _products(run: PlannedRun, executor: Executor) -> RunProducts:
    return RunProducts(
        fit=executor.ensure(run.stages.fit),
        test=run.figures and executor.ensure(run.stages.test),
        scores=executor.ensure(run.score),
        figures=run.figures and executor.ensure(run.figures),
    )
