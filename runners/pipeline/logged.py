"""Runs that were recorded earlier, read from MLflow alone: they need no cache, and may be a colleague's."""

import json
import pkgutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from ...registry import runs
from ...registry.tracking import Tracking
from ...specs.base import installed_kinds
from ...specs.errors import InputError
from ...store.home import Home
from .kind import Kind


@dataclass(frozen=True)
class LoggedRun:
    run: runs.Run
    archive: "Archive"

    @property
    def id(self) -> str:
        return self.run.info.run_id

    @property
    def name(self) -> str:
        return f"{self.run.info.run_name} ({self.id[:8]})"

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
        return runs.download(self.archive.tracking, self.run, self.archive.folder)

    @property
    def is_finished(self) -> bool:
        return self.run.info.status == "FINISHED"

    @property
    def is_tested(self) -> bool:
        return self.is_finished and "dmreg.test_data" in self.run.data.tags

    @property
    def judging(self) -> dict[str, Any]:
        """The metric, margin and thresholds of the spec that last ran it."""
        return json.loads(self.run.data.tags["dmreg.judging"])

    def json(self, name: str) -> Any:
        return json.loads((self.folder / name).read_bytes())

    def require_finished(self, tested: bool = False) -> "LoggedRun":
        if not self.is_finished:
            raise InputError(f"{self.name} is {self.run.info.status}, and has no results.")
        if tested and not self.is_tested:
            raise InputError(f"{self.name} is a study's trial, which was not scored on test data.")
        return self

    def with_siblings(self) -> list["LoggedRun"]:
        return [LoggedRun(run, self.archive) for run in runs.with_siblings(self.archive.tracking, self.run)]


@dataclass(frozen=True)
class Archive:
    tracking: Tracking
    folder: Path  # for downloads

    def find(self, reference: str) -> LoggedRun:
        return LoggedRun(runs.find_run(self.tracking, reference), self)


@contextmanager
def open_archive(home: str | PathLike[str] | None) -> Iterator[Archive]:
    tracking = Tracking(Home(home))
    with tracking.explained(), tempfile.TemporaryDirectory(prefix="dmreg-") as folder:
        yield Archive(tracking, Path(folder))
