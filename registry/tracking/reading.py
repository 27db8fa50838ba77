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
from .answers import list_answers
from .contents import RunFiles, download_files
from .records import ARM_TAG, FAMILY_TAG, KIND_TAG, ORIGINAL_TAG, TESTED_TAG, RunRecord, Status
from .store import TrackingStore, paged, runs_with_ids

MAX_NAMESAKES = 1000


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
        """By its name, its ID, or the start of its ID. A name that several runs share means the latest answer's."""
        found = self._candidates(reference)
        if not found:
            raise InputError(f"No run has the name or ID {reference!r}. `dmreg runs` lists them.")
        if len(found) > 1:
            listed = ", ".join(run.id[:8] for run in found[:5])
            raise InputError(f"{reference!r} fits several runs, such as {listed}. Use an ID from `dmreg runs`.")
        return found[0]

    def has(self, reference: str) -> bool:
        return bool(self._candidates(reference))

    def get(self, run_id: str, even_deleted: bool = False) -> RunRecord | None:
        """By its whole ID."""
        view = ViewType.ALL if even_deleted else ViewType.ACTIVE_ONLY
        experiment_ids = list(self.store.experiments().values())
        query = f"attributes.run_id = {quoted(run_id)} AND tags.`{KIND_TAG}` LIKE '%'"
        return next(map(RunRecord.of, self.store.client.search_runs(experiment_ids, query, view)), None)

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
        return self.search(RunFilter(query=query), MAX_NAMESAKES)

    def _candidates(self, reference: str) -> list[RunRecord]:
        found = self._matching(f"attributes.run_name = {quoted(reference)}")
        if not found and reference.endswith("/0"):
            # The name of a first repeat leaves out its number.
            named = self._matching(f"attributes.run_name = {quoted(reference.removesuffix('/0'))}")
            found = [run for run in named if run.labels.repeat == 0]
        if not found and reference.endswith("/best"):
            study = quoted(reference.removesuffix("/best"))
            found = self._matching(f"attributes.run_name = {study} AND tags.`{TESTED_TAG}` = 'true'")
        found = self._latest(found)
        if re.fullmatch("[0-9a-f]{1,32}", reference):
            by_id = self._matching(f"attributes.run_id LIKE '{reference}%'")
            # The report of an imported answer lists the IDs that its runs had at first.
            found += by_id or self._matching(f"tags.`{ORIGINAL_TAG}` LIKE '{reference}%'")
        return found

    def _latest(self, namesakes: list[RunRecord]) -> list[RunRecord]:
        """Of the runs of one experiment, those that its latest answer with any of them rests on."""
        if len(namesakes) < 2 or len({run.experiment_id for run in namesakes}) > 1:
            return namesakes
        for answer in list_answers(self.store):
            if used := [run for run in namesakes if run.answer_id == answer.id]:
                return used
        return namesakes


@contextmanager
def open_reader(home: str | PathLike[str] | None) -> Iterator[RunReader]:
    store = TrackingStore(Home(home))
    with store.explained(), tempfile.TemporaryDirectory(prefix="dmreg-") as downloads:
        yield RunReader(store, Path(downloads))


def runs_by_id(store: TrackingStore, experiment_id: str, run_ids: list[str]) -> list[RunRecord]:
    return [RunRecord.of(run) for run in runs_with_ids(store, [experiment_id], run_ids)]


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
