"""numpy's and torch's threads each spin while they wait, so that in turns they take the cores from each other."""

from collections.abc import Iterator
from contextlib import contextmanager

from threadpoolctl import threadpool_limits

from ....store.process_state import shared_by_threads


@shared_by_threads
@contextmanager
def one_blas_thread() -> Iterator[None]:
    with threadpool_limits(1, "blas"):
        yield
