"""`dmreg run`: load a spec, plan its stages, execute its runs, judge them, record the answer and report it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from ... import specs
from ...specs.errors import RunError
from ...specs.loading.reading import dump
from ...specs.runs import portable_tree
from ...store.files import digest, sha256
from ...store.home import Home
from ..analysis.answer import Answer
from ..execution.backend import Backend, Executor
from ..execution.choosing import open_backend
from ..execution.runs import RunOutcome, begin_runs, execute_runs, prepare
from ..pipeline.plan import Plan, PlannedRun
from ..pipeline.tables import table_files
from ..reporting.arguments import Section
from ..reporting.summary import Summary, plan_summary
from .result import NewAnswer, Report, Result, page_path

if TYPE_CHECKING:
    from .recording.recorder import Recorder

ShowReport = Callable[[Report], None]


@dataclass(frozen=True)
class Search:
    """The study whose best trial is being tested."""

    spec: specs.Spec
    files: Sequence[Path]  # its figures, and its table of trials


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

    `device`, `workers`, `scheduler` and `cluster` are the options of `dmreg run`, and `home` replaces `$DMREG_HOME`.
    Bad input raises InputError. If a run fails the others go on, and then RunFailed is raised, holding the result.
    `on_answer` is called as soon as the answer is known, which for a cached spec is before MLflow is opened.
    """
    loaded = specs.load(spec, overrides)
    with open_backend(
        Home(home), quiet=quiet, device=device, workers=workers, scheduler=scheduler, cluster=cluster
    ) as backend:
        return run_on(backend, loaded, on_answer)


def run_on(
    backend: Backend, spec: specs.Spec, on_answer: ShowReport = lambda report: None, search: Search | None = None
) -> Result:
    # Plan.
    plan = Plan(spec, backend.home)
    executor = prepare(plan, backend)
    summary = plan_summary(plan)
    executor.expect(summary.stages)

    # MLflow takes seconds to open, so an answer that was given before is shown first.
    judged = shown = None
    if executor.is_cached([*plan.results, *summary.stages]):
        judged = _judge(plan, summary, executor, search)
        early = _report(judged, backend.home)
        if early.page.exists():
            backend.progress.close()
            on_answer(shown := early)

    # Execute. The recorder listens, so each run is in MLflow from its start.
    begin_runs(plan, executor)
    executor.begin(summary.stages)
    recorder = _open_recorder(plan, backend)
    outcomes = execute_runs(plan, executor, recorder)

    # Judge.
    if failed := {planned for planned, outcome in outcomes.items() if outcome.error}:
        judged = _judge(plan, plan_summary(plan, failed), executor, search)
    elif judged is None:
        judged = _judge(plan, summary, executor, search)

    # Record.
    _record(judged, outcomes, recorder)

    # Report.
    report = _report(judged, backend.home)
    backend.progress.close()
    if report != shown:
        on_answer(report)
    result = Result(list(outcomes.values()), report)
    if failed:
        raise RunFailed(result)
    return result


def _open_recorder(plan: Plan, backend: Backend) -> "Recorder":
    from .recording.recorder import Recorder

    return Recorder(plan, backend.progress.say)


def _judge(plan: Plan, summary: Summary, executor: Executor, search: Search | None) -> NewAnswer:
    executor.begin(summary.stages)
    folder = executor.ensure(summary.answer).folder
    sections = [
        Section(one.title, executor.ensure(one.figures).folder, executor.ensure(one.contrasts).folder)
        for one in summary.sections
    ]
    spec = dump(portable_tree(search.spec if search else plan.spec))
    study = list(search.files) if search else []
    # By its numbers too, since another machine may get others from the same stages.
    content = [sha256(folder / "answer.json"), spec, list(map(sha256, study))]
    answer_id = digest([content, plan.graph.identify(summary.stages), list(map(plan.run_key, plan.runs))])
    overview = summary.overview and executor.ensure(summary.overview).folder
    return NewAnswer(answer_id, Answer.load(folder), spec, sections, overview, study)


def _record(judged: NewAnswer, outcomes: Mapping[PlannedRun, RunOutcome], recorder: "Recorder") -> None:
    from .recording.answer_files import answer_run, write_answer_files
    from .recording.answers import record_answer

    runs = [answer_run(planned, outcome) for planned, outcome in outcomes.items()]
    write_files = partial(write_answer_files, new=judged, plan=recorder.plan, runs=runs)
    record_answer(recorder.store, judged.answer, judged.id, runs, write_files)


def _report(judged: NewAnswer, home: Home) -> Report:
    drawn = {section.title: section.figures for section in judged.sections}
    if judged.overview:
        drawn["overview"] = judged.overview
    figures = {
        " / ".join(filter(None, [title, path.stem])): path
        for title, folder in drawn.items()
        for path in sorted(folder.glob("[!.]*.png"))
    }
    tables = {section.title: table_files(section.contrasts) for section in judged.sections}
    return Report(judged.id, judged.answer, page_path(home, judged.answer.question.name, judged.id), figures, tables)
