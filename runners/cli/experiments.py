"""Commands that use the home: run, plan and ui."""

from contextlib import closing, suppress
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from ... import specs
from .options import Json, Overrides, SpecPath
from .printing import print_json, print_table

if TYPE_CHECKING:
    from ..pipeline.result import Answer


def run(
    spec: SpecPath,
    overrides: Overrides = None,
    device: Annotated[str, typer.Option(help="auto (CUDA where there is one), cpu, cuda or cuda:N.")] = "auto",
    as_json: Json = False,
) -> None:
    """Run what is not cached, and print the answer."""
    from ..pipeline import driver

    try:
        result = driver.run(spec, overrides or (), device=device, on_answer=partial(_print_answer, stderr=as_json))
    except driver.RunFailed as failure:
        if as_json:
            print_json(failure.result.as_json())
        raise
    if as_json:
        print_json(result.as_json())


def _print_answer(answer: "Answer", stderr: bool) -> None:
    from ..pipeline.wording import answer_table

    if answer.report is None:
        return
    table = answer_table(answer.conditions)
    if table.groups:
        print_table(table.header, table.groups, stderr)
    lines = [
        "",
        table.legend,
        *answer.notes,
        *table.notes,
        "",
        f"Report: {answer.report}",
        "Runs:   dmreg ui",
    ]
    typer.echo("\n".join(lines[0 if table.groups else 1 :]), err=stderr)


def plan(spec: SpecPath, overrides: Overrides = None, as_json: Json = False) -> None:
    """Check the data files, and list the stages with their rough cost."""
    from rich.filesize import decimal

    from ...store.home import Home
    from ..pipeline.driver import prepare
    from ..pipeline.progress import Progress

    with closing(Progress(quiet=True)) as progress:
        planned, executor = prepare(specs.load(spec, overrides or ()), Home(), progress)
    stages = planned.stages()
    cached = set(filter(executor.cache.has, stages))
    if as_json:
        listed = [{"name": stage.name, "key": key, "cached": key in cached} for key, stage in stages.items()]
        print_json({"stages": listed})
        return
    rows = [
        [stage.name, key[:8], "cached" if key in cached else _duration(stage.cost.seconds)]
        for key, stage in stages.items()
    ]
    print_table(["stage", "key", "cost"], [rows])
    costs = [stage.cost for key, stage in stages.items() if key not in cached]
    typer.echo(f"\n{len(planned.runs)} runs. {len(cached)} of {len(stages)} stages are cached.")
    if costs:
        typer.echo(
            f"The rest take roughly {_duration(sum(cost.seconds for cost in costs))} on two cores, "
            f"{decimal(int(max(cost.memory for cost in costs)))} of memory for data and "
            f"{decimal(int(sum(cost.disk for cost in costs)))} of disk."
        )


def _duration(seconds: float) -> str:
    return (
        f"{seconds:.1f} s"
        if seconds < 100
        else f"{seconds / 60:.0f} min"
        if seconds < 6000
        else f"{seconds / 3600:.0f} h"
    )


def ui(
    experiment: Annotated[str | None, typer.Argument(help="A spec's name; by default the one run last.")] = None,
    port: Annotated[int, typer.Option(min=1, max=65535)] = 5000,
    browser: Annotated[bool, typer.Option(help="Open the page in a browser.")] = True,
) -> None:
    """Open the MLflow UI on an experiment's runs."""
    import webbrowser

    from ...registry.tracking import Tracking
    from ...registry.ui import HOST, runs_page, serving
    from ...store.home import Home

    def show(address: str) -> None:
        typer.echo(address)
        if browser:
            webbrowser.open(address)

    tracking = Tracking(Home())
    with tracking.explained():
        page = runs_page(tracking, experiment)
    if tracking.uri.startswith(("http://", "https://")):
        show(tracking.uri.rstrip("/") + page)
        return
    typer.echo("Starting the MLflow UI. Ctrl-C stops it.", err=True)
    with serving(tracking, port) as server, suppress(KeyboardInterrupt):
        show(f"http://{HOST}:{port}{page}")
        server.wait()
