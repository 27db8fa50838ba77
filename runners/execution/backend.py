"""Computes the stages that the cache lacks, in this process. cluster.py does the same on workers."""

import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from ...store.cache import Cache, Entry
from ...store.home import Home
from ..pipeline.graph import Graph
from ..pipeline.stage import Stage
from .job import Job, Listener, resolve_device
from .progress import Progress
from .resources import memory_limit

Item = TypeVar("Item")
Result = TypeVar("Result")


class Site:
    """Where one command's stages run. It is in no spec and no key."""

    def __init__(self, home: Home, progress: Progress, device: str = "auto") -> None:
        self.home, self.cache, self.progress = home, Cache(home), progress
        self.device = device
        self.computed: set[str] = set()

    def memory(self) -> float:
        """The most that a stage may need."""
        return memory_limit()

    def executor(self, graph: Graph) -> "Executor":
        if self.device != "auto":
            resolve_device(self.device)
        return Executor(graph, self)

    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterable[Result]:
        """In order. `function` waits for stages, so a site with workers calls it on several items at once."""
        return map(function, items)

    def close(self) -> None:
        self.progress.close()


class Executor:
    def __init__(self, graph: Graph, site: Site) -> None:
        self.graph, self.site, self.cache, self.progress = graph, site, site.cache, site.progress
        self._failed: dict[str, Exception] = {}

    def is_cached(self, stages: Iterable[Stage]) -> bool:
        return all(self.cache.get(self.graph.key(stage)) for stage in stages)

    def expect(self, stages: Iterable[Stage]) -> None:
        """Tells the progress bars what is ahead."""
        self.progress.expect(self.graph.ancestry(stages, skip=self.cache.has))

    def begin(self, stages: Iterable[Stage]) -> None:
        """Says that these will all be asked for, so that workers need not wait to be told."""

    def ensure(self, stage: Stage, listener: Listener | None = None) -> Entry:
        """The stage's entry. Its inputs are needed only if it is not cached. `listener` hears its metrics."""
        key = self.graph.key(stage)
        if entry := self.cache.get(key):
            return entry
        if key in self._failed:
            raise self._failed[key]
        for needed in stage.inputs.values():
            if isinstance(needed, Stage):
                self.ensure(needed)

        def hear(step: int, metrics: Mapping[str, float]) -> None:
            self.progress.advance(step)
            if metrics and listener:
                listener(step, metrics)

        started = time.perf_counter()
        self.progress.begin(key, stage)
        try:
            entry, is_new = self.job(stage).perform(self.graph.sources, hear)
        except Exception as error:
            self._failed[key] = error
            raise
        self.site.computed |= {key} if is_new else set()
        self.progress.end(key, stage, time.perf_counter() - started)
        return entry

    def job(self, stage: Stage) -> Job:
        graph, inputs = self.graph, dict(stage.inputs)
        return Job(
            graph.key(stage),
            replace(stage, inputs={}),
            {
                name: self.cache.folder(graph.key(one)) if isinstance(one, Stage) else one
                for name, one in inputs.items()
            },
            graph.identify(inputs),
            {path: graph.files.seen(path) for path in inputs.values() if isinstance(path, Path)},
            graph.sources.digest(stage.function, *stage.calls),
            self.site.device,
            self.cache,
        )
