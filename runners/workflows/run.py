"""`dmreg run`: load a spec, plan its stages, execute and record its runs, judge them, and report the answer."""

from collections.abc import Callable, Iterable
from os import PathLike

from ... import specs
from ...specs.errors import RunError
from ...store.files import file_name, write_atomically
from ...store.home import Home
from ..analysis.answer import Answer
from ..execution.backend import Backend, Executor
from ..execution.choosing import open_backend
from ..execution.runs import RunListener, execute_runs, prepare
from ..pipeline.plan import Plan
from ..pipeline.tables import table_files
from ..reporting.summary import Summary, plan_summary
from .result import Report, Result

ShowReport = Callable[[Report], None]


class RunFailed(RunError):
    """Some runs failed. `result` holds the others, and the answer that they give."""

    def __init__(self, result: Result) -> None:
        causes = "\n".join(dict.fromkeys(f"  {outcome.error}" for outcome in result.failed))
        count = f"{len(result.failed)} of {len(result.outcomes)} runs"
        super().__init__(f"{count} failed. MLflow has each traceback, and the same command retries them.\n{causes}")
        self.result = result


def run(
    spec: specs.SpecSource,
    overrides: Iterable[str] = (),
    *,
    device: str = "auto",
    home: str | PathLike[str] | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    cluster: str | PathLike[str] | None = None,
    quiet: bool = False,
    on_answer: ShowReport = lambda report: None,
) -> Result:
    """Runs a spec, given as a file, a dict or a Spec, with `overrides` as for `--set`.

    Bad input raises InputError. If a run fails the others go on, and then RunFailed is raised, holding the result.
    `on_answer` is called as soon as the answer is known, which for a cached spec is before MLflow is opened.
    """
    loaded = specs.load(spec, overrides)
    with open_backend(
        Home(home), quiet=quiet, device=device, workers=workers, scheduler=scheduler, cluster=cluster
    ) as backend:
        return run_on(backend, loaded, on_answer)


def run_on(backend: Backend, spec: specs.Spec, on_answer: ShowReport = lambda report: None) -> Result:
    # Plan.
    plan = Plan(spec, backend.home)
    executor = prepare(plan, backend)
    summary = plan_summary(plan)
    executor.expect(summary.stages)

    # MLflow takes seconds to open, so an answer that is cached is shown first.
    is_cached = executor.is_cached([*plan.results, *summary.stages])
    if is_cached:
        on_answer(_report(_judge(summary, executor), summary, executor))

    # Execute. The recorder listens, so each run is in MLflow from its start.
    executor.begin(plan.results)
    outcomes = execute_runs(plan, executor, _open_recorder(plan, backend))

    # Judge.
    if failed := {planned for planned, outcome in outcomes.items() if outcome.error}:
        summary = plan_summary(plan, failed)
    answer = _judge(summary, executor)

    # Report.
    report = _report(answer, summary, executor)
    if failed or not is_cached:
        on_answer(report)
    result = Result(list(outcomes.values()), report)
    if failed:
        raise RunFailed(result)
    return result


def _open_recorder(plan: Plan, backend: Backend) -> RunListener:
    from .recording.recorder import Recorder

    return Recorder(plan, backend.progress.say)


def _judge(summary: Summary, executor: Executor) -> Answer:
    executor.begin(summary.stages)
    return Answer.load(executor.ensure(summary.answer).folder)


def _report(answer: Answer, summary: Summary, executor: Executor) -> Report:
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
    executor.progress.close()
    return Report(answer, page, figures, tables)
