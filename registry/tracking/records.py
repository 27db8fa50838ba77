"""A run in MLflow as typed values. Only this module knows the names of a run's tags."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from datetime import datetime
from enum import StrEnum
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import LifecycleStage, Run

from ..models.logging import model_id
from .datasets import RunData, datasets_of
from .notes import Note

KIND_TAG = "dmreg.kind"
ARM_TAG = "arm"
TESTED_TAG = "dmreg.best_tested"  # on the run that tested a study's best trial
FAMILY_TAG = "dmreg.family"
JUDGING_TAG = "dmreg.judging"
SOURCE_TAG = "dmreg.source_sha256"
TABLES_TAG = "mlflow.loggedArtifacts"  # the tables that the UI shows
ANSWER_TAG = "dmreg.answer"  # the last answer that rested on a run
VERDICT_TAG = "verdict"  # of its arm, in that answer
ORIGINAL_TAG = "dmreg.original_id"  # of an imported run
LATEST_TAG = "dmreg.latest"  # on the record of an experiment's latest answer
BEST_TAG = "dmreg.best"  # on a study's best trial
SEARCHED_TAG = "dmreg.searched"  # the fields that a study searched, with commas between them
PLAIN_TAGS = (ARM_TAG, "condition", "repeat", "description", VERDICT_TAG)  # dmreg's own, named for people
MAX_CONDITION_LENGTH = 4000

Tags = Mapping[str, str]


class Status(StrEnum):
    SCHEDULED = "SCHEDULED"
    RUNNING = "RUNNING"
    FINISHED = "FINISHED"
    FAILED = "FAILED"
    KILLED = "KILLED"


@dataclass(frozen=True)
class Judging:
    """How the spec that last ran a run wants it judged. That changes none of its numbers, so it needs no new record."""

    metric: str
    margin: float
    thresholds: dict[str, float]
    repeats: int | None = None  # of its arm; dmreg 0.1 did not record it

    def as_tag(self) -> str:
        return json.dumps(asdict(self))


@dataclass(frozen=True)
class RunLabels:
    """What is known of a run before it starts."""

    kind: str
    arm: str
    condition: str  # as a label; empty without a grid
    repeat: int
    description: str
    family: str  # equal for runs that differ in their seed alone
    test_data: str  # equal for runs that are scored on the same data; empty for a study's trial
    is_stochastic: bool
    main_metrics: list[str]
    judging: Judging
    dmreg_version: str
    source_sha256: str

    def as_tags(self) -> dict[str, str]:
        tags = {
            KIND_TAG: self.kind,
            ARM_TAG: self.arm,
            "condition": self.condition[:MAX_CONDITION_LENGTH],
            "repeat": str(self.repeat),
            "description": self.description,
            FAMILY_TAG: self.family,
            "dmreg.test_data": self.test_data,
            "dmreg.stochastic": str(self.is_stochastic),
            "dmreg.metrics": " ".join(self.main_metrics),
            JUDGING_TAG: self.judging.as_tag(),
            "dmreg.version": self.dmreg_version,
            SOURCE_TAG: self.source_sha256,
            "mlflow.source.name": "dmreg",
        }
        return {name: value for name, value in tags.items() if value}

    @classmethod
    def from_tags(cls, tags: Mapping[str, str]) -> "RunLabels":
        """The UI lets users delete the tags whose names do not start with dmreg, so those may be absent."""
        return cls(
            kind=tags[KIND_TAG],
            arm=tags.get(ARM_TAG, ""),
            condition=tags.get("condition", ""),
            repeat=int(tags.get("repeat", 0)),
            description=tags.get("description", ""),
            family=tags[FAMILY_TAG],
            test_data=tags.get("dmreg.test_data", ""),
            is_stochastic=tags["dmreg.stochastic"] == "True",
            main_metrics=tags["dmreg.metrics"].split(),
            judging=Judging(**json.loads(tags[JUDGING_TAG])),
            dmreg_version=tags["dmreg.version"],
            source_sha256=tags[SOURCE_TAG],
        )


@dataclass(frozen=True)
class RunIntroduction:
    """What tells a reader in the UI what a run is."""

    description: str  # Markdown
    datasets: list[RunData]


@dataclass(frozen=True)
class RunRecord:
    id: str
    name: str
    experiment_id: str
    status: Status
    is_deleted: bool
    started: datetime
    labels: RunLabels
    params: dict[str, str]  # every field of its resolved spec
    metrics: dict[str, float]  # of a curve, the last point
    files_location: str
    shown_tables: list[str]  # the paths of those that the UI shows
    model_id: str | None
    answer_id: str  # this and the rest may be empty
    verdict: str
    original_id: str
    tags: dict[str, str]  # the user's own
    written: Note  # its description in the UI
    datasets: list[RunData]

    @classmethod
    def of(cls, run: Run) -> "RunRecord":
        tags = run.data.tags
        labels = RunLabels.from_tags(tags)
        return cls(
            id=run.info.run_id,
            name=run.info.run_name or "",
            experiment_id=run.info.experiment_id,
            status=Status(run.info.status),
            is_deleted=run.info.lifecycle_stage == LifecycleStage.DELETED,
            started=datetime.fromtimestamp(run.info.start_time / 1000),
            labels=labels,
            params=run.data.params,
            metrics=with_present_names(run.data.metrics, labels),
            files_location=str(run.info.artifact_uri),
            shown_tables=[table["path"] for table in json.loads(tags.get(TABLES_TAG, "[]"))],
            model_id=model_id(run),
            answer_id=tags.get(ANSWER_TAG, ""),
            verdict=tags.get(VERDICT_TAG, ""),
            original_id=tags.get(ORIGINAL_TAG, ""),
            tags={name: value for name, value in tags.items() if _is_users(name)},
            written=Note.of(tags),
            datasets=datasets_of(run),
        )

    @property
    def note(self) -> str:
        """The user's own."""
        return self.written.users

    @property
    def title(self) -> str:
        """Its name, with enough of its ID to tell it from others of that name."""
        return f"{self.name} ({self.id[:8]})"

    @property
    def is_finished(self) -> bool:
        return self.status is Status.FINISHED

    @property
    def is_tested(self) -> bool:
        return self.is_finished and bool(self.labels.test_data)

    @property
    def seed(self) -> int:
        return int(self.params["seed"])

    @property
    def planned_seeds(self) -> range:
        """Of its arm, by the spec that last ran it."""
        first = self.seed - self.labels.repeat
        return range(first, first + (self.labels.judging.repeats or self.labels.repeat + 1))


@dataclass(frozen=True)
class Provenance:
    """What decided a run's numbers. From `device` on, it describes the fit, which may be older than the run."""

    source_sha256: str
    code: dict[str, str]  # the hash of each stage function's source
    input_sha256: dict[str, str]  # by the path of each input file
    project: str  # the folder that held the home
    stages: list[dict[str, Any]]  # the name and key of each, and its threads where those are known
    platform: str
    fit_seconds: float
    device: str
    threads: int
    python: str
    packages: dict[str, str]


def with_present_names(metrics: Mapping[str, float], labels: RunLabels) -> dict[str, float]:
    """dmreg 0.1 gave the metrics of a model that ignores its input the prefix baseline_."""
    renamed = {f"baseline_{name}": f"no_skill_{name}" for name in labels.main_metrics}
    return {renamed.get(name, name): value for name, value in metrics.items()}


def show_tables(client: MlflowClient, run_id: str, paths: list[str]) -> None:
    client.set_tag(run_id, TABLES_TAG, json.dumps([{"path": path, "type": "table"} for path in paths]))


def _is_users(tag: str) -> bool:
    return tag not in PLAIN_TAGS and not tag.startswith(("dmreg.", "mlflow."))
