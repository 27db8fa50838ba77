"""Whether a job fits this machine."""

import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

from rich.filesize import decimal

from ...specs.errors import InputError
from ...store.cache import Cache
from ..pipeline.graph import Graph
from ..pipeline.stage import Stage


class NoRoom(InputError):
    """A job needs more memory or disk than there is."""


class NoMemory(NoRoom):
    """Unlike a full disk, this is the job's own fault."""


def require_memory(stages: Iterable[Stage], graph: Graph, cache: Cache, limit: float) -> None:
    """It takes the key only of a stage that is too large, so a refusal need not wait for every file to be hashed."""
    for stage in sorted(_walk(stages, set()), key=lambda stage: -stage.cost.memory):
        if stage.cost.memory > limit and not cache.has(graph.key(stage)):
            raise NoMemory(
                f"The stage {stage.name!r} needs about {decimal(int(stage.cost.memory))} of memory, and there is "
                f"{decimal(int(limit))}. Use a larger machine, or a smaller job."
            )


def require_disk(missing: Iterable[Stage], folder: Path) -> None:
    needed, free = sum(stage.cost.disk for stage in missing), shutil.disk_usage(folder).free
    if needed > free:
        raise NoRoom(
            f"This job needs about {decimal(int(needed))} of disk, and {folder} has {decimal(free)} free. "
            "Free some with `dmreg cache gc`, or set DMREG_CACHE to a folder on a larger disk."
        )


def _walk(stages: Iterable[Stage], seen: set[Stage]) -> Iterator[Stage]:
    for stage in stages:
        if stage not in seen:
            seen.add(stage)
            yield from _walk(stage.needs, seen)
            yield stage
