"""Commands that use the home: run, study and plan."""

from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from ... import specs
from ..reporting.terminal import print_answer, print_json, print_table
from .home import open_home
from .options import Cluster, Device, Json, Overrides, Scheduler, SpecPath, Workers

if TYPE_CHECKING:
    from ..workflows.result import Report


def run(
    spec: SpecPath,
    overrides: Overrides = None,
    device: Device = "auto",
    workers: Workers = None,
    scheduler: Scheduler = None,
    cluster: Cluster = None,
    as_json: Json = False,
) -> None:
    """Run what is not cached, and print the answer."""
    from ..workflows import run as driver

    try:
        result = driver.run(
            spec,
            overrides or (),
            device=device,
            workers=workers,
            scheduler=scheduler,
            cluster=cluster,
            on_answer=partial(_print_answer, stderr=as_json),
        )
    except driver.RunFailed as failure:
        if as_json:
            print_json(failure.result.as_json())
        raise
    if as_json:
        print_json(result.as_json())


def _print_answer(report: "Report", stderr: bool) -> None:
    if report.page is not None:
        print_answer(report.answer, report.page, stderr)
        typer.echo("Runs:   dmreg ui", err=stderr)


def study(
    spec: SpecPath,
    trials: Annotated[
        int | None, typer.Option(min=1, help="In all, earlier ones included; by default the spec's.")
    ] = None,
    overrides: Overrides = None,
    device: Device = "auto",
    workers: Workers = None,
    scheduler: Scheduler = None,
    cluster: Cluster = None,
    as_json: Json = False,
) -> None:
    """Run or resume the spec's Optuna search, and test its best trial."""
    from ...specs.runs import value_label
    from ..workflows.study import study

    result = study(
        spec, overrides or (), trials=trials, device=device, workers=workers, scheduler=scheduler, cluster=cluster
    )
    if as_json:
        print_json(result.as_json())
        return
    rows = []
    for trial in result.records:
        values = trial["value"] if isinstance(trial["value"], list) else [trial["value"]] * len(result.objectives)
        params = [
            f"{value:.4g}" if isinstance(value, float) else value_label(value) for value in trial["params"].values()
        ]
        state = {"COMPLETE": "", "PRUNED": "pruned", "FAIL": "failed"}[trial["state"]]
        mark = (
            "best"
            if trial is result.best
            else "Pareto front"
            if trial["number"] in result.pareto and len(values) > 1
            else state
        )
        rows.append(
            [str(trial["number"]), *params, *("" if value is None else f"{value:.5g}" for value in values), mark]
        )
    print_table(["trial", *result.best["params"], *result.objectives, ""], [rows])
    typer.echo(f"\nThe best trial, on the test data, is the run {result.best['run_id'][:8]}:\n")
    _print_answer(result.test.shown, stderr=False)
    typer.echo(
        f"Spec:   {result.best_spec}\nPlots:  {', '.join(path.name for path in result.figures.values())}, beside it"
    )
    typer.echo(f"Optuna: optuna.load_study(study_name={result.name!r}, storage={result.storage!r})")


def plan(spec: SpecPath, overrides: Overrides = None, as_json: Json = False) -> None:
    """Check the data files, and list the stages with their rough cost."""
    from rich.filesize import decimal

    from ...store.cache import Cache
    from ..execution.backend import Site
    from ..execution.progress import Progress
    from ..execution.resources import NoRoom
    from ..pipeline.plan import Plan
    from ..workflows.run import prepare

    loaded, home, refusal = specs.load(spec, overrides or ()), open_home(), None
    with home.shelf.in_use():
        try:
            planned, _ = prepare(loaded, Site(home, Progress(quiet=True)))
        except NoRoom as error:
            planned, refusal = Plan(loaded, home), str(error)
    stages = planned.stages()
    cached = set(filter(Cache(home).has, stages))
    costs = [stage.cost for key, stage in stages.items() if key not in cached]
    seconds, disk = sum(cost.seconds for cost in costs), int(sum(cost.disk for cost in costs))
    memory = int(max((cost.memory for cost in costs), default=0))
    if as_json:
        listed = [{"name": stage.name, "key": key, "cached": key in cached} for key, stage in stages.items()]
        print_json({"stages": listed, "seconds": seconds, "memory": memory, "disk": disk, "refusal": refusal})
        return
    rows = [
        [stage.name, key[:8], "cached" if key in cached else _duration(stage.cost.seconds)]
        for key, stage in stages.items()
    ]
    print_table(["stage", "key", "cost"], [rows])
    typer.echo(f"\n{len(planned.runs)} runs. {len(cached)} of {len(stages)} stages are cached.")
    if costs:
        typer.echo(
            f"The rest take roughly {_duration(seconds)} on two cores, {decimal(memory)} of memory for data and "
            f"{decimal(disk)} of disk."
        )
    if refusal:
        typer.echo(f"`dmreg run` would refuse it here. {refusal}")


def _duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.0f} h"
