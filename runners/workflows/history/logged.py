"""Runs that were recorded earlier, read from MLflow alone: they need no cache, and may be a colleague's."""

import json
import pkgutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

from ....registry.inventory import LostFiles
from ....registry.models.logging import fetch_model, model_location
from ....registry.tracking import reading as runs
from ....registry.tracking.store import Tracking
from ....specs.base import installed_kinds
from ....specs.errors import InputError
from ....store.home import Home
from ...analysis.answer import Answer
from ...analysis.judging import RunResults, judge
from ...analysis.question import Criterion, Question, Repeat
from ...analysis.stages import read_results
from ...pipeline.kind import Kind


@dataclass(frozen=True)
class LoggedRun:
    run: runs.Run
    archive: "Archive"

    @property
    def id(self) -> str:
        return self.run.info.run_id

    @property
    def run_name(self) -> str:
        return self.run.info.run_name or ""

    @property
    def name(self) -> str:
        return f"{self.run_name} ({self.id[:8]})"

    @property
    def kind_name(self) -> str:
        return self.run.data.tags[runs.KIND_TAG]

    @property
    def kind(self) -> Kind:
        if self.kind_name not in installed_kinds():
            raise InputError(f"{self.name} is of the kind {self.kind_name}, which is not installed.")
        return pkgutil.resolve_name(installed_kinds()[self.kind_name].load().implementation)

    @property
    def folder(self) -> Path:
        """Its files. Raises LostFiles unless they are whole."""
        folder = self.archive.folder / self.id
        if folder not in self.archive.downloaded:
            runs.download(self.archive.tracking, self.run, folder, self.name)
            self.archive.downloaded.add(folder)
        return folder

    @property
    def model_folder(self) -> Path:
        folder, tracking = self.archive.folder / f"{self.id}-model", self.archive.tracking
        if folder not in self.archive.downloaded:
            if (location := model_location(tracking.client, self.run)) is None:
                raise LostFiles(self.name, ["its model"])
            fetch_model(tracking.uri, location, folder, f"the model of {self.name}")
            self.archive.downloaded.add(folder)
        return folder

    @property
    def status(self) -> str:
        return self.run.info.status

    @property
    def is_finished(self) -> bool:
        return self.status == "FINISHED"

    @property
    def is_deleted(self) -> bool:
        return self.run.info.lifecycle_stage == "deleted"

    @property
    def is_tested(self) -> bool:
        return self.is_finished and runs.TEST_DATA_TAG in self.run.data.tags

    @property
    def is_stochastic(self) -> bool:
        return self.run.data.tags[runs.STOCHASTIC_TAG] == "True"

    @property
    def seed(self) -> int:
        return int(self.run.data.params["seed"])

    @property
    def planned_seeds(self) -> range:
        """Of its arm, by the spec that last ran it."""
        repeat = int(self.run.data.tags["repeat"])
        first = self.seed - repeat
        return range(first, first + (self.judging.repeats or repeat + 1))

    @property
    def judging(self) -> runs.Judging:
        return runs.Judging.of(self.run)

    @property
    def criterion(self) -> Criterion:
        judging = self.judging
        return Criterion(judging.metric, self.kind.metrics[judging.metric].direction, judging.margin)

    def as_repeat(self) -> Repeat:
        return Repeat(self.run_name, self.id, self.run.data.tags[runs.TEST_DATA_TAG])

    def json(self, name: str) -> Any:
        return json.loads((self.folder / name).read_bytes())

    def require_finished(self, tested: bool = False) -> "LoggedRun":
        if not self.is_finished:
            raise InputError(f"{self.name} is {self.status}, and has no results.")
        if tested and not self.is_tested:
            raise InputError(f"{self.name} is a study's trial, which was not scored on test data.")
        return self


@dataclass(frozen=True)
class Archive:
    tracking: Tracking
    folder: Path  # for downloads
    downloaded: set[Path] = field(default_factory=set)

    def find(self, reference: str) -> LoggedRun:
        return LoggedRun(runs.find_run(self.tracking, reference), self)

    def get(self, run_id: str) -> LoggedRun:
        return LoggedRun(runs.get_run(self.tracking, run_id), self)

    def judge(self, question: Question, kind: Kind) -> Answer:
        """Of a question whose repeats are logged runs."""

        def read(repeat: Repeat) -> RunResults:
            folder = self.get(repeat.source).folder
            return read_results(folder, folder)

        return judge(question, pkgutil.resolve_name(kind.score), read)


@contextmanager
def open_archive(home: str | PathLike[str] | None) -> Iterator[Archive]:
    tracking = Tracking(Home(home))
    with tracking.explained(), tempfile.TemporaryDirectory(prefix="dmreg-") as folder:
        yield Archive(tracking, Path(folder))
