"""Computes stages on Dask workers, side by side."""

import math
import shutil
import uuid
from concurrent.futures import CancelledError
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

from distributed import Client, Future, KilledWorker

from ...specs.errors import InputError, RunError
from ...store.home import Home
from ..pipeline.source import PROJECT
from ..pipeline.stage import Stage
from . import worker
from .connecting import WorkerOptions, connect
from .job import Job
from .orders import Order
from .progress import Progress
from .resources import NoMemory
from .tasks import Outcome, Step, Task, TaskBackend


@dataclass(frozen=True)
class Capacity:
    memory: float
    has_gpu: bool


class DaskBackend(TaskBackend):
    def __init__(self, home: Home, progress: Progress, device: str, options: WorkerOptions) -> None:
        super().__init__(home, progress, device)
        self.options = options
        self.id = uuid.uuid4().hex  # names this command's events and its private folder
        self.folder = home.root / "drafts" / self.id
        self._steps: dict[str, list[Step]] = {}  # by the name of each task
        self._capacities: dict[str, Capacity] = {}  # by the address of each worker
        self._client: Client | None = None
        self._resources = ExitStack()

    def memory(self) -> float:
        """Workers are asked once they have started."""
        return math.inf

    def placement(self, stage: Stage) -> str:
        return self.devices.request

    @property
    def worker_count(self) -> int:
        return max(self.options.slurm.jobs if self.options.slurm else 0, len(self._capacities))

    def close(self) -> None:
        self.begin_closing()
        self._resources.close()
        super().close()

    @property
    def client(self) -> Client:
        if self._client is None:
            # Workers must see both the home and the cache, which may lie apart.
            marks = list({self.folder, self.home.cache_folder.subfolder("drafts") / self.id})
            for mark in marks:
                mark.mkdir(parents=True, exist_ok=True)
                self._resources.callback(shutil.rmtree, mark, ignore_errors=True)
            client = self._resources.enter_context(connect(self.options, self.folder, self.progress.say))
            self._capacities = _checked_capacities(client, marks)
            client.subscribe_topic(self.id, self._hear)
            self._client = client
        return self._client

    def submit(self, job: Job, after: list[Task]) -> Task:
        client = self.client
        order = Order.of(job)
        self._steps[order.name] = []
        # Earlier stages first, so that runs finish one after another and not all at the end.
        future = client.submit(
            worker.work,
            order,
            self.folder,
            *(task.future for task in after),
            key=order.name,
            priority=-len(self.tasks),
            **self._restrictions(job.stage),
        )
        future.add_done_callback(lambda _: self.notify())
        future.add_done_callback(partial(self._show, job.key, job.stage))
        return Task(order.name, future, self._steps[order.name])

    def stop(self, task: Task) -> None:
        self.client.run(worker.stop, task.name, on_error="ignore")

    def outcome(self, task: Task, stage: Stage) -> Outcome:
        try:
            return task.future.result()
        except KilledWorker:
            raise RunError(f"Workers keep dying before {stage.name!r} is done. They may lack memory.") from None
        except CancelledError:
            raise RunError("The cluster went away. The same command goes on from here.") from None

    def _restrictions(self, stage: Stage) -> dict[str, Any]:
        """The workers that can take a stage. GPUs count only where some worker offers the resource GPU."""
        roomy = {address: one for address, one in self._capacities.items() if one.memory >= stage.cost.memory}
        if not roomy:
            raise NoMemory(
                f"The stage {stage.name!r} needs about {stage.cost.memory / 1e9:.3g} GB, and no worker has that."
            )
        wants_gpu = stage.cost.gpu and self.devices.request != "cpu" and any(one.has_gpu for one in roomy.values())
        return {
            "resources": {"GPU": 1} if wants_gpu else None,
            "workers": list(roomy) if len(roomy) < len(self._capacities) else None,
        }

    def _hear(self, event: tuple[float, Any]) -> None:
        _, (name, step, metrics) = event
        self._steps[name].append((step, metrics))
        self.notify()

    def _show(self, key: str, stage: Stage, future: Future) -> None:
        with suppress(Exception, CancelledError):
            if future.status == "finished" and not self.is_closing:
                entry, _ = future.result()
                self.progress.begin(key, stage)
                self.progress.end(key, stage, entry.about["seconds"])


def _checked_capacities(client: Client, marks: list[Path]) -> dict[str, Capacity]:
    def describe(marks: list[Path]) -> worker.Description:
        # Imported there, so that a worker without dmreg answers with that error.
        return __import__("dmreg.runners.execution.worker", fromlist=["describe"]).describe(marks)

    listed = client.scheduler_info(n_workers=-1)["workers"]
    descriptions: Any = client.run(describe, marks, workers=list(listed), on_error="return")
    capacities = {}
    for address, about in descriptions.items():
        if isinstance(about, Exception):
            raise InputError(f"The worker {address} lacks dmreg {version(PROJECT)}: {about}.")
        if about.version != version(PROJECT):
            raise InputError(f"The worker {address} has dmreg {about.version}, not {version(PROJECT)}.")
        if about.unseen:
            unseen = about.unseen[0].parents[1]
            raise InputError(f"The worker {address} cannot see {unseen}. They must share that file system.")
        memory = min(about.memory, listed[address]["memory_limit"] or math.inf)
        capacities[address] = Capacity(memory, has_gpu="GPU" in listed[address]["resources"])
    return capacities
