"""Runs a spec: computes what is missing, records each run once, and gives the answer."""

import json
from collections.abc import Callable, Iterable
from os import PathLike
from typing import TYPE_CHECKING

from ... import specs
from ...specs.errors import InputError, RunError, is_machines_fault
from ...store.files import file_name, write_atomically
from ...store.home import Home
from .. import interrupts
from ..analysis.answer import Answer
from ..execution.backend import Executor, Site
from ..execution.connecting import open_site
from ..execution.resources import require_disk, require_memory
from ..pipeline.plan import Plan, PlannedRun, Summary
from ..pipeline.tables import table_files
from .result import Report, Result, RunOutcome

if TYPE_CHECKING:
    from .recording.recorder import Scribe


def run(
    spec: specs.Spec | str | PathLike[str],
    overrides: Iterable[str] = (),
    *,
    device: str = "auto",
    home: str | PathLike[str] | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    cluster: str | PathLike[str] | None = None,
    quiet: bool = False,
    on_answer: Callable[[Report], None] = lambda report: None,
) -> Result:
    """Runs a spec, or the spec file with `overrides` as for `--set`.

    Bad input raises InputError. If a run fails the others go on, and then RunFailed is raised, holding the result.
    `on_answer` is called as soon as the answer is known, which for a cached spec is before MLflow is opened.
    """
    spec = specs.check(spec, overrides) if isinstance(spec, specs.Spec) else specs.load(spec, overrides)
    place = Home(home)
    with place.shelf.in_use(), open_site(place, quiet, device, workers, scheduler, cluster) as site:
        return run_at(site, spec, on_answer)


def run_at(site: Site, spec: specs.Spec, on_answer: Callable[[Report], None] = lambda report: None) -> Result:
    plan, executor = prepare(spec, site)
    results = [stage for planned in plan.runs for stage in planned.results]
    report = None
    if executor.is_cached([*results, *plan.summary.stages]):
        site.progress.close()
        on_answer(report := _report(plan.summary, executor))
    executor.begin(results)
    outcomes = _complete_runs(plan, executor)
    if report is None:
        failed = {planned for planned, outcome in zip(plan.runs, outcomes, strict=True) if outcome.error}
        report = _report(plan.summarise(failed), executor)
        site.progress.close()
        on_answer(report)
    result = Result(outcomes, report)
    if result.failed:
        raise RunFailed(result)
    return result


class RunFailed(RunError):
    def __init__(self, result: Result) -> None:
        causes = "\n".join(dict.fromkeys(f"  {outcome.error}" for outcome in result.failed))
        count = f"{len(result.failed)} of {len(result.outcomes)} runs"
        super().__init__(f"{count} failed. MLflow has each traceback, and the same command retries them.\n{causes}")
        self.result = result


def prepare(spec: specs.Spec, site: Site, tested: bool = True) -> tuple[Plan, Executor]:
    """Plans a spec, and checks that it fits and that its data files are sound."""
    plan = Plan(spec, site.home, tested)
    executor = site.executor(plan.graph)
    wanted = [*plan.checks, *(stage for run in plan.runs for stage in run.results)]
    require_memory(wanted, plan.graph, executor.cache, site.memory())
    require_disk(plan.graph.ancestry(wanted, skip=executor.cache.has).values(), site.home.shelf.root)
    if tested:
        executor.expect([*wanted, plan.summary.report])
    executor.begin(plan.checks)
    for check in plan.checks:
        executor.ensure(check)
    return plan, executor


def _complete_runs(plan: Plan, executor: Executor) -> list[RunOutcome]:
    # MLflow takes seconds to import, so a cached answer is shown first.
    from .recording.recorder import Scribe

    scribe = Scribe(plan, executor)
    executor.begin(stage for planned in plan.runs if planned not in scribe.run_ids for stage in planned.record)
    return list(executor.site.map(lambda planned: _complete_run(planned, scribe, executor), plan.runs))


def _complete_run(planned: PlannedRun, scribe: "Scribe", executor: Executor) -> RunOutcome:
    place = planned.spec.arm, planned.spec.condition, planned.spec.repeat
    try:
        run_id = scribe.record(planned)
        test, score = (executor.ensure(stage).folder for stage in planned.results)
    except Exception as error:
        raise_unless_runs_fault(error)
        cause = ", ".join([f"{type(error).__name__}: {error}", *getattr(error, "__notes__", [])])
        executor.progress.say(f"{planned.spec.label} failed: {cause}")
        return RunOutcome(scribe.run_ids.get(planned), *place, cached=False, error=cause)
    metrics = json.loads((score / "metrics.json").read_bytes())
    cached = executor.site.computed.isdisjoint(map(executor.graph.key, planned.record))
    return RunOutcome(run_id, *place, cached, metrics, table_files(test))


def raise_unless_runs_fault(error: Exception) -> None:
    """Only a run's own fault is its result. Any other stops the command, and the next one tries again."""
    interrupts.check()
    if isinstance(error, InputError | RunError) or is_machines_fault(error):
        raise error


def _report(summary: Summary, executor: Executor) -> Report:
    executor.begin([summary.report])
    answer = Answer.from_json((executor.ensure(summary.answer).folder / "answer.json").read_bytes())
    if not summary.sections:
        return Report(answer)
    drawn = {section.title: section.figures for section in summary.sections}
    if summary.overview:
        drawn["overview"] = summary.overview
    figures = {
        " / ".join(filter(None, [title, path.stem])): path
        for title, stage in drawn.items()
        for path in sorted(executor.ensure(stage).folder.glob("[!.]*.png"))
    }
    tables = {section.title: table_files(executor.ensure(section.contrasts).folder) for section in summary.sections}
    folder = executor.ensure(summary.report).folder
    # A copy with a readable name, which the user may move or send.
    page = executor.cache.home.root / "reports" / f"{file_name(answer.question.name)}-{folder.name[:8]}.html"
    content = (folder / "report.html").read_bytes()
    if not page.exists() or page.read_bytes() != content:
        write_atomically(page, content)
    return Report(answer, page, figures, tables)
