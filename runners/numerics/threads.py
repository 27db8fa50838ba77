"""Threads for compiled loops that release the GIL."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def thread_count() -> int:
    """OMP_NUM_THREADS if set, or else the cores that this process may use."""
    requested = os.environ.get("OMP_NUM_THREADS", "")
    if requested.isdigit() and int(requested) > 0:
        return int(requested)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _pool(_process: int) -> ThreadPoolExecutor:
    # One pool a process: a forked child inherits none of its parent's threads.
    return ThreadPoolExecutor(thread_count())


def parallel_map(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    return list(_pool(os.getpid()).map(function, items))
