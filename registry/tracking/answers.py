"""Answers in MLflow. Each is a run of its own in its experiment, which `dmreg runs` does not list."""

import re
import shutil
import tempfile
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

from mlflow.entities import Run
from mlflow.exceptions import MlflowException
from pydantic import StringConstraints, TypeAdapter

from ...specs.errors import InputError
from ...specs.loading.messages import choose_from
from ..inventory import fetch, is_whole, write_inventory
from .notes import Note, describe_run, set_tags
from .records import ANSWER_TAG, LATEST_TAG, VERDICT_TAG, RunRecord
from .store import TrackingStore, paged
from .views import save_view

ID_TAG = "dmreg.answer_id"
ASKED_TAG = "dmreg.asked"  # when a command last gave it, in milliseconds
SUMMARY_TAG = "dmreg.summary"
RUNS_TAG = "dmreg.runs"  # a hash of the IDs of its runs, which change if one is deleted and recorded again
MAX_TAG_LENGTH = 5000

Key = Annotated[str, StringConstraints(pattern="^[0-9a-f]{32}$")]


@dataclass(frozen=True)
class AnswerRun:
    name: str
    arm: str
    condition: dict[str, Any]
    repeat: int
    run_id: Key | None
    metrics: dict[str, float]
    error: str | None


@dataclass(frozen=True)
class AnswerOrigin:
    """Where an answer came from."""

    id: Key  # follows from its content, so it is the same in every home
    experiment: str
    kind: str
    date: datetime
    versions: dict[str, str]  # of dmreg, Python and the main libraries
    runs: list[AnswerRun]  # in the order of the question's conditions, arms and repeats


@dataclass(frozen=True)
class AnswerFiles:
    """The files of an answer, to be written or as they were downloaded."""

    folder: Path  # holds the Answer itself

    @property
    def spec(self) -> Path:
        return self.folder / "spec.yaml"

    @property
    def page(self) -> Path:
        return self.folder / "report.html"

    @property
    def study(self) -> Path:
        """A folder with the figures and trials of the search that led to it, if one did."""
        return self.folder / "study"

    def contrasts(self, condition: int) -> Path:
        """A folder whose tables set the arms of one condition side by side."""
        return self.folder / "conditions" / str(condition)

    @property
    def origin(self) -> AnswerOrigin:
        return TypeAdapter(AnswerOrigin).validate_json((self.folder / "origin.json").read_bytes())

    def save_origin(self, origin: AnswerOrigin) -> None:
        (self.folder / "origin.json").write_bytes(TypeAdapter(AnswerOrigin).dump_json(origin, indent=1))


@dataclass(frozen=True)
class AnswerLabels:
    """What the UI shows of an answer."""

    summary: str  # a line
    description: str  # Markdown, as is `headline`
    headline: str  # the conclusion alone, for its experiment
    verdicts: Mapping[str, str] = field(default_factory=dict)  # by the ID of each run; empty for one without any


@dataclass(frozen=True)
class AnswerRecord:
    id: str
    experiment: str
    experiment_id: str
    recorded: datetime
    asked: int
    summary: str
    mlflow_id: str
    files_location: str
    runs_hash: str
    is_marked_latest: bool

    @classmethod
    def of(cls, run: Run, experiment: str) -> "AnswerRecord":
        tags = run.data.tags
        return cls(
            id=tags[ID_TAG],
            experiment=experiment,
            experiment_id=run.info.experiment_id,
            recorded=datetime.fromtimestamp(run.info.start_time / 1000),
            asked=int(tags.get(ASKED_TAG, 0)),
            summary=tags.get(SUMMARY_TAG, ""),
            mlflow_id=run.info.run_id,
            files_location=str(run.info.artifact_uri),
            runs_hash=tags.get(RUNS_TAG, ""),
            is_marked_latest=LATEST_TAG in tags,
        )

    @property
    def title(self) -> str:
        return f"the answer {self.id[:8]} of {self.experiment}"


def list_answers(store: TrackingStore, experiment: str | None = None, id_start: str = "") -> list[AnswerRecord]:
    """The one that was last given comes first."""
    experiments = store.experiments()
    if experiment is not None and experiment not in experiments:
        raise InputError(f"There is no experiment named {experiment!r}. {choose_from(experiment, experiments)}")
    names = {number: name for name, number in experiments.items() if experiment in (None, name)}
    query = f"tags.`{ID_TAG}` LIKE '{id_start}%' AND attributes.status = 'FINISHED'"
    found = paged(store.client.search_runs, list(names), query)
    records = [AnswerRecord.of(run, names[run.info.experiment_id]) for run in found]
    return sorted(records, key=lambda record: -record.asked)


