"""Commands on logged runs: runs, compare, export and reproduce."""

from pathlib import Path
from textwrap import shorten
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ...specs.errors import RunError
from ..reporting.terminal import print_answer, print_json, print_table
from ..text import printable
from .options import Device, Json, Overrides, Overwrite, PlugIns, RunName

if TYPE_CHECKING:
    from ...registry.tracking.records import RunRecord
    from ..workflows.compare import SideBySide
    from ..workflows.history.answers import AnswersSideBySide, VerdictChange
    from ..workflows.reproduce import Reproduction

REMARK_LENGTH = 80


def runs(
    experiment: Annotated[str | None, typer.Argument(help="A spec's name; by default all.")] = None,
    kind: Annotated[str | None, typer.Option(help="Only this kind.")] = None,
    arm: Annotated[str | None, typer.Option(help="Only this arm.")] = None,
    status: Annotated[str | None, typer.Option(help="finished, failed, running or killed.")] = None,
    query: Annotated[
        str | None, typer.Option("--filter", help="In MLflow's syntax, such as 'metrics.r2 > 0.5'.")
    ] = None,
    sort: Annotated[
        str | None, typer.Option(metavar="METRIC", help="Least first; by default the newest is first.")
    ] = None,
    descending: Annotated[bool, typer.Option("--descending", help="With --sort, greatest first.")] = False,
    limit: Annotated[int, typer.Option(min=1, max=50_000)] = 50,
    as_json: Json = False,
) -> None:
    """List runs."""
    from ...registry.tracking.reading import RunFilter
    from ..workflows.runs import find_runs, parse_status

    found = find_runs(RunFilter(experiment, kind, arm, parse_status(status), query), limit, sort, descending)
    if as_json:
        print_json({"runs": [_run_json(run) for run in found]})
    elif found:
        remarks = [_remarks(run) for run in found]
        header, rows = ["id", "started", "name", "status", "metrics"], [_run_row(run, sort) for run in found]
        if any(remarks):
            header.append("your tags and notes")
            rows = [[*row, remark] for row, remark in zip(rows, remarks, strict=True)]
        print_table(header, [rows])
    else:
        typer.echo("There are no such runs.")


def _run_json(run: "RunRecord") -> dict[str, Any]:
    return {
        "run_id": run.id,
        "name": run.name,
        "status": run.status,
        "kind": run.labels.kind,
        "arm": run.labels.arm,
        "metrics": run.metrics,
        "params": run.params,
        "verdict": run.verdict or None,
        "answer_id": run.answer_id or None,
        "tags": run.tags,
        "note": run.note,
    }


def _remarks(run: "RunRecord") -> str:
    parts = [*(f"{name}={value}" for name, value in run.tags.items()), run.note]
    return "  ".join(shorten(part, REMARK_LENGTH, placeholder="…") for part in parts if part)


def _run_row(run: "RunRecord", sort: str | None) -> list[str]:
    names = dict.fromkeys([sort, *run.labels.main_metrics])
    metrics = "  ".join(f"{name} {run.metrics[name]:.4g}" for name in names if name in run.metrics)
    return [run.id[:8], f"{run.started:%Y-%m-%d %H:%M}", run.name, run.status.lower(), metrics]


def compare(
    names: Annotated[
        list[str], typer.Argument(metavar="RUN...", help="Runs, the first being the baseline; or answers.")
    ],
    _plug_ins: PlugIns = None,
    as_json: Json = False,
) -> None:
    """Set runs, or answers, side by side."""
    from ..workflows import compare as workflow

    result = workflow.compare(names)
    if as_json:
        print_json(result.as_json())
    elif isinstance(result, workflow.SideBySide):
        _print_runs(result)
    else:
        _print_answers(result)


