"""Computes the stages that the cache lacks, in this process. tasks.py does the same on workers."""

import time
from collections.abc import Callable, Iterable, Mapping
from typing import TypeVar

from ...store.cache import Cache, Entry
from ...store.home import Home
from ...store.machine import memory_limit
from ..pipeline.graph import Graph
from ..pipeline.plan import Plan
from ..pipeline.stage import Stage
from .devices import Devices, Placement
from .job import Job, StepListener
from .progress import Progress

Item = TypeVar("Item")
Result = TypeVar("Result")


class Backend:
    """Where one command's stages run. It is in no spec and no key."""

    def __init__(self, home: Home, progress: Progress, device: str = "auto") -> None:
        self.home = home
        self.cache = Cache(home)
        self.progress = progress
        self.devices = Devices(device, progress.say)
        self.computed: set[str] = set()  # the keys that this command did not find in the cache

    def memory(self) -> float:
        """The most that a stage may need, in bytes."""
        return memory_limit()

    def adopt(self, plan: Plan, missing: Mapping[str, Stage]) -> None:
        """Hears of a plan before any of its stages runs, and of those that the cache lacks."""

    def threads(self, key: str, stage: Stage) -> int | None:
        """None leaves them to the process that computes it."""
        return None

    def placement(self, stage: Stage) -> Placement | str:
        """For a stage that can use a GPU."""
        return self.devices.place(stage.cost.gpu_memory)

    def executor(self, graph: Graph) -> "Executor":
        self.devices.check()
        return Executor(graph, self)

    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterable[Result]:
        """In order. `function` waits for stages, so a backend with workers calls it on several items at once."""
        return map(function, items)

    def close(self) -> None:
        self.progress.close()


class Executor:
    """Computes the stages of one plan on a backend."""

    def __init__(self, graph: Graph, backend: Backend) -> None:
        self.graph = graph
        self.backend = backend
        self.cache = backend.cache
        self.progress = backend.progress
        self._failures: dict[str, Exception] = {}

    def is_cached(self, stages: Iterable[Stage]) -> bool:
        return all(self.cache.get(self.graph.key(stage)) for stage in stages)

    def expect(self, stages: Iterable[Stage]) -> None:
        """Tells the progress bars what is ahead."""
        self.progress.expect(self.graph.ancestry(stages, skip=self.cache.has))

    def begin(self, stages: Iterable[Stage]) -> None:
        """Says that these will all be asked for, so that workers need not wait to be told."""

    def ensure(self, stage: Stage, listener: StepListener | None = None) -> Entry:
        """The stage's entry. Its inputs are needed only if it is not cached. `listener` hears its metrics."""
        key = self.graph.key(stage)
        if entry := self.cache.get(key):
            return entry
        if key in self._failures:
            raise self._failures[key]
        for needed in stage.needs:
            self.ensure(needed)

        def hear(step: int, metrics: Mapping[str, float]) -> None:
            self.progress.advance(key, step)
            if metrics and listener:
                listener(step, metrics)

        started = time.perf_counter()
        self.progress.begin(key, stage)
        try:
            entry, is_new = self.job(stage).perform(self.graph.sources, hear)
        except Exception as error:
            self._failures[key] = error
            raise
        finally:
            self.progress.drop(key)
        if is_new:
            self.backend.computed.add(key)
        self.progress.end(key, stage, time.perf_counter() - started)
        return entry

    def job(self, stage: Stage) -> Job:
        graph = self.graph
        return Job(
            key=graph.key(stage),
            stage=stage.without_inputs(),
            arguments=stage.call_arguments(lambda needed: self.cache.folder(graph.key(needed))),
            input_keys=graph.identify(dict(stage.inputs)),
            files={path: graph.files.seen(path) for path in stage.files},
            code=graph.sources.digest(stage.function, *stage.calls),
            placement=self.backend.placement(stage) if stage.cost.gpu else Placement(),
            threads=self.backend.threads(graph.key(stage), stage),
            cache=self.cache,
        )