def find_answer(store: TrackingStore, reference: str) -> AnswerRecord | None:
    """An experiment's latest answer, or the one whose ID starts so."""
    if reference in store.experiments():
        return next(iter(list_answers(store, reference)), None)
    found = list_answers(store, id_start=reference) if re.fullmatch("[0-9a-f]{4,32}", reference) else []
    if len({record.id for record in found}) > 1:
        raise InputError(f"{reference!r} fits several answers. Use more of an ID from `dmreg answers`.")
    return next(iter(found), None)


def require_answer(store: TrackingStore, reference: str) -> AnswerRecord:
    if record := find_answer(store, reference):
        return record
    experiments = store.experiments()
    if reference in experiments:
        raise InputError(
            f"{reference} has no recorded answer: its runs are from dmreg 0.1, or no command on it has ended. "
            "`dmreg run` of its spec records one. `dmreg compare RUN RUN…` judges its runs as they are."
        )
    known = [name for name in experiments if name != "Default"]
    hint = choose_from(reference, known) if known else "Start with: dmreg run specs/quickstart.yaml"
    raise InputError(f"No experiment has the name, and no answer the ID, {reference!r}. {hint}")


def download_answer(store: TrackingStore, record: AnswerRecord, folder: Path) -> AnswerFiles:
    """Raises LostFiles unless they are whole."""
    return AnswerFiles(fetch(store.uri, record.files_location, folder, record.title, ["files.json"]))


def has_all_files(store: TrackingStore, record: AnswerRecord) -> bool:
    return is_whole(store.uri, record.files_location)


def save_answer(store: TrackingStore, files: AnswerFiles, labels: AnswerLabels, runs_hash: str) -> AnswerRecord:
    """Records it, or refills its one record. FINISHED is the commit. Call it under the lock on answers."""
    client, origin = store.client, files.origin
    experiment_id = store.experiment_id(origin.experiment)
    begun = client.search_runs([experiment_id], f"tags.`{ID_TAG}` = '{origin.id}'")
    if begun:
        run_id = begun[0].info.run_id
    else:
        started = int(origin.date.timestamp() * 1000)
        run_id = client.create_run(experiment_id, started, {ID_TAG: origin.id}, f"answer {origin.id[:8]}").info.run_id
    with tempfile.TemporaryDirectory() as temporary:
        copy = shutil.copytree(files.folder, Path(temporary, "files"), ignore=shutil.ignore_patterns("files.json"))
        write_inventory(copy)
        client.log_artifacts(run_id, str(copy))
    tags = {SUMMARY_TAG: labels.summary[:MAX_TAG_LENGTH], RUNS_TAG: runs_hash, "mlflow.source.name": "dmreg"}
    set_tags(client, run_id, tags)
    describe_run(client, run_id, labels.description)
    client.set_terminated(run_id, "FINISHED")
    return AnswerRecord.of(client.get_run(run_id), origin.experiment)


def make_latest(
    store: TrackingStore, record: AnswerRecord, labels: AnswerLabels, runs: list[RunRecord], known: list[AnswerRecord]
) -> None:
    """From now on, its experiment's name means this answer, and a run's name means the run that it rests on.

    `known` are the experiment's answers. List them, and call this, under one hold of the lock on its answers.
    """
    is_changed = False
    for run in runs:
        verdict = labels.verdicts.get(run.id, "")[:MAX_TAG_LENGTH]
        if (run.answer_id, run.verdict) != (record.id, verdict):
            set_tags(store.client, run.id, {ANSWER_TAG: record.id, VERDICT_TAG: verdict})
            is_changed = True
    marked = [other for other in known if other.is_marked_latest]
    if is_changed or [other.mlflow_id for other in marked] != [record.mlflow_id]:
        _feature(store, record, labels, marked)
    # A colleague's clock may be ahead of this one.
    latest = max((other.asked for other in known), default=0)
    store.client.set_tag(record.mlflow_id, ASKED_TAG, str(max(int(time.time() * 1000), latest + 1)))


def _feature(store: TrackingStore, record: AnswerRecord, labels: AnswerLabels, earlier: list[AnswerRecord]) -> None:
    """Puts the answer at the top of its experiment's page. Its mark comes last, so that a retry does all again."""
    client = store.client
    for other in earlier:
        try:
            client.delete_tag(other.mlflow_id, LATEST_TAG)
        except MlflowException as error:
            if error.error_code != "RESOURCE_DOES_NOT_EXIST":  # a colleague's command came first
                raise
    tags = client.get_experiment(record.experiment_id).tags
    for name, text in Note.of(tags).changes_for(labels.headline).items():
        client.set_experiment_tag(record.experiment_id, name, text)
    save_view(store, record.experiment_id)
    client.set_tag(record.mlflow_id, LATEST_TAG, "true")
