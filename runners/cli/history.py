"""Commands on logged runs: runs, compare, export and reproduce."""

from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from ...specs.errors import InputError, RunError
from ..reporting.terminal import print_answer, print_json, print_table
from .options import Device, Json, Overrides, Overwrite, RunName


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
    from ...registry.tracking.reading import KIND_TAG, list_runs
    from ...registry.tracking.store import Tracking
    from ...store.home import Home

    if status and status.lower() not in ("finished", "failed", "running", "killed"):
        raise InputError(f"--status is {status!r}. Choose from finished, failed, running, killed.")
    equal = {f"tags.`{KIND_TAG}`": kind, "tags.arm": arm, "attributes.status": status and status.upper()}
    order = sort and f"metrics.`{sort}` {'DESC' if descending else 'ASC'}"
    tracking = Tracking(Home())
    with tracking.explained():
        found = list_runs(
            tracking, limit, experiment, {key: value for key, value in equal.items() if value}, query, order
        )
    if sort and found and sort not in found[0].data.metrics:
        raise InputError(f"None of these runs has the metric {sort!r}.")
    if as_json:
        listed = [
            {"run_id": run.info.run_id, "name": run.info.run_name, "status": run.info.status}
            | {
                "kind": run.data.tags[KIND_TAG],
                "arm": run.data.tags["arm"],
                "metrics": run.data.metrics,
                "params": run.data.params,
            }
            for run in found
        ]
        print_json({"runs": listed})
        return
    rows = []
    for run in found:
        names = dict.fromkeys([sort, *run.data.tags["dmreg.metrics"].split()])
        metrics = "  ".join(f"{name} {run.data.metrics[name]:.4g}" for name in names if name in run.data.metrics)
        started = f"{datetime.fromtimestamp(run.info.start_time / 1000):%Y-%m-%d %H:%M}"
        rows.append([run.info.run_id[:8], started, run.info.run_name, run.info.status.lower(), metrics])
    print_table(["id", "started", "name", "status", "metrics"], [rows]) if rows else typer.echo(
        "There are no such runs."
    )


def compare(
    names: Annotated[list[str], typer.Argument(metavar="RUN...", help="IDs or names. The first is the baseline.")],
    as_json: Json = False,
) -> None:
    """Set runs side by side, with a verdict where their test data are the same."""
    from ..workflows import compare as side_by_side

    result = side_by_side.compare(names)
    if as_json:
        print_json(result.as_json())
        return
    metrics = [run["metrics"] for run in result.runs]
    groups = [
        [["name", *(run["name"] for run in result.runs)]],
        [[field, *(value or "" for value in values)] for field, values in result.differences.items()],
        [
            [name, *(f"{one[name]:.5g}" if name in one else "" for one in metrics)]
            for name in sorted(set().union(*metrics))
        ],
    ]
    print_table(["", *(run["run_id"][:8] for run in result.runs)], groups)
    typer.echo()
    if result.answer is None:
        typer.echo("There are no figures or verdict, because a study's trials are not scored on test data.")
    else:
        print_answer(result.answer, result.report)


def export(
    name: RunName,
    out: Annotated[Path, typer.Option(help="The folder to write into.", show_default=False)],
    force: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Write a run's figures as PDF, in your matplotlib style, and its tables as CSV."""
    from ..workflows import export as exporting

    files = exporting.export(name, out, force=force)
    print_json({"files": files}) if as_json else typer.echo("\n".join(map(str, files)))


def reproduce(name: RunName, overrides: Overrides = None, device: Device = "auto", as_json: Json = False) -> None:
    """Recompute a run without the cache, and check its metrics and tables."""
    from ..workflows import reproduce as reproducing

    result = reproducing.reproduce(name, overrides or (), device=device)
    if as_json:
        print_json(result.as_json())
    else:
        rows = [
            [
                name,
                f"{one['logged']:.9g}",
                "" if one["reproduced"] is None else f"{one['reproduced']:.9g}",
                "yes" if one["agrees"] else "NO",
            ]
            for name, one in result.metrics.items()
        ]
        if rows:
            print_table(["metric", "logged", "reproduced", "agrees"], [rows])
            typer.echo()
        if result.tables:
            tables = [[table.name, "yes" if table.passed else "NO", table.finding] for table in result.tables]
            print_table(["table", "agrees", ""], [tables])
            typer.echo()
        for part, changes in result.changes.items():
            typer.echo(f"{part:10}" + ("\n" + " " * 10).join(changes or ["unchanged"]))
    if not (result.metrics or result.tables):
        raise RunError(f"The run {result.run_id[:8]} has neither metrics nor tables, so nothing could be checked.")
    if not result.agrees:
        raise RunError(f"The run {result.run_id[:8]} was not reproduced.")
