"""One MLflow run for each run key, whatever is killed and whenever.

A process holds the key's lock while the run is RUNNING, and FINISHED is the commit. In the home, a file in
`records` remembers each key's run ID, and one in `records/…/running` marks a run that may need closing.
"""

import logging
import math
import time
import traceback
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress

from mlflow.entities import Metric, Param, Run, RunTag

from ...specs.errors import Stopped
from ...store.files import write_atomically
from ..compat import MAX_PARAM_LENGTH
from .contents import RunContents, has_all_files, log_contents
from .datasets import log_datasets
from .local_store import open_local_store
from .notes import describe_run
from .records import JUDGING_TAG, SOURCE_TAG, Judging, RunIntroduction, RunLabels, RunRecord
from .store import KEY_TAG, STORE_ERRORS, WRITER_TAG, TrackingStore, runs_with_ids, without_credentials

ERROR_TAG = "dmreg.error"
FLUSH_SECONDS, RETRY_SECONDS = 1.0, 300.0


class LiveRun:
    """A RUNNING run. Points are sent in batches, and a retry sends only those that the run lacks."""

    def __init__(self, store: TrackingStore, run: Run) -> None:
        self.store, self.run, self.id = store, run, run.info.run_id
        self._pending: list[Metric] = []
        self._next_flush = -math.inf
        self._last_step = {
            name: max(point.step for point in store.client.get_metric_history(self.id, name))
            for name in run.data.metrics
        }

    def log(self, step: int, metrics: Mapping[str, float]) -> None:
        for name, value in metrics.items():
            if step > self._last_step.get(name, -1):
                self._last_step[name] = step
                self._pending.append(Metric(name, value, int(time.time() * 1000), step))

    def log_live(self, step: int, metrics: Mapping[str, float]) -> None:
        self.log(step, metrics)
        if time.monotonic() >= self._next_flush:
            try:
                self.flush()
                self._next_flush = time.monotonic() + FLUSH_SECONDS
            except STORE_ERRORS:
                # A server that is briefly away must not stop a training, nor slow it. The points wait.
                self._next_flush = time.monotonic() + RETRY_SECONDS
                logging.getLogger("dmreg").warning("%s failed. Training goes on, and is kept.", self.store.name)

    def flush(self) -> None:
        if self._pending:
            self.store.client.log_batch(self.id, self._pending, synchronous=True)
            self._pending = []

    def introduce(self, introduction: RunIntroduction) -> None:
        describe_run(self.store.client, self.id, introduction.description)
        log_datasets(self.store, self.id, introduction.datasets)

    def finish(self, contents: RunContents) -> None:
        self.log(0, contents.metrics)
        self.flush()
        log_contents(self.store.client, self.id, contents)
        self.store.client.set_terminated(self.id, "FINISHED")

    def fail(self, error: BaseException) -> None:
        client = self.store.client
        self.flush()
        if isinstance(error, Stopped):
            client.set_tag(self.id, "dmreg.pruned", "True")
        elif isinstance(error, Exception):
            client.set_tag(self.id, ERROR_TAG, without_credentials(f"{type(error).__name__}: {error}")[:2000])
            client.log_text(self.id, without_credentials("".join(traceback.format_exception(error))), "traceback.txt")
        client.set_terminated(self.id, "FAILED" if isinstance(error, Exception) else "KILLED")


def _finished(store: TrackingStore, experiment_ids: list[str], run_ids: Iterable[str]) -> Iterator[Run]:
    return (run for run in runs_with_ids(store, experiment_ids, run_ids) if run.info.status == "FINISHED")


def stage_keys_in_use(store: TrackingStore) -> set[str]:
    """Of every run that this home began, but for those that finished and were then deleted from this store."""
    own = store.records
    run_ids = {path: record.read_text() for path in own.glob("*.stages") if (record := path.with_suffix("")).exists()}
    alive = {run.info.run_id for run in _finished(store, list(store.experiments().values()), run_ids.values())}
    kept = (path for path in own.parent.glob("*/*.stages") if path not in run_ids or run_ids[path] in alive)
    return {key for path in kept for key in path.read_text().split()}


