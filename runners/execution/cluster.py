"""Computes stages on Dask workers, side by side."""

import math
import pickle
import shutil
import threading
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

from distributed import Client, Future, KilledWorker

from ...specs.errors import InputError, RunError, Stopped
from ...specs.plugins import plug_in_files
from ...store.cache import Entry
from ...store.home import Home
from ...store.machine import memory_limit
from ..pipeline.graph import Graph
from ..pipeline.source import PROJECT
from ..pipeline.stage import Stage
from . import worker
from .backend import Backend, Executor, Item, Result
from .connecting import WorkerOptions, connect
from .job import StepListener
from .progress import Progress
from .resources import NoMemory

Step = tuple[int, Mapping[str, float]]


@dataclass(frozen=True)
class Task:
    name: str
    future: Future
    steps: list[Step]  # those heard so far


@dataclass(frozen=True)
class Capacity:
    memory: float
    has_gpu: bool


class DaskBackend(Backend):
    """Its workers start with the first stage that is not cached."""

    def __init__(self, home: Home, progress: Progress, device: str, options: WorkerOptions) -> None:
        super().__init__(home, progress, device)
        self.options = options
        self.id = uuid.uuid4().hex  # names this command's events and its private folder
        self.folder = home.root / "drafts" / self.id
        self.tasks: dict[str, Task] = {}  # by the key of each stage
        self.submitting = threading.RLock()
        self.news = threading.Condition()  # notified of each step, of each task's end, and of the command's
        self.is_closing = False
        self._steps: dict[str, list[Step]] = {}  # by the name of each task
        self._capacities: dict[str, Capacity] = {}  # by the address of each worker
        self._client: Client | None = None
        self._resources = ExitStack()

    def memory(self) -> float:
        """Workers elsewhere are asked once they have started."""
        return memory_limit() / self.options.count if self.options.is_local else math.inf

    def executor(self, graph: Graph) -> Executor:
        return DaskExecutor(graph, self)

    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        with ThreadPoolExecutor(max(4, 2 * self.options.count, 2 * len(self._capacities))) as pool:
            try:
                yield from pool.map(function, items)
            except BaseException:
                self._begin_closing()
                raise

    def close(self) -> None:
        self._begin_closing()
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
            client = self._resources.enter_context(connect(self.options, self.device, self.folder, self.progress.say))
            self._capacities = _checked_capacities(client, marks)
            client.subscribe_topic(self.id, self._hear)
            self._client = client
        return self._client

    def submit(self, stage: Stage, job: bytes, after: list[Task]) -> Task:
        client = self.client
        name = f"stage-{uuid.uuid4().hex}"
        self._steps[name] = []
        order = worker.Order(name, self.id, plug_in_files(), job, self.folder / name)
        # Earlier stages first, so that runs finish one after another and not all at the end.
        future = client.submit(
            worker.work,
            order,
            *(task.future for task in after),
            key=name,
            priority=-len(self.tasks),
            **self._restrictions(stage),
        )
        future.add_done_callback(lambda _: self._notify())
        return Task(name, future, self._steps[name])

    def _restrictions(self, stage: Stage) -> dict[str, Any]:
        """The workers that can take a stage. GPUs count only where some worker offers the resource GPU."""
        roomy = {address: one for address, one in self._capacities.items() if one.memory >= stage.cost.memory}
        if not roomy:
            raise NoMemory(
                f"The stage {stage.name!r} needs about {stage.cost.memory / 1e9:.3g} GB, and no worker has that."
            )
        wants_gpu = stage.cost.gpu and self.device != "cpu" and any(one.has_gpu for one in roomy.values())
        return {
            "resources": {"GPU": 1} if wants_gpu else None,
            "workers": list(roomy) if len(roomy) < len(self._capacities) else None,
        }

    def _hear(self, event: tuple[float, Any]) -> None:
        _, (name, step, metrics) = event
        self._steps[name].append((step, metrics))
        self._notify()

    def _begin_closing(self) -> None:
        self.is_closing = True
        self._notify()

    def _notify(self) -> None:
        with self.news:
            self.news.notify_all()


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


class DaskExecutor(Executor):
    backend: DaskBackend

    def begin(self, stages: Iterable[Stage]) -> None:
        for stage in stages:
            self._task(stage)

    def ensure(self, stage: Stage, listener: StepListener | None = None) -> Entry:
        key = self.graph.key(stage)
        while task := self._task(stage):
            try:
                self._follow(task, listener)
                entry, is_new = task.future.result()
            except Stopped:
                self.backend.client.run(worker.stop, task.name, on_error="ignore")
                self._forget(key, task)
                raise
            except worker.WasStopped:  # by another trial that shares this fit
                self._forget(key, task)
            except KilledWorker:
                raise RunError(f"Workers keep dying before {stage.name!r} is done. They may lack memory.") from None
            except CancelledError:
                raise RunError("The cluster went away. The same command goes on from here.") from None
            else:
                if is_new:
                    self.backend.computed.add(key)
                if self.cache.has(key):
                    return entry
                self._forget(key, task)  # deleted since
        return self.cache.get(key) or self.ensure(stage, listener)

    def _task(self, stage: Stage) -> Task | None:
        """Submitted if it was not yet. None if the stage is cached."""
        backend, key = self.backend, self.graph.key(stage)
        with backend.submitting:
            if key not in backend.tasks and not self.cache.get(key):
                after = [task for needed in stage.needs if (task := self._task(needed))]
                backend.tasks[key] = backend.submit(stage, pickle.dumps(self.job(stage)), after)
                backend.tasks[key].future.add_done_callback(partial(self._show, key, stage))
            return backend.tasks.get(key)

    def _show(self, key: str, stage: Stage, future: Future) -> None:
        with suppress(Exception, CancelledError):
            if future.status == "finished" and not self.backend.is_closing:
                entry, _ = future.result()
                self.progress.begin(key, stage)
                self.progress.end(key, stage, entry.about["seconds"])

    def _forget(self, key: str, task: Task) -> None:
        with self.backend.submitting:
            if self.backend.tasks.get(key) is task:
                del self.backend.tasks[key]

    def _follow(self, task: Task, listener: StepListener | None) -> None:
        """Passes on the stage's steps until it ends."""
        backend = self.backend
        heard = 0

        def has_news() -> bool:
            return backend.is_closing or task.future.done() or len(task.steps) > heard

        while not task.future.done():
            with backend.news:
                backend.news.wait_for(has_news, timeout=1)  # a client that loses its scheduler calls nothing back
            if backend.is_closing:
                raise KeyboardInterrupt
            for step, metrics in task.steps[heard:]:
                heard += 1
                if listener:
                    listener(step, metrics)
