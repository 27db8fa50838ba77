"""Finding runs that were recorded earlier. It reads MLflow alone, so they may be a colleague's."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from mlflow.entities import ViewType
from mlflow.exceptions import MlflowException

from ...specs.errors import InputError
from ...specs.loading.messages import choose_from
from ...store.home import Home
from ..inventory import LostFiles
from ..models.logging import fetch_model, model_location
from .contents import RunFiles, download_files
from .records import ARM_TAG, FAMILY_TAG, KIND_TAG, RunRecord, Status
from .store import TrackingStore, paged

MAX_LISTED = 5  # runs, in a message


@dataclass(frozen=True)
class RunFilter:
    """None stands for any."""

    experiment: str | None = None
    kind: str | None = None
    arm: str | None = None
    status: Status | None = None
    query: str | None = None  # in MLflow's syntax


class RunReader:
    def __init__(self, store: TrackingStore, downloads: Path) -> None:
        self.store = store
        self._downloads = downloads
        self._files: dict[str, RunFiles] = {}
        self._models: dict[str, Path] = {}

    def search(
        self, wanted: RunFilter, limit: int, sort: str | None = None, descending: bool = False
    ) -> list[RunRecord]:
        """The newest first, unless they are sorted by a metric."""
        experiments = self.store.experiments()
        if wanted.experiment is not None and wanted.experiment not in experiments:
            hint = choose_from(wanted.experiment, experiments)
            raise InputError(f"There is no experiment named {wanted.experiment!r}. {hint}")
        experiment_ids = [number for name, number in experiments.items() if wanted.experiment in (None, name)]
        equal = {f"tags.`{KIND_TAG}`": wanted.kind, f"tags.{ARM_TAG}": wanted.arm, "attributes.status": wanted.status}
        terms = [f"tags.`{KIND_TAG}` LIKE '%'"]
        terms += [f"{key} = {quoted(value)}" for key, value in equal.items() if value]
        if wanted.query:
            terms.append(wanted.query)
        order = [f"metrics.`{sort}` {'DESC' if descending else 'ASC'}"] if sort else None
        try:
            found = self.store.client.search_runs(
                experiment_ids, " AND ".join(terms), max_results=limit, order_by=order
            )
        except MlflowException as error:
            if error.error_code != "INVALID_PARAMETER_VALUE":
                raise
            raise InputError(f"MLflow refused the search: {error.message}") from None
        return [RunRecord.of(run) for run in found]

    def find(self, reference: str) -> RunRecord:
        """By its name, its ID, or the start of its ID."""
        found = self._matching(f"attributes.run_name = {quoted(reference)}")
        if re.fullmatch("[0-9a-f]{1,32}", reference):
            found += self._matching(f"attributes.run_id LIKE '{reference}%'")
        if not found:
            raise InputError(f"No run has the name or ID {reference!r}. `dmreg runs` lists them.")
        if len(found) > 1:
            listed = ", ".join(run.id[:8] for run in found[:MAX_LISTED])
            raise InputError(f"{reference!r} fits several runs, such as {listed}. Use an ID from `dmreg runs`.")
        return found[0]

    def get(self, run_id: str) -> RunRecord | None:
        """By its whole ID. None if it was deleted."""
        return next(iter(self._matching(f"attributes.run_id = {quoted(run_id)}")), None)

    def family_of(self, run: RunRecord) -> list[RunRecord]:
        """The runs of its arm and condition that differ from it in the seed alone, oldest first, in any state."""
        query = f"tags.`{FAMILY_TAG}` = {quoted(run.labels.family)}"
        found = map(RunRecord.of, paged(self.store.client.search_runs, [run.experiment_id], query, ViewType.ALL))
        place = run.labels.arm, run.labels.condition
        family = [other for other in found if (other.labels.arm, other.labels.condition) == place]
        return sorted(family, key=lambda other: other.started)

    def files(self, run: RunRecord) -> RunFiles:
        """Raises LostFiles unless they are whole."""
        if run.id not in self._files:
            self._files[run.id] = download_files(self.store.client, run, self.new_folder())
        return self._files[run.id]

    def model_folder(self, run: RunRecord) -> Path:
        """Raises LostFiles unless it is whole."""
        if run.id not in self._models:
            self._models[run.id] = self.fetch_model(run, self.new_folder())
        return self._models[run.id]

    def fetch_model(self, run: RunRecord, folder: Path) -> Path:
        """A copy under `folder`."""
        location = model_location(self.store.client, run.model_id)
        if location is None:
            raise LostFiles(run.title, ["its model"])
        return fetch_model(self.store.uri, location, folder, f"the model of {run.title}")

    def new_folder(self) -> Path:
        """An empty one, which lasts as long as the reader."""
        return Path(tempfile.mkdtemp(dir=self._downloads))

    def _matching(self, query: str) -> list[RunRecord]:
        return self.search(RunFilter(query=query), MAX_LISTED)


@contextmanager
def open_reader(home: str | PathLike[str] | None) -> Iterator[RunReader]:
    store = TrackingStore(Home(home))
    with store.explained(), tempfile.TemporaryDirectory(prefix="dmreg-") as downloads:
        yield RunReader(store, Path(downloads))


def require_finished(run: RunRecord, tested: bool = False) -> RunRecord:
    if not run.is_finished:
        raise InputError(f"{run.title} is {run.status}, and has no results.")
    if tested and not run.is_tested:
        raise InputError(f"{run.title} is a study's trial, which was not scored on test data.")
    return run


def quoted(text: str) -> str:
    """A text in an MLflow filter, whose syntax has no escapes."""
    if ("'" in text and '"' in text) or "\\" in text:
        raise InputError(f"MLflow cannot search for {text}, because of its quotes or backslashes. Use the run's ID.")
    return f'"{text}"' if "'" in text else f"'{text}'"
