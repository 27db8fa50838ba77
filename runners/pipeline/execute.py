"""Computes the stages that the cache lacks, in this process."""

import math
import os
import pkgutil
import platform
import shutil
import sys
import time
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

from ...specs.errors import InputError, Stopped, is_machines_fault
from ...store.cache import Cache, Entry
from .. import interrupts
from ..threads import thread_count
from .context import Context
from .graph import Graph
from .progress import Progress
from .stage import Stage

USERS_NUMBA_CACHE = os.environ.get("NUMBA_CACHE_DIR")

Listener = Callable[[int, Mapping[str, float]], None]


@cache
def package_versions() -> dict[str, str]:
    found = (distribution.metadata for distribution in distributions())
    return dict(sorted((metadata["Name"].lower(), metadata["Version"]) for metadata in found if "Name" in metadata))


def resolve_device(device: str) -> str:
    if device == "cpu":
        return device
    import torch

    if device == "auto":
        return "cuda" if torch.cuda.is_available() else "cpu"
    kind, _, number = device.partition(":")
    if kind != "cuda" or not (number or "0").isdecimal():
        raise InputError(f"--device is {device!r}. Choose from auto, cpu, cuda, cuda:N.")
    if int(number or 0) >= torch.cuda.device_count():
        raise InputError(f"--device is {device}, but PyTorch finds {torch.cuda.device_count()} CUDA devices here.")
    return device


class Executor:
    def __init__(self, graph: Graph, cache: Cache, progress: Progress, device: str = "auto") -> None:
        self.graph, self.cache, self.progress = graph, cache, progress
        self.device = device if device == "auto" else resolve_device(device)
        self.computed: set[str] = set()
        self._failed: dict[str, Exception] = {}

    def is_cached(self, stages: Iterable[Stage]) -> bool:
        return all(self.cache.get(self.graph.key(stage)) for stage in stages)

    def expect(self, stages: Iterable[Stage]) -> None:
        """Tells the progress bars what is ahead."""
        self.progress.expect(self.graph.ancestry(stages, skip=self.cache.has))

    def ensure(self, stage: Stage, listener: Listener | None = None) -> Entry:
        """The stage's entry. Its inputs are needed only if it is not cached. `listener` hears its metrics."""
        key = self.graph.key(stage)
        if entry := self.cache.get(key):
            return entry
        if key in self._failed:
            raise self._failed[key]
        inputs = {
            name: self.ensure(needed).folder if isinstance(needed, Stage) else needed
            for name, needed in stage.inputs.items()
        }
        checkpoint = self.cache.home.root / "checkpoints" / key
        try:
            with self.progress.stage(key, stage):
                entry = self.cache.get_or_create(
                    key, lambda out: self._compute(stage, inputs, out, checkpoint, listener)
                )
        except Stopped:
            shutil.rmtree(checkpoint, ignore_errors=True)
            raise
        except Exception as error:
            interrupts.check()
            # A damaged checkpoint may be the cause, but not of memory running out, or of CUDA's RuntimeErrors.
            if not (is_machines_fault(error) or isinstance(error, MemoryError | RuntimeError)):
                shutil.rmtree(checkpoint, ignore_errors=True)
            error.add_note(f"in the stage: {stage.name}")
            self._failed[key] = error
            raise
        shutil.rmtree(checkpoint, ignore_errors=True)
        return entry

    def _compute(
        self, stage: Stage, inputs: dict[str, Path], out: Path, checkpoint: Path, listener: Listener | None
    ) -> dict[str, Any]:
        history: list[dict[str, Any]] = []

        def report(step: int, metrics: Mapping[str, float]) -> None:
            interrupts.check()
            self.progress.advance(step)
            if finite := {name: float(value) for name, value in metrics.items() if math.isfinite(value)}:
                history.append({"step": int(step), "metrics": finite})
                if listener:
                    listener(int(step), finite)

        device = resolve_device(self.device) if stage.cost.gpu else "cpu"
        started = time.perf_counter()
        checkpoint.mkdir(parents=True, exist_ok=True)
        self._import(stage)(dict(stage.params), inputs, out, Context(report, checkpoint, device))
        interrupts.check()
        for needed in stage.inputs.values():
            if isinstance(needed, Path):
                self.graph.files.require_unchanged(needed)
        self.computed.add(self.graph.key(stage))
        return {
            "name": stage.name,
            "function": stage.function,
            "params": dict(stage.params),
            "inputs": self.graph.identify(dict(stage.inputs)),
            "history": history,
            "seconds": round(time.perf_counter() - started, 3),
            "device": device,
            "threads": thread_count(),
            "python": platform.python_version(),
            "packages": package_versions(),
        }

    def _import(self, stage: Stage) -> Callable[..., None]:
        functions = (stage.function, *stage.calls)
        self.graph.sources.require_current(*functions)
        # Numba's cache misses edits in other files, so each version of the source has its own.
        folder = str(
            Path(USERS_NUMBA_CACHE or self.cache.home.root / "compiled") / self.graph.sources.digest(*functions)
        )
        os.environ["NUMBA_CACHE_DIR"] = folder
        if "numba" in sys.modules:
            sys.modules["numba"].core.config.reload_config()
        return pkgutil.resolve_name(stage.function)
