"""Threads for compiled loops that release the GIL."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def thread_count() -> int:
    """OMP_NUM_THREADS if set, or else the cores that this process may use. While a stage runs, its threads."""
    requested = os.environ.get("OMP_NUM_THREADS", "")
    if requested.isdigit() and int(requested) > 0:
        return int(requested)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _pool(_process: int, threads: int) -> ThreadPoolExecutor:
    # One pool a process: a forked child inherits none of its parent's threads.
    return ThreadPoolExecutor(threads)


def parallel_map(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    threads = thread_count()
    if threads == 1:
        return list(map(function, items))
    return list(_pool(os.getpid(), threads).map(function, items))
