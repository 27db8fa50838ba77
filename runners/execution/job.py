"""One stage to compute, in this process or in a worker."""

import importlib.util
import math
import pkgutil
import platform
import re
import shutil
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib.metadata import Distribution, distributions
from pathlib import Path
from typing import Any

from ...specs.errors import InputError, Stopped, is_machines_fault
from ...store.cache import Cache, Entry
from ...store.compiled import compiled_folder
from ...store.files import digest, sha256
from ...store.inputs import Seen, require_unchanged
from ...store.process_state import kept_random_state, kept_variables, using_attribute, using_variables
from .. import interrupts
from ..numerics.threads import thread_count
from ..pipeline.context import Context
from ..pipeline.source import PROJECT_PACKAGES, Sources
from ..pipeline.stage import Stage
from .devices import Placement, run_placed, workers_own
from .thread_limits import using_threads

StepListener = Callable[[int, Mapping[str, float]], None]


@cache
def package_versions() -> dict[str, str]:
    found = (re.findall(r"(?m)^(Name|Version): *(\S+)", _headers(distribution)) for distribution in distributions())
    return dict(sorted((one["Name"].lower(), one["Version"]) for one in map(dict, found) if len(one) == 2))


def _headers(distribution: Distribution) -> str:
    """Parsing every package's whole metadata would take each process a good part of a second."""
    text = distribution.read_text("METADATA") or distribution.read_text("PKG-INFO") or distribution.read_text("")
    return (text or "").partition("\n\n")[0]


def _project_digest() -> str:
    """Of all of dmreg's source, as it is on the disk now."""
    found = map(importlib.util.find_spec, PROJECT_PACKAGES)  # importing the registry would import MLflow
    folders = [Path(folder) for spec in found if spec for folder in spec.submodule_search_locations or ()]
    return digest([sha256(path) for folder in folders for path in sorted(folder.rglob("*.py")) if path.is_file()])


@lru_cache(1)
def _project_digest_for(_sources: Sources) -> str:
    """Once for a plan, whose stages refuse to run if their source has changed since."""
    return _project_digest()


@contextmanager
def _numba_cache(folder: Path) -> Iterator[None]:
    """Functions that are defined meanwhile keep their compiled code in `folder`. It does not import Numba."""
    if numba := sys.modules.get("numba"):
        with using_attribute(numba.config, "CACHE_DIR", str(folder)):
            yield
        return
    try:
        with using_variables({"NUMBA_CACHE_DIR": str(folder)}):
            yield
    finally:
        if numba := sys.modules.get("numba"):
            numba.config.reload_config()


@dataclass(frozen=True)
class Job:
    key: str
    stage: Stage  # without its inputs
    arguments: tuple[Any, ...]  # what its function gets before `out` and `context`
    input_keys: dict[str, str]
    files: dict[Path, Seen]
    code: str  # the digest of its source
    placement: Placement | str  # or the value of --device, for a worker on another machine to choose by
    threads: int | None  # None leaves them as they are
    cache: Cache

    @property
    def checkpoint(self) -> Path:
        return self.cache.home.root / "checkpoints" / self.key

    def perform(self, sources: Sources, listener: StepListener) -> tuple[Entry, bool]:
        """The entry, and whether this call computed it. `listener` hears every step, with its finite metrics."""
        computed = []

        def produce(out: Path) -> dict[str, Any]:
            computed.append(self._compute(out, sources, listener))
            return computed[0]

        try:
            entry = self.cache.get_or_create(self.key, produce)
        except Stopped:
            shutil.rmtree(self.checkpoint, ignore_errors=True)
            raise
        except Exception as error:
            interrupts.check()
            # A damaged checkpoint may be the cause, but not of memory running out, or of CUDA's RuntimeErrors.
            if not (is_machines_fault(error) or isinstance(error, MemoryError | RuntimeError | InputError)):
                shutil.rmtree(self.checkpoint, ignore_errors=True)
            error.add_note(f"in the stage: {self.stage.name}")
            raise
        shutil.rmtree(self.checkpoint, ignore_errors=True)
        return entry, bool(computed)

    def _compute(self, out: Path, sources: Sources, listener: StepListener) -> dict[str, Any]:
        stage, history = self.stage, []

        def report(step: int, metrics: Mapping[str, float]) -> None:
            interrupts.check()
            if finite := {name: float(value) for name, value in metrics.items() if math.isfinite(value)}:
                history.append({"step": int(step), "metrics": finite})
            listener(int(step), finite)

        def attempt(device: str, checkpoint: Path) -> None:
            if device != placement.device:  # nothing of the card's attempt may stay
                history.clear()
                shutil.rmtree(out)
                out.mkdir()
            function(*self.arguments, out, Context(report, checkpoint, device))

        placement = self._placement()
        started = time.perf_counter()
        compiled = compiled_folder(self.cache.home, self._kernels_digest(sources))
        # torch sets that variable when it first makes an optimiser.
        with (
            using_threads(self.threads) as limit_threads,
            _numba_cache(compiled),
            kept_random_state(),
            kept_variables("TORCHINDUCTOR_CACHE_DIR"),
        ):
            function = self._import(sources)
            limit_threads()
            device = run_placed(stage.name, placement, self.checkpoint, attempt)
        interrupts.check()
        for path, seen in self.files.items():
            require_unchanged(path, seen)
        return {
            "name": stage.name,
            "function": stage.function,
            "params": dict(stage.params),
            "inputs": self.input_keys,
            "history": history,
            "seconds": round(time.perf_counter() - started, 3),
            "device": device,
            "threads": self.threads or thread_count(),
            "python": platform.python_version(),
            "packages": package_versions(),
        }

    def _placement(self) -> Placement:
        if isinstance(self.placement, Placement):
            return self.placement
        return workers_own(self.placement).place(self.stage.cost.gpu_memory)

    def _kernels_digest(self, sources: Sources) -> str:
        """dmreg's own stages share their compiled code. One that runs a plug-in has its own."""
        if sources.plug_ins(self.stage.function, *self.stage.calls).packages:
            return self.code
        return _project_digest_for(sources)

    def _import(self, sources: Sources) -> Callable[..., None]:
        functions = (self.stage.function, *self.stage.calls)
        if sources.digest(*functions) != self.code:
            raise InputError(f"{platform.node()} has other code for {self.stage.function} than this command has.")
        sources.require_current(*functions)
        return pkgutil.resolve_name(self.stage.function)
