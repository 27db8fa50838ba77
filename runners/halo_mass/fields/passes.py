"""Ways to get more out of one pass over a box's particles."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np

from ....store.snapshot import Chunk, Particles
from ...numerics.threads import thread_count

Item = TypeVar("Item")


class Observed:
    """Particles that show each chunk to `observers` once, during a pass that is made anyway."""

    def __init__(self, particles: Particles, observers: Sequence[Callable[[Chunk], None]]) -> None:
        self.box = particles.box
        self._particles = particles
        self._observers = observers
        self._shown = 0  # chunks
        self._is_finished = False

    def chunks(self) -> Iterator[Chunk]:
        for number, chunk in enumerate(self._particles.chunks()):
            if number == self._shown:
                for observe in self._observers:
                    observe(chunk)
                self._shown += 1
            yield chunk
        self._is_finished = True

    def finish(self) -> None:
        """Makes the pass, if nothing else has."""
        if not self._is_finished:
            for _ in self.chunks():
                pass


def ahead(items: Iterator[Item]) -> Iterator[Item]:
    """Given a second thread, it makes each item while the one before is in use. No item may be None."""
    if thread_count() == 1:
        yield from items
        return
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = pool.submit(next, items, None)
            yield item
            del item  # or it would still be held while the next is awaited


def batches(particles: Particles, least: int) -> Iterator[Chunk]:
    """Chunks joined to at least this many particles, but for the last."""
    waiting: list[Chunk] = []
    for chunk in particles.chunks():
        waiting.append(chunk)
        del chunk
        if sum(len(one.ids) for one in waiting) >= least:
            yield _emptied(waiting)
    if waiting:
        yield _emptied(waiting)


def joined(chunks: Sequence[Chunk]) -> Chunk:
    return chunks[0] if len(chunks) == 1 else Chunk(*map(np.concatenate, zip(*chunks, strict=True)))


def _emptied(waiting: list[Chunk]) -> Chunk:
    batch = joined(waiting)
    waiting.clear()
    return batch
