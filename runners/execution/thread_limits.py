"""Holds every library to a stage's threads, and gives the process its own settings back."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, lru_cache
from typing import Any

from ...store.process_state import using_variables
from ..numerics.threads import thread_count

BLAS_VARIABLES = ("MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")


@contextmanager
def using_threads(count: int | None) -> Iterator[Callable[[], None]]:
    """None changes nothing. Call what it yields after imports, so that old and new libraries are set alike."""
    if count is None:
        yield lambda: None
        return
    usual = _for_libraries(thread_count())
    before = {name: pool.get_num_threads() for name, pool in _pools().items()}
    limit = _for_libraries(count)

    def apply() -> None:
        for pool in _pools().values():
            pool.set_num_threads(limit)

    try:
        # dmreg's own loops read the first, and a library reads them all when it is loaded.
        with using_variables({"OMP_NUM_THREADS": str(count)} | dict.fromkeys(BLAS_VARIABLES, str(limit))):
            yield apply
    finally:
        for name, pool in _pools().items():
            pool.set_num_threads(before.get(name, usual))


def _for_libraries(count: int) -> int:
    """Dense arithmetic loses by a second thread on a core."""
    return count if count == 1 else min(count, _physical_cores() or count)


@cache
def _physical_cores() -> int | None:
    import psutil

    return psutil.cpu_count(logical=False)


def _pools() -> dict[str, Any]:
    """torch is first, since setting its threads also sets those of its OpenMP."""
    torch = {"torch": sys.modules["torch"]} if "torch" in sys.modules else {}
    return torch | _native_pools(len(sys.modules))


@lru_cache(1)
def _native_pools(_module_count: int) -> dict[str, Any]:
    """The search is slow, and only an import can change what it finds."""
    from threadpoolctl import ThreadpoolController

    return {pool.filepath: pool for pool in ThreadpoolController().lib_controllers}
