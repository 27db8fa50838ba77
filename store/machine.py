"""What this process may use of its machine."""

import math
import os
import resource
from contextlib import suppress
from pathlib import Path

CGROUPS = Path("/sys/fs/cgroup")


def memory_limit() -> int:
    """In bytes: the machine's, or less where a container or Slurm sets a limit."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), resource.getrlimit(resource.RLIMIT_AS)[0]]
    for folder in _own_cgroups():
        for file in ("memory.max", "memory.limit_in_bytes"):
            with suppress(OSError, ValueError):
                limits.append(int((folder / file).read_text()))
    return min(limit for limit in limits if limit > 0)


def core_limit() -> int:
    """The machine's cores, or fewer where a container rations their time."""
    limits = [os.cpu_count() or 1]
    for folder in _own_cgroups():
        for files in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            with suppress(OSError, ValueError):
                quota, period = (int(word) for file in files for word in (folder / file).read_text().split())
                limits.append(math.ceil(quota / period))
    return min(limit for limit in limits if limit > 0)


def _own_cgroups() -> list[Path]:
    """The folders of this process's control groups, and of all above them."""
    folders = []
    with suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            group = Path(name.lstrip("/"))
            folders += [CGROUPS / controllers / folder for folder in (group, *group.parents)]
    return folders
