"""Hands stages to workers as tasks, and follows them. The workers are this machine's or Dask's."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from ...specs.errors import Stopped
from ...store.cache import Entry
from ...store.home import Home
from ..pipeline.graph import Graph
from ..pipeline.stage import Stage
from .backend import Backend, Executor, Item, Result
from .job import Job, StepListener
from .orders import WasStopped
from .progress import Progress

Step = tuple[int, Mapping[str, float]]
Outcome = tuple[Entry, bool]  # and whether the task computed it


@dataclass(frozen=True)
class Task:
    name: str
    future: Any  # of an Outcome; Python's or Dask's
    steps: list[Step]  # those heard so far


class TaskBackend(Backend, ABC):
    """Its workers start with the first stage that is not cached."""

    def __init__(self, home: Home, progress: Progress, device: str) -> None:
        super().__init__(home, progress, device)
        self.tasks: dict[str, Task] = {}  # by the key of each stage
        self.submitting = threading.RLock()
        self.news = threading.Condition()  # notified of each step, of each task's end, and of the command's
        self.is_closing = False

    @property
    @abstractmethod
    def worker_count(self) -> int: ...

    @abstractmethod
    def submit(self, job: Job, after: list[Task]) -> Task: ...

    @abstractmethod
    def stop(self, task: Task) -> None:
        """Ends it at its next step."""

    def outcome(self, task: Task, stage: Stage) -> Outcome:
        return task.future.result()

    def executor(self, graph: Graph) -> Executor:
        return TaskExecutor(graph, self)

    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterable[Result]:
        with ThreadPoolExecutor(max(4, 2 * self.worker_count)) as pool:
            try:
                yield from pool.map(function, items)
            except BaseException:
                self.begin_closing()
                raise

    def begin_closing(self) -> None:
        self.is_closing = True
        self.notify()

    def notify(self) -> None:
        with self.news:
            self.news.notify_all()


class TaskExecutor(Executor):
    backend: TaskBackend

    def __init__(self, graph: Graph, backend: TaskBackend) -> None:
        super().__init__(graph, backend)
        self._current: set[str] = set()  # the digests of the code that this process has not outlived

    def begin(self, stages: Iterable[Stage]) -> None:
        for stage in stages:
            self._task(stage)

    def ensure(self, stage: Stage, listener: StepListener | None = None) -> Entry:
        key = self.graph.key(stage)
        while task := self._task(stage):
            try:
                self._follow(task, listener)
                entry, is_new = self.backend.outcome(task, stage)
            except Stopped:
                self.backend.stop(task)
                self._forget(key, task)
                raise
            except WasStopped:  # by another trial that shares this fit
                self._forget(key, task)
            else:
                if is_new:
                    self.backend.computed.add(key)
                if self.cache.has(key):
                    return entry
                self._forget(key, task)  # deleted since
        return self.cache.get(key) or self.ensure(stage, listener)

    def _task(self, stage: Stage) -> Task | None:
        """Submitted if it was not yet. None if the stage is cached."""
        backend = self.backend
        key = self.graph.key(stage)
        with backend.submitting:
            if key not in backend.tasks and not self.cache.get(key):
                after = [task for needed in stage.needs if (task := self._task(needed))]
                self.progress.expect({key: stage})
                backend.tasks[key] = backend.submit(self._current_job(stage), after)
            return backend.tasks.get(key)

    def _current_job(self, stage: Stage) -> Job:
        """A worker would import the new source, but this process has planned with the old."""
        job = self.job(stage)
        if job.code not in self._current:
            self.graph.sources.require_current(stage.function, *stage.calls)
            self._current.add(job.code)
        return job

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