def _print_answers(result: "AnswersSideBySide") -> None:
    from ..reporting.conclusion import conclusion

    header = [origin.id[:8] for origin in result.origins]
    groups = [
        [["name", *(origin.experiment for origin in result.origins)]],
        [["date", *(f"{origin.date:%Y-%m-%d %H:%M} UTC" for origin in result.origins)]],
        [[field, *(value or "" for value in values)] for field, values in result.differences.items()],
    ]
    print_table(["", *header], groups)
    if not result.differences:
        typer.echo("Their specs are the same.")
    typer.echo()
    if result.verdicts:
        print_table(["verdict", *header, ""], [map(_change_row, result.verdicts)])
    else:
        for origin, answer in zip(result.origins, result.answers, strict=True):
            typer.echo(printable(f"{origin.id[:8]}: {' '.join(conclusion(answer) or answer.notes)}"))
    if result.further_verdicts:
        typer.echo()
        rows = [[change.metric, *_change_row(change)] for change in result.further_verdicts]
        print_table(["metric", "further verdict", *header, ""], [rows])


def _change_row(change: "VerdictChange") -> list[str]:
    from ..reporting.answer_table import difference_text

    pair = f"{change.arm} against {change.baseline}" + (f" at {change.condition}" if change.condition else "")
    cells = [f"{one.verdict or 'none'} {difference_text(one)}" if one else "" for one in change.comparisons]
    return [pair, *cells, "differs" if change.differs else ""]


def _print_runs(result: "SideBySide") -> None:
    metrics = [run.metrics for run in result.runs]
    groups = [
        [["name", *(run.name for run in result.runs)]],
        [[field, *(value or "" for value in values)] for field, values in result.differences.items()],
        [
            [name, *(f"{one[name]:.5g}" if name in one else "" for one in metrics)]
            for name in sorted(set().union(*metrics))
        ],
    ]
    print_table(["", *(run.id[:8] for run in result.runs)], groups)
    typer.echo()
    if result.answer is None:
        typer.echo("There are no figures or verdict, because a study's trials are not scored on test data.")
    else:
        print_answer(result.answer)
        typer.echo(f"Report: {result.report}")


def export(
    name: Annotated[str, typer.Argument(metavar="NAME", help="A run, an experiment or an answer's ID.")],
    out: Annotated[Path, typer.Option(help="The folder to write into.", show_default=False)],
    force: Overwrite = False,
    _plug_ins: PlugIns = None,
    as_json: Json = False,
) -> None:
    """Write figures and tables into a folder. Figures are PDF, and tables are CSV and LaTeX."""
    from ..workflows import export as workflow

    files = workflow.export(name, out, force=force)
    if as_json:
        print_json({"files": files})
    else:
        typer.echo("\n".join(map(str, files)))


def reproduce(
    name: RunName,
    overrides: Overrides = None,
    device: Device = "auto",
    _plug_ins: PlugIns = None,
    as_json: Json = False,
) -> None:
    """Recompute a run, and check its results. It uses no cache, and compares every metric and table."""
    from ..workflows import reproduce as workflow

    result = workflow.reproduce(name, overrides or (), device=device)
    if as_json:
        print_json(result.as_json())
    else:
        _print_reproduction(result)
    if not (result.metrics or result.tables):
        raise RunError(f"The run {result.run_id[:8]} has neither metrics nor tables, so nothing could be checked.")
    if not result.agrees:
        raise RunError(f"The run {result.run_id[:8]} was not reproduced.")


def _print_reproduction(result: "Reproduction") -> None:
    def yes_or_no(agrees: bool) -> str:
        return "yes" if agrees else "NO"

    if result.metrics:
        rows = [
            [
                name,
                f"{one.logged:.9g}",
                "" if one.reproduced is None else f"{one.reproduced:.9g}",
                yes_or_no(one.agrees),
            ]
            for name, one in result.metrics.items()
        ]
        print_table(["metric", "logged", "reproduced", "agrees"], [rows])
        typer.echo()
    if result.tables:
        rows = [[table.name, yes_or_no(table.passed), table.finding] for table in result.tables]
        print_table(["table", "agrees", ""], [rows])
        typer.echo()
    for part, changes in result.changes.items():
        typer.echo(f"{part:10}" + ("\n" + " " * 10).join(changes or ["unchanged"]))