class RunWriter:
    def __init__(self, store: TrackingStore, experiment: str) -> None:
        self.store, self.client, self.home = store, store.client, store.home
        self._folder = store.records
        self.experiment_id = store.experiment_id(experiment)

    def finished(self, keys: Iterable[str]) -> dict[str, RunRecord]:
        """The run of each key that this home has seen finished, and that still is."""
        remembered = (self._folder / key for key in keys)
        run_ids = [path.read_text() for path in remembered if path.exists()]
        found = _finished(self.store, [self.experiment_id], run_ids)
        return {run.data.tags.get(KEY_TAG, ""): RunRecord.of(run) for run in found}

    def set_judging(self, run: RunRecord, judging: Judging) -> None:
        if run.labels.judging != judging:
            self.client.set_tag(run.id, JUDGING_TAG, judging.as_tag())

    def set_description(self, run: RunRecord, description: str) -> None:
        if run.written.changes_for(description):
            describe_run(self.client, run.id, description)

    def has_all_files(self, run: RunRecord) -> bool:
        return has_all_files(self.client, run)

    def restore(self, key: str, run: RunRecord, contents: RunContents) -> None:
        """Logs a finished run's files again, in place, so that its ID and its model's versions stay good."""
        with self.home.lock(f"run-{key}"):
            log_contents(self.client, run.id, contents)
            self.client.set_tag(run.id, SOURCE_TAG, contents.provenance.source_sha256)

    def note_stages(self, key: str, stage_keys: Collection[str]) -> None:
        """So that `cache gc` keeps them."""
        write_atomically(self._folder / f"{key}.stages", " ".join(stage_keys).encode())
        self.home.cache_folder.claim(self.home.writer, key, stage_keys)

    @contextmanager
    def recording(
        self, key: str, name: str, params: Mapping[str, str], labels: RunLabels
    ) -> Iterator[LiveRun | RunRecord]:
        """A live run to finish, or the run that has recorded this key already."""
        if self.store.is_local:
            open_local_store(self.home)  # a command may since have opened it under another path
        with self.home.lock(f"run-{key}"):
            runs = self.store.runs_of(key, self.experiment_id)
            if done := [RunRecord.of(run) for run in runs if run.info.status == "FINISHED"]:
                write_atomically(self._folder / key, done[0].id.encode())
                yield done[0]
                return
            marker = self._folder / "running" / key
            write_atomically(marker, self.experiment_id.encode())
            live = LiveRun(self.store, self._open(key, name, [run for run in runs if self.store.is_ours(run)]))
            try:
                self._describe(live.run, params, labels.as_tags())
                yield live
            except BaseException as error:
                # Where the store itself failed, asking it again would only double the wait. The marker then stays.
                if not isinstance(error, STORE_ERRORS):
                    with suppress(OSError, *STORE_ERRORS):
                        live.fail(error)
                        marker.unlink()
                raise
            write_atomically(self._folder / key, live.id.encode())
            marker.unlink()

    def _open(self, key: str, name: str, unfinished: list[Run]) -> Run:
        if not unfinished:
            tags = {KEY_TAG: key, WRITER_TAG: self.home.writer}
            return self.client.create_run(self.experiment_id, tags=tags, run_name=name)
        run = unfinished[0]
        run_id = run.info.run_id
        self.client.update_run(run_id, status="RUNNING")
        if ERROR_TAG in run.data.tags:
            self.client.delete_tag(run_id, ERROR_TAG)
        return run

    def _describe(self, run: Run, params: Mapping[str, str], tags: Mapping[str, str]) -> None:
        # A parameter cannot be changed once it is set; spec.yaml holds each in full.
        new = [Param(name, value[:MAX_PARAM_LENGTH]) for name, value in params.items() if name not in run.data.params]
        self.client.log_batch(run.info.run_id, [], new, [RunTag(*tag) for tag in tags.items()], synchronous=True)
