"""A box as the fit and evaluation stages receive it: as the inputs "NAME seen", "NAME halos" and "NAME CHANNEL"."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ....store.box import Box
from ....store.snapshot import Snapshot, pieces, take
from ...pipeline.context import Inputs
from ..boxes.labels import Targets
from ..fourier import cell_index


@dataclass(frozen=True)
class StoredBox:
    seen: Snapshot
    channels: list[np.ndarray]
    targets: Targets

    @classmethod
    def load(cls, inputs: Inputs, name: str, channels: Sequence[str]) -> "StoredBox":
        fields = [np.load(inputs[f"{name} {channel}"] / "field.npy") for channel in channels]
        return cls(Snapshot.load(inputs[f"{name} seen"]), fields, Targets.load(inputs[f"{name} halos"]))

    @property
    def box(self) -> Box:
        return self.seen.box

    @property
    def voxels(self) -> int:
        return self.channels[0].shape[-1]

    def count(self, in_slab: bool | None) -> int:
        if in_slab is None:
            return self.box.n_particles
        return sum(int(np.sum(take(self.targets.in_slab, rows) == in_slab)) for rows in pieces(self.count(None)))

    def particles(self, in_slab: bool | None) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """In chunks: the voxel, log mass and block of the particles inside the slab, outside it, or (None) all."""
        for rows in pieces(self.box.n_particles):
            kept = slice(None) if in_slab is None else take(self.targets.in_slab, rows) == in_slab
            voxel_of = cell_index(take(self.seen.positions, rows), self.box.size, self.voxels)
            yield voxel_of[kept], take(self.targets.log_mass, rows)[kept], take(self.targets.block, rows)[kept]
