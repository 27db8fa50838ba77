"""Dark-matter particles at one time, in dmreg's units, and their form in a cache entry."""

import json
import mmap
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

from .box import Box

ARRAYS = ("ids", "positions", "velocities")
CHUNK = 2**21  # particles in memory at once


class Chunk(NamedTuple):
    ids: np.ndarray  # (n,)
    positions: np.ndarray  # (n, 3) float32, comoving Mpc/h, in [0, box.size)
    velocities: np.ndarray  # (n, 3) float32, peculiar km/s


class Particles(Protocol):
    """A box that may be too large for memory."""

    @property
    def box(self) -> Box: ...

    def chunks(self) -> Iterator[Chunk]: ...


@dataclass(frozen=True)
class Snapshot:
    """The arrays of a Chunk, for a whole box. Rows are in order of ID, so two snapshots of one simulation line up."""

    box: Box
    ids: np.ndarray
    positions: np.ndarray
    velocities: np.ndarray

    @classmethod
    def from_rows(cls, box: Box, ids: np.ndarray, positions: np.ndarray, velocities: np.ndarray) -> "Snapshot":
        order = np.argsort(ids)
        return cls(box, ids[order], wrap(positions[order], box.size), velocities[order].astype(np.float32))

    def chunks(self) -> Iterator[Chunk]:
        for rows in pieces(len(self.ids)):
            yield Chunk(*(take(getattr(self, name), rows) for name in ARRAYS))

    def save(self, folder: Path) -> None:
        save_arrays(folder, self.box, ((name, getattr(self, name)) for name in ARRAYS))

    @classmethod
    def load(cls, folder: Path) -> "Snapshot":
        """The arrays stay on disk. Read them with `take`."""
        box = Box(**json.loads((folder / "box.json").read_text()))
        return cls(box, *(np.load(folder / f"{name}.npy", mmap_mode="r") for name in ARRAYS))


def save_arrays(folder: Path, box: Box, arrays: Iterable[tuple[str, np.ndarray]]) -> None:
    (folder / "box.json").write_text(json.dumps(asdict(box)))
    for name, array in arrays:
        np.save(folder / f"{name}.npy", array)
        del array  # or it would still be held while the next is made


def pieces(count: int) -> list[slice]:
    return [slice(start, min(start + CHUNK, count)) for start in range(0, count, CHUNK)]


def take(array: np.ndarray, rows: slice) -> np.ndarray:
    """Some rows. Those of a mapped file are copied and let go, so that a pass over it does not fill memory."""
    if not isinstance(array.base, mmap.mmap):
        return array[rows]
    copied = np.array(array[rows])
    array.base.madvise(mmap.MADV_DONTNEED)
    return copied


def pick(array: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """`take` for sorted rows that are scattered over the array."""
    return np.concatenate(
        [
            take(array, piece)[rows[slice(*np.searchsorted(rows, [piece.start, piece.stop]))] - piece.start]
            for piece in pieces(len(array))
        ]
    )


class IdIndex:
    """Finds particles among sorted, distinct IDs."""

    def __init__(self, ids: np.ndarray) -> None:
        self._first = int(ids[0])
        self._count = len(ids)
        self._ids = None if int(ids[-1]) - self._first + 1 == len(ids) else ids  # consecutive ones need no search

    def rows(self, ids: np.ndarray) -> np.ndarray:
        """−1 for an ID that is not there."""
        if self._ids is None:
            rows = ids - self._first
            return np.where((rows >= 0) & (rows < self._count), rows, -1)
        order = np.argsort(ids)
        rows = np.empty(len(ids), np.int64)
        rows[order] = np.searchsorted(self._ids, ids[order]).clip(max=self._count - 1)
        return np.where(self._ids[rows] == ids, rows, -1)


def wrap(positions: np.ndarray, size: float) -> np.ndarray:
    """Periodic positions as float32 in [0, size)."""
    wrapped = positions.astype(np.float32)
    if wrapped.min(initial=0) >= 0 and wrapped.max(initial=0) < np.float32(size):
        return wrapped
    outside = ~((wrapped >= 0) & (wrapped < np.float32(size)))
    moved = (positions[outside] % size).astype(np.float32)
    # Rounding can land a value exactly on the far face.
    wrapped[outside] = np.where(moved >= np.float32(size), 0, moved)
    return wrapped
