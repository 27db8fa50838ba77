"""Computes stages on Dask workers, side by side."""

import json
import math
import shutil
import threading
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

from distributed import Client, Future, KilledWorker

from ...specs.errors import InputError, RunError, Stopped
from ...store.cache import Entry
from ...store.home import Home
from ..pipeline.graph import Graph
from ..pipeline.source import PROJECT
from ..pipeline.stage import Stage
from . import worker
from .backend import Executor, Item, Result, Site
from .connecting import Where, connect
from .job import Listener
from .progress import Progress
from .resources import NoMemory, memory_limit

POLL_SECONDS = 0.2


class Cluster(Site):
    """Its workers start with the first stage that is not cached."""

    def __init__(self, home: Home, progress: Progress, device: str, where: Where) -> None:
        super().__init__(home, progress, device)
        self.where, self.posts = where, home.root / "drafts" / uuid.uuid4().hex
        self.lock, self.closing = threading.RLock(), threading.Event()
        self.tasks: dict[str, tuple[Future, Path]] = {}  # by key, with the file of its steps
        self._stack, self._client, self._workers = ExitStack(), None, {}

    def memory(self) -> float:
        """Workers elsewhere are asked once they have started."""
        return memory_limit() / self.where.workers if self.where.is_local else math.inf

    def executor(self, graph: Graph) -> Executor:
        return ClusterExecutor(graph, self)

    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        with ThreadPoolExecutor(max(4, 2 * self.where.workers, 2 * len(self._workers))) as pool:
            try:
                yield from pool.map(function, items)
            except BaseException:
                self.closing.set()
                raise

    def close(self) -> None:
        self.closing.set()
        self._stack.close()
        super().close()

    @property
    def client(self) -> Client:
        if self._client is None:
            marks = list({self.posts, self.home.shelf.folder("drafts") / self.posts.name})
            for mark in marks:
                mark.mkdir(parents=True, exist_ok=True)
                self._stack.callback(shutil.rmtree, mark, ignore_errors=True)
            client = self._stack.enter_context(connect(self.where, self.device, self.posts, self.progress.say))
            self._workers, self._client = _checked_workers(client, marks), client
        return self._client

    def restrictions(self, stage: Stage) -> dict[str, Any]:
        """The workers that can take a stage. GPUs count only where some worker offers the resource GPU."""
        roomy = [address for address, about in self._workers.items() if about["memory"] >= stage.cost.memory]
        if not roomy:
            raise NoMemory(
                f"The stage {stage.name!r} needs about {stage.cost.memory / 1e9:.3g} GB, and no worker has that."
            )
        wants_gpu = stage.cost.gpu and self.device != "cpu" and any(self._workers[one]["gpu"] for one in roomy)
        return {
            "resources": {"GPU": 1} if wants_gpu else None,
            "workers": roomy if len(roomy) < len(self._workers) else None,
        }


def _checked_workers(client: Client, marks: list[Path]) -> dict[str, dict[str, Any]]:
    def ask(marks: list[Path]) -> dict[str, Any]:
        from dmreg.runners.execution.worker import describe  # pyright: ignore[reportMissingImports]

        return describe(marks)

    listed, found = client.scheduler_info(n_workers=-1)["workers"], {}
    answers: Any = client.run(ask, marks, workers=list(listed), on_error="return")
    for address, about in answers.items():
        if isinstance(about, Exception):
            raise InputError(f"The worker {address} lacks dmreg {version(PROJECT)}: {about}.")
        if about["version"] != version(PROJECT):
            raise InputError(f"The worker {address} has dmreg {about['version']}, not {version(PROJECT)}.")
        if about["unseen"]:
            raise InputError(f"The worker {address} cannot see {about['unseen'][0]}. They must share that file system.")
        memory = min(about["memory"], listed[address]["memory_limit"] or math.inf)
        found[address] = {"memory": memory, "gpu": "GPU" in listed[address]["resources"]}
    return found


class ClusterExecutor(Executor):
    site: Cluster

    def begin(self, stages: Iterable[Stage]) -> None:
        for stage in stages:
            self._submit(stage)

    def ensure(self, stage: Stage, listener: Listener | None = None) -> Entry:
        key = self.graph.key(stage)
        while task := self._submit(stage):
            future, post = task
            try:
                self._follow(future, post, listener)
                entry, is_new = future.result()
            except Stopped:
                post.with_suffix(".stop").touch()
                self._forget(key, future)
                raise
            except worker.WasStopped:  # by another trial that shares this fit
                self._forget(key, future)
            except KilledWorker:
                raise RunError(f"Workers keep dying before {stage.name!r} is done. They may lack memory.") from None
            except CancelledError:
                raise RunError("The cluster went away. The same command goes on from here.") from None
            else:
                self.site.computed |= {key} if is_new else set()
                if self.cache.has(key):
                    return entry
                self._forget(key, future)  # deleted since
        return self.cache.get(key) or self.ensure(stage, listener)

    def _submit(self, stage: Stage) -> tuple[Future, Path] | None:
        """None if it is cached."""
        site, key = self.site, self.graph.key(stage)
        with site.lock:
            if key not in site.tasks and not self.cache.get(key):
                needed = [self._submit(one) for one in stage.inputs.values() if isinstance(one, Stage)]
                post = site.posts / uuid.uuid4().hex
                arguments = self.job(stage), post, *(task[0] for task in needed if task)
                # Earlier stages first, so that runs finish one after another and not all at the end.
                order = {"key": f"stage-{post.name}", "priority": -len(site.tasks)}
                future = site.client.submit(worker.work, *arguments, **order, **site.restrictions(stage))
                future.add_done_callback(partial(self._show, key, stage))
                site.tasks[key] = future, post
            return site.tasks.get(key)

    def _show(self, key: str, stage: Stage, future: Future) -> None:
        with suppress(Exception, CancelledError):
            if future.status == "finished" and not self.site.closing.is_set():
                seconds = future.result()[0].about["seconds"]
                self.progress.begin(key, stage)
                self.progress.end(key, stage, seconds)

    def _forget(self, key: str, future: Future) -> None:
        with self.site.lock:
            if self.site.tasks.get(key, [None])[0] is future:
                del self.site.tasks[key]

    def _follow(self, future: Future, post: Path, listener: Listener | None) -> None:
        """Passes on the stage's steps until it ends."""
        heard = 0
        while not future.done():
            if self.site.closing.is_set():
                raise KeyboardInterrupt
            lines = post.read_text(encoding="utf-8").split("\n")[:-1] if listener and post.exists() else []
            for line in filter(None, lines[heard:]):
                step, metrics = json.loads(line)
                if metrics and listener:
                    listener(step, metrics)
            heard = len(lines)
            time.sleep(POLL_SECONDS)
