"""Commands that use the home: run, study and plan."""

import sys
from contextlib import AbstractContextManager, nullcontext, redirect_stdout
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ... import specs
from ...specs.runs import value_label
from ..reporting.terminal import print_json, print_report, print_table
from ..text import printable
from .home import open_home
from .options import Cluster, Device, Json, Overrides, PlugIns, Scheduler, SpecPath, Workers

if TYPE_CHECKING:
    from ..workflows.result import Report
    from ..workflows.study import StudyResult


def run(
    spec: SpecPath,
    overrides: Overrides = None,
    device: Device = "auto",
    workers: Workers = None,
    scheduler: Scheduler = None,
    cluster: Cluster = None,
    _plug_ins: PlugIns = None,
    as_json: Json = False,
) -> None:
    """Run what is not cached, and print the answer."""
    from ..workflows import run as workflow

    try:
        with _only_json_on_stdout(as_json):
            result = workflow.run(
                spec,
                overrides or (),
                device=device,
                workers=workers,
                scheduler=scheduler,
                cluster=cluster,
                on_answer=partial(_print_answer, stderr=as_json),
            )
    except workflow.RunFailed as failure:
        if as_json:
            print_json(failure.result.as_json())
        raise
    if as_json:
        print_json(result.as_json())


def _only_json_on_stdout(as_json: bool) -> AbstractContextManager[object]:
    """A plug-in may print."""
    return redirect_stdout(sys.stderr) if as_json else nullcontext()


def _print_answer(report: "Report", stderr: bool) -> None:
    # If every arm failed there is no result, and stdout stays empty.
    arms = [arm for condition in report.answer.question.conditions for arm in condition.arms]
    print_report(report.answer, report.answer_id, report.page, stderr or all(arm.missing for arm in arms))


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
    _plug_ins: PlugIns = None,
    as_json: Json = False,
) -> None:
    """Run or resume the spec's search. Optuna proposes the trials, and the best one is then tested."""
    from ..workflows.study import study

    with _only_json_on_stdout(as_json):
        result = study(
            spec, overrides or (), trials=trials, device=device, workers=workers, scheduler=scheduler, cluster=cluster
        )
    if as_json:
        print_json(result.as_json())
        return
    rows = [_trial_row(trial, result) for trial in result.records]
    best = result.best
    print_table(["trial", *best["params"], *result.objectives, ""], [rows])
    chosen = ", ".join(f"{field} = {_short(value)}" for field, value in best["params"].items())
    typer.echo(printable(f"\nTrial {best['number']} is the best on the validation data, with {chosen}."))
    typer.echo(printable(f"On the test data it is the run {result.name}/best ({best['run_id'][:8]}):\n"))
    _print_answer(result.test.shown, stderr=False)
    typer.echo(f"Spec:   {result.best_spec}\nTrials: {result.table}, with {len(result.figures)} figures beside it")
    typer.echo(f"Optuna: optuna.load_study(study_name={result.name!r}, storage={result.storage!r})")


def _trial_row(trial: dict[str, Any], result: "StudyResult") -> list[str]:
    values = trial["value"] if isinstance(trial["value"], list) else [trial["value"]] * len(result.objectives)
    params = map(_short, trial["params"].values())
    if trial is result.best:
        mark = "best"
    elif trial["number"] in result.pareto and len(values) > 1:
        mark = "Pareto front"
    else:
        mark = {"COMPLETE": "", "PRUNED": "pruned", "FAIL": "failed"}[trial["state"]]
    return [str(trial["number"]), *params, *("" if value is None else f"{value:.5g}" for value in values), mark]


def _short(value: Any) -> str:
    return f"{value:.4g}" if isinstance(value, float) else value_label(value)


def plan(spec: SpecPath, overrides: Overrides = None, _plug_ins: PlugIns = None, as_json: Json = False) -> None:
    """List the stages and their rough cost. It also checks the data files."""
    from rich.filesize import decimal

    from ..workflows import plan as workflow

    forecast = workflow.plan(specs.load(spec, overrides or ()), open_home())
    stages, cost = forecast.stages, forecast.cost
    if as_json:
        listed = [{"name": stage.name, "key": stage.key, "cached": stage.cached} for stage in stages]
        totals = {"seconds": cost.seconds, "memory": int(cost.memory), "disk": int(cost.disk)}
        print_json({"stages": listed, **totals, "refusal": forecast.refusal})
        return
    rows = [[one.name, one.key[:8], "cached" if one.cached else _duration(one.cost.seconds)] for one in stages]
    print_table(["stage", "key", "cost"], [rows])
    cached = sum(stage.cached for stage in stages)
    typer.echo(f"\n{forecast.runs} runs. {cached} of {len(stages)} stages are cached.")
    if cached < len(stages):
        typer.echo(
            f"The rest take roughly {_duration(cost.seconds)} on two cores, {decimal(int(cost.memory))} of memory for "
            f"data and {decimal(int(cost.disk))} of disk."
        )
    if forecast.refusal:
        typer.echo(f"`dmreg run` would refuse it here. {forecast.refusal}")


def _duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.0f} h"
