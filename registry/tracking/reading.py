"""Finding runs that were recorded earlier."""

import json
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

from mlflow.entities import Run, ViewType
from mlflow.exceptions import MlflowException

from ...specs.errors import InputError
from ...specs.loading.messages import choose_from
from ..inventory import fetch
from .store import Tracking, paged

KIND_TAG, FAMILY_TAG = "dmreg.kind", "dmreg.family"
TEST_DATA_TAG, STOCHASTIC_TAG, JUDGING_TAG = "dmreg.test_data", "dmreg.stochastic", "dmreg.judging"


@dataclass(frozen=True)
class Judging:
    """How the spec that last ran a run wants it judged. That changes none of its numbers, so it needs no new record."""

    metric: str
    margin: float
    thresholds: dict[str, float]
    repeats: int | None = None  # of its arm; dmreg 0.1 did not record it

    def as_tag(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def of(cls, run: Run) -> "Judging":
        return cls(**json.loads(run.data.tags[JUDGING_TAG]))


def quoted(text: str) -> str:
    """A text in an MLflow filter, whose syntax has no escapes."""
    if ("'" in text and '"' in text) or "\\" in text:
        raise InputError(f"MLflow cannot search for {text}, because of its quotes or backslashes. Use the run's ID.")
    return f'"{text}"' if "'" in text else f"'{text}'"


def list_runs(
    tracking: Tracking,
    limit: int,
    experiment: str | None = None,
    equal: Mapping[str, str] | None = None,
    query: str | None = None,
    order: str | None = None,
) -> list[Run]:
    """dmreg's runs, newest first. `query` and `order` are in MLflow's syntax."""
    experiments = tracking.experiments()
    if experiment is not None and experiment not in experiments:
        raise InputError(f"There is no experiment named {experiment!r}. {choose_from(experiment, experiments)}")
    ids = [number for name, number in experiments.items() if experiment in (None, name)]
    terms = [f"tags.`{KIND_TAG}` LIKE '%'", *(f"{key} = {quoted(value)}" for key, value in (equal or {}).items())]
    try:
        terms += [query] if query else []
        return list(
            tracking.client.search_runs(
                ids, " AND ".join(terms), max_results=limit, order_by=[order] if order else None
            )
        )
    except MlflowException as error:
        if error.error_code != "INVALID_PARAMETER_VALUE":
            raise
        raise InputError(f"MLflow refused the search: {error.message}") from None


def find_run(tracking: Tracking, reference: str) -> Run:
    """By its name, its ID, or the start of its ID."""
    found = list_runs(tracking, 6, equal={"attributes.run_name": reference})
    if re.fullmatch("[0-9a-f]{1,32}", reference):
        found += list_runs(tracking, 6, query=f"attributes.run_id LIKE '{reference}%'")
    if not found:
        raise InputError(f"No run has the name or ID {reference!r}. `dmreg runs` lists them.")
    if len(found) > 1:
        listed = ", ".join(run.info.run_id[:8] for run in found[:5]) + ", …" * (len(found) > 5)
        raise InputError(f"{reference!r} fits several runs: {listed}. Use an ID from `dmreg runs`.")
    return tracking.client.get_run(found[0].info.run_id)


def get_run(tracking: Tracking, run_id: str) -> Run:
    """By its whole ID."""
    found = list_runs(tracking, 1, equal={"attributes.run_id": run_id})
    if not found:
        raise InputError(f"No run has the ID {run_id!r}.")
    return tracking.client.get_run(run_id)


def family_of(tracking: Tracking, run: Run) -> list[Run]:
    """The runs of its arm and condition that differ from `run` in the seed alone, oldest first, in any state."""

    def place(one: Run) -> tuple[str | None, ...]:
        return one.data.tags.get("arm"), one.data.tags.get("condition")

    query = f"tags.`{FAMILY_TAG}` = {quoted(run.data.tags[FAMILY_TAG])}"
    found = paged(tracking.client.search_runs, [run.info.experiment_id], query, ViewType.ALL)
    return sorted((one for one in found if place(one) == place(run)), key=lambda one: one.info.start_time)


def download(tracking: Tracking, run: Run, folder: Path, owner: str) -> None:
    """Raises LostFiles unless the run's files are whole."""
    required = ["spec.yaml", "provenance.json", "metrics.json"]
    if TEST_DATA_TAG in run.data.tags:
        required += ["rows.parquet", "baseline.parquet", "more.json"]
    shown_tables = json.loads(run.data.tags.get("mlflow.loggedArtifacts", "[]"))
    shown_paths = [table["path"] for table in shown_tables]
    required += [path.removesuffix(".json") + ".parquet" for path in shown_paths if path.startswith("tables/")]
    fetch(tracking.uri, str(run.info.artifact_uri), folder, owner, required)
