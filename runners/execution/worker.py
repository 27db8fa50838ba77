"""What runs on a Dask worker. It tells the driver of its steps through Dask's events, and never talks to MLflow."""

import pickle
import threading
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from distributed import get_worker

from ...specs import use_plugin
from ...specs.errors import RunError, Stopped
from ...store.cache import Entry
from ...store.files import write_atomically
from ...store.machine import memory_limit
from ..pipeline.source import PROJECT, Sources
from .job import Job

MAX_FRESH_STARTS = 3

# Stages seed torch's one generator, so a worker with several threads still takes them one at a time.
_one_at_a_time = threading.Lock()
_sources = Sources()
_stopped: set[str] = set()  # the names of the tasks that the driver has given up


@dataclass(frozen=True)
class Description:
    version: str  # of dmreg
    unseen: list[Path]  # of the folders that it was asked about
    memory: float


@dataclass(frozen=True)
class Order:
    name: str  # of its task
    topic: str  # of the events that tell its steps
    plug_ins: list[Path]
    job: bytes  # pickled, since it may hold classes that only the plug-ins define
    starts: Path  # a file that counts the attempts, since a worker that dies tells nobody


class WasStopped(Exception):
    """Stopped, as an error that Dask passes on."""


def describe(folders: list[Path]) -> Description:
    return Description(version(PROJECT), [folder for folder in folders if not folder.is_dir()], memory_limit())


def stop(name: str) -> None:
    """Ends a task at its next step."""
    _stopped.add(name)


def work(order: Order, *_after: object) -> tuple[Entry, bool]:
    """The entry, and whether this call computed it."""
    if not order.starts.parent.is_dir():
        raise RunError(f"A worker cannot see {order.starts.parent}. Workers must share the home's file system.")
    dask_worker = get_worker()

    def hear(step: int, metrics: Mapping[str, float]) -> None:
        if metrics:
            dask_worker.log_event(order.topic, [order.name, step, dict(metrics)])
        if order.name in _stopped:
            raise Stopped

    with _one_at_a_time:
        for path in order.plug_ins:
            use_plugin(path)
        job: Job = pickle.loads(order.job)
        _count_start(job, order.starts)
        try:
            return job.perform(_sources, hear)
        except Stopped:
            raise WasStopped from None


def _count_start(job: Job, counter: Path) -> None:
    """Without a checkpoint, a stage that outlasts a worker's wall time would start again for ever."""
    starts = int(counter.read_bytes()) if counter.exists() else 0
    if starts >= MAX_FRESH_STARTS and not any(job.checkpoint.glob("*")) and not job.cache.has(job.key):
        raise RunError(
            f"The stage {job.stage.name!r} lost its worker {starts} times. Give workers more time or memory."
        )
    write_atomically(counter, str(starts + 1).encode())
