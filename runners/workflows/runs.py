"""`dmreg runs`: list logged runs."""

from os import PathLike

import pandas as pd

from ...registry.tracking.reading import RunFilter, open_reader
from ...registry.tracking.records import RunRecord, Status
from ...specs.errors import InputError

MAX_RUNS = 50_000
COLUMNS = ["run_id", "name", "status", "started", "kind", "arm", "condition", "repeat", "verdict", "answer_id", "note"]


def runs(
    experiment: str | None = None,
    *,
    kind: str | None = None,
    arm: str | None = None,
    status: str | None = None,
    query: str | None = None,
    limit: int = MAX_RUNS,
    home: str | PathLike[str] | None = None,
) -> pd.DataFrame:
    """Logged runs, newest first, a row each. `query` is in MLflow's syntax, such as `metrics.r2 > 0.5`.

    Each metric is a column under its own name, each field of the spec is `params.FIELD`, as text, and each
    MLflow tag of your own is `tags.NAME`.
    """
    found = find_runs(RunFilter(experiment, kind, arm, parse_status(status), query), limit, home=home)
    described = pd.DataFrame([_row(run) for run in found], columns=COLUMNS)
    metrics = pd.DataFrame([run.metrics for run in found])
    params = pd.DataFrame([run.params for run in found]).add_prefix("params.")
    tags = pd.DataFrame([run.tags for run in found]).add_prefix("tags.")
    return pd.concat([described, metrics, params, tags], axis=1)


def find_runs(
    wanted: RunFilter,
    limit: int,
    sort: str | None = None,
    descending: bool = False,
    home: str | PathLike[str] | None = None,
) -> list[RunRecord]:
    with open_reader(home) as reader:
        found = reader.search(wanted, limit, sort, descending)
    if sort and found and sort not in found[0].metrics:
        raise InputError(f"None of these runs has the metric {sort!r}.")
    return found


def parse_status(text: str | None) -> Status | None:
    if not text:
        return None
    if text.lower() not in ("finished", "failed", "running", "killed"):
        raise InputError(f"--status is {text!r}. Choose from finished, failed, running, killed.")
    return Status(text.upper())


def _row(run: RunRecord) -> list[object]:
    labels = run.labels
    place = [labels.kind, labels.arm, labels.condition, labels.repeat]
    return [run.id, run.name, run.status.value, run.started, *place, run.verdict, run.answer_id, run.note]
