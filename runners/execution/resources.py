"""Whether a job fits this machine."""

import os
import resource
import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from rich.filesize import decimal

from ...specs.errors import InputError
from ...store.cache import Cache
from ..pipeline.graph import Graph
from ..pipeline.stage import Stage

CGROUPS = Path("/sys/fs/cgroup")


class NoRoom(InputError):
    """A job needs more memory or disk than there is."""


class NoMemory(NoRoom):
    """Unlike a full disk, this is the job's own fault."""


def memory_limit() -> int:
    """In bytes: the machine's, or less where a container or Slurm sets a limit."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), resource.getrlimit(resource.RLIMIT_AS)[0]]
    with suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            group = Path(name.lstrip("/"))
            for folder in (group, *group.parents):
                for file in ("memory.max", "memory.limit_in_bytes"):
                    with suppress(OSError, ValueError):
                        limits.append(int((CGROUPS / controllers / folder / file).read_text()))
    return min(limit for limit in limits if limit > 0)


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
