"""Each particle's ID and site, in order of ID. A site is where a prediction holds the particle's values."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ....store.formats.snapshots.particles import SnapshotFile
from ....store.snapshot import Chunk, IdIndex, Snapshot, pieces
from ..fourier import cell_index

Rows = slice | np.ndarray


class Sites(Protocol):
    def ids(self, rows: Rows) -> np.ndarray: ...

    def sites(self, rows: Rows) -> np.ndarray: ...


@dataclass(frozen=True)
class ListedSites:
    all_ids: np.ndarray
    all_sites: np.ndarray

    def ids(self, rows: Rows) -> np.ndarray:
        return self.all_ids[rows]

    def sites(self, rows: Rows) -> np.ndarray:
        return self.all_sites[rows]


@dataclass(frozen=True)
class PackedSites:
    """One number holds the ID in its high bits and the site in its low ones, so a sort in place orders both."""

    keys: np.ndarray
    site_bits: int

    def ids(self, rows: Rows) -> np.ndarray:
        return self.keys[rows] >> self.site_bits

    def sites(self, rows: Rows) -> np.ndarray:
        return self.keys[rows] & (2**self.site_bits - 1)


class VoxelsInMemory:
    """Collects the voxel of each of a snapshot's particles, from its chunks, which are in order of ID already."""

    def __init__(self, snapshot: Snapshot, voxels: int) -> None:
        self._snapshot = snapshot
        self._voxels = voxels
        self._pieces: list[np.ndarray] = []

    def add(self, chunk: Chunk) -> None:
        self._pieces.append(cell_index(chunk.positions, self._snapshot.box.size, self._voxels))

    def in_id_order(self) -> Sites:
        voxel_of = np.concatenate(self._pieces)
        self._pieces.clear()
        return ListedSites(self._snapshot.ids, voxel_of)


class VoxelsOfFile:
    """Collects the voxel of each of a file's particles, from its chunks."""

    def __init__(self, file: SnapshotFile, voxels: int) -> None:
        self._file = file
        self._voxels = voxels
        self._site_bits = (voxels**3 - 1).bit_length()
        self._keys: np.ndarray | None = np.empty(file.box.n_particles, np.int64)  # None once an ID is too long
        self._count = 0

    def add(self, chunk: Chunk) -> None:
        limit = 2 ** (63 - self._site_bits)
        if self._keys is None or int(chunk.ids.min()) < -limit or int(chunk.ids.max()) >= limit:
            self._keys = None
            return
        keys = self._keys[self._count : self._count + len(chunk.ids)]
        np.left_shift(chunk.ids, self._site_bits, out=keys)
        keys |= self._voxel_of(chunk.positions)
        self._count += len(keys)

    def in_id_order(self) -> Sites:
        if self._keys is None:
            return self._read_again()
        assert self._count == len(self._keys)
        self._keys.sort()
        packed = PackedSites(self._keys, self._site_bits)
        overlapping = (slice(rows.start, rows.stop + 1) for rows in pieces(self._count))
        self._file.require_distinct(map(packed.ids, overlapping))
        return packed

    def _read_again(self) -> ListedSites:
        ids = self._file.sorted_ids()
        index = IdIndex(ids)
        voxel_of = np.empty(len(ids), np.int32)
        for piece, positions in zip(self._file.ids(), self._file.positions(), strict=True):
            voxel_of[index.rows(piece)] = self._voxel_of(positions)
        return ListedSites(ids, voxel_of)

    def _voxel_of(self, positions: np.ndarray) -> np.ndarray:
        return cell_index(positions, self._file.box.size, self._voxels)


def voxel_collector(source: Snapshot | SnapshotFile, voxels: int) -> VoxelsInMemory | VoxelsOfFile:
    return VoxelsInMemory(source, voxels) if isinstance(source, Snapshot) else VoxelsOfFile(source, voxels)
