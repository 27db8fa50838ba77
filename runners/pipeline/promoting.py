"""Registers a run's model under a name and an alias, behind gates."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from ...registry import probe, versions
from ...registry.loading import fetch_model
from ...registry.models import model_id
from ...specs.errors import InputError
from .. import interrupts
from .card import model_card, summary
from .logged import LoggedRun, open_archive
from .side_by_side import judge, paired_repeats


@dataclass(frozen=True)
class Gate:
    name: str
    passed: bool
    finding: str


@dataclass(frozen=True)
class Promotion:
    name: str
    alias: str
    run_id: str
    version: int | None  # None if a gate stopped it
    gates: list[Gate]
    forced: bool = False


def promote(
    reference: str,
    name: str,
    alias: str = versions.DEFAULT_ALIAS,
    *,
    force: bool = False,
    home: str | PathLike[str] | None = None,
) -> Promotion:
    """`force` passes any gate but the first two: a model that is not whole is of use to nobody."""
    versions.require_names(name, alias)
    with open_archive(home) as archive, archive.tracking.home.lock("models"):
        run = archive.find(reference)
        gates = [Gate("finished", run.is_finished, f"the run is {run.run.info.status}")]
        gates += [_reproduces(run)] if run.is_finished else []
        if not all(gate.passed for gate in gates):
            return Promotion(name, alias, run.id, None, gates)
        holder = versions.holder(archive.tracking, name, alias)
        gates += [_has_skill(run), *_thresholds(run), _not_worse(run, holder and str(holder.run_id), f"{name}@{alias}")]
        failed = "; ".join(f"{gate.name}: {gate.finding}" for gate in gates if not gate.passed)
        if failed and not force:
            return Promotion(name, alias, run.id, None, gates)
        tags = {"dmreg.kind": run.kind_name, "dmreg.summary": summary(run)} | (
            {versions.FORCED_TAG: failed} if failed else {}
        )
        version = versions.register(
            archive.tracking, run.run, name, alias, model_card(run, _model_folder(run), failed), tags
        )
    return Promotion(name, alias, run.id, int(version.version), gates, bool(failed))


def roll_back(name: str, alias: str = versions.DEFAULT_ALIAS, home: str | PathLike[str] | None = None) -> Promotion:
    """Moves the alias back to the version that held it before."""
    with open_archive(home) as archive, archive.tracking.home.lock("models"):
        version = versions.roll_back(archive.tracking, name, alias)
    return Promotion(name, alias, str(version.run_id), int(version.version), [])


def _model_folder(run: LoggedRun) -> Path:
    folder, tracking = run.archive.folder / "model", run.archive.tracking
    if not folder.exists():
        folder.mkdir()
        fetch_model(tracking, tracking.client.get_logged_model(str(model_id(run.run))).artifact_location, folder)
    return folder


def _reproduces(run: LoggedRun) -> Gate:
    try:
        command = [sys.executable, "-P", "-m", probe.__name__, str(_model_folder(run)), str(run.folder / "example")]
    except Exception as error:  # MLflow's own kinds, or the system's
        interrupts.check()
        return Gate("reproduces", False, f"its files cannot be fetched: {error}")
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    interrupts.check()
    return Gate(
        "reproduces",
        done.returncode == 0,
        (done.stdout.strip() or done.stderr.strip() or "it crashed").splitlines()[-1],
    )


def _answer(run: LoggedRun, arms: dict[str, list[LoggedRun]]) -> dict[str, Any]:
    return judge(arms, run.judging, Path(tempfile.mkdtemp(dir=run.archive.folder)))


def _has_skill(run: LoggedRun) -> Gate:
    if not run.is_tested:
        return Gate("skill", False, "a study's trial is not scored on test data; promote the study's best run")
    has_skill = _answer(run, {run.name: [run]})["arms"][0]["has_skill"]
    findings = {True: "it beats", False: "it does not beat", None: "without truth, it cannot be set against"}
    return Gate("skill", bool(has_skill), f"{findings[has_skill]} a model that ignores its input")


def _thresholds(run: LoggedRun) -> Iterator[Gate]:
    for metric, limit in run.judging["thresholds"].items():
        value, is_least = run.run.data.metrics.get(metric), run.kind.metrics[metric].direction == "maximize"
        passed = value is not None and (value >= limit if is_least else value <= limit)
        shown = "not measured" if value is None else f"{value:.4g}"
        yield Gate(
            "threshold", passed, f"{metric} is {shown}, and must be at {'least' if is_least else 'most'} {limit:g}"
        )


def _not_worse(run: LoggedRun, holder_id: str | None, alias: str) -> Gate:
    if holder_id in (None, run.id):
        return Gate("not worse", True, f"{'no model' if holder_id is None else 'this run'} holds {alias}")
    try:
        holder = run.archive.find(str(holder_id))
    except InputError:
        return Gate("not worse", False, f"the run behind {alias} was deleted, so it cannot be set against it")
    metric, margin = run.judging["metric"], run.judging["margin"]
    if holder.kind_name != run.kind_name or any(metric not in one.run.data.metrics for one in (run, holder)):
        return Gate("not worse", False, f"it and {alias} do not both have a test {metric}")
    (comparison,) = _answer(run, paired_repeats([holder, run]))["comparisons"]
    if comparison["low"] is not None:
        interval = "{difference:+.3g} [{low:+.3g}, {high:+.3g}]: {verdict}".format(**comparison)
        return Gate("not worse", comparison["verdict"] != "worse", f"Δ{metric} against {alias} is {interval}")
    difference = run.run.data.metrics[metric] - holder.run.data.metrics[metric]
    loss = difference if run.kind.metrics[metric].direction == "minimize" else -difference
    return Gate(
        "not worse",
        loss <= margin,
        f"no verdict is possible; Δ{metric} against {alias} is {difference:+.3g}, and the margin is {margin:g}",
    )
