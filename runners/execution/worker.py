"""What runs on a Dask worker. It tells the driver of its steps through Dask's events, and never talks to MLflow."""

import threading
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from distributed import get_worker

from ...specs.errors import RunError, Stopped
from ...store.cache import Entry
from ...store.files import write_atomically
from ...store.machine import memory_limit
from ..pipeline.source import PROJECT, Sources
from .job import Job
from .orders import MAX_STARTS, Order, WasStopped

# Stages seed torch's one generator, so a worker with several threads still takes them one at a time.
_one_at_a_time = threading.Lock()
_sources = Sources()
_stopped: set[str] = set()  # the names of the tasks that the driver has given up


@dataclass(frozen=True)
class Description:
    version: str  # of dmreg
    unseen: list[Path]  # of the folders that it was asked about
    memory: float


def describe(folders: list[Path]) -> Description:
    return Description(version(PROJECT), [folder for folder in folders if not folder.is_dir()], memory_limit())


def stop(name: str) -> None:
    """Ends a task at its next step."""
    _stopped.add(name)


def work(order: Order, folder: Path, *_after: object) -> tuple[Entry, bool]:
    """The entry, and whether this call computed it. `folder` is the command's own, and names its events."""
    if not folder.is_dir():
        raise RunError(f"A worker cannot see {folder}. Workers must share the home's file system.")
    dask_worker = get_worker()

    def hear(step: int, metrics: Mapping[str, float]) -> None:
        if metrics:
            dask_worker.log_event(folder.name, [order.name, step, dict(metrics)])
        if order.name in _stopped:
            raise Stopped

    with _one_at_a_time:
        job = order.open()
        _count_start(job, folder / order.name)  # in a file, since a worker that dies tells nobody
        try:
            return job.perform(_sources, hear)
        except Stopped:
            raise WasStopped from None


def _count_start(job: Job, counter: Path) -> None:
    """Without a checkpoint, a stage that outlasts a worker's wall time would start again for ever."""
    starts = int(counter.read_bytes()) if counter.exists() else 0
    has_checkpoint = any(path.is_file() for path in job.checkpoint.rglob("*"))
    if starts >= MAX_STARTS and not has_checkpoint and not job.cache.has(job.key):
        raise RunError(
            f"The stage {job.stage.name!r} lost its worker {starts} times. Give workers more time or memory."
        )
    write_atomically(counter, str(starts + 1).encode())
