"""A box as the fit and evaluation stages read it from the cache."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ....store.box import Box
from ....store.snapshot import Snapshot, pieces, take
from ..boxes.labels import Targets
from ..fourier import cell_index

if TYPE_CHECKING:
    from ..arguments import BoxInputs


class Region(Enum):
    """The slab is held out of training where there are no validation boxes."""

    WHOLE_BOX = auto()
    SLAB = auto()
    OUTSIDE_SLAB = auto()

    def holds(self, in_slab: np.ndarray) -> np.ndarray | slice:
        """An index of the particles, or halos, that lie in it."""
        if self is Region.WHOLE_BOX:
            return slice(None)
        return in_slab if self is Region.SLAB else ~in_slab


class LabelledParticles(NamedTuple):
    voxel: np.ndarray  # (n,) flat indices
    log_mass: np.ndarray
    block: np.ndarray


@dataclass(frozen=True)
class StoredBox:
    seen: Snapshot
    channels: list[np.ndarray]
    targets: Targets

    @classmethod
    def load(cls, inputs: "BoxInputs[Path]") -> "StoredBox":
        fields = [np.load(folder / "field.npy") for folder in inputs.channels]
        return cls(Snapshot.load(inputs.seen), fields, Targets.load(inputs.halos))

    @property
    def box(self) -> Box:
        return self.seen.box

    @property
    def voxels(self) -> int:
        return self.channels[0].shape[-1]

    def count(self, region: Region) -> int:
        if region is Region.WHOLE_BOX:
            return self.box.n_particles
        flags = (take(self.targets.in_slab, rows) for rows in pieces(self.box.n_particles))
        return sum(len(in_slab[region.holds(in_slab)]) for in_slab in flags)

    def particles(self, region: Region) -> Iterator[LabelledParticles]:
        """A chunk at a time."""
        for rows in pieces(self.box.n_particles):
            kept = region.holds(take(self.targets.in_slab, rows))
            voxel = cell_index(take(self.seen.positions, rows), self.box.size, self.voxels)
            log_mass = take(self.targets.log_mass, rows)
            block = take(self.targets.block, rows)
            yield LabelledParticles(voxel[kept], log_mass[kept], block[kept])
