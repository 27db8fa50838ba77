"""What each particle is labelled with, and which part of its box it counts towards."""

from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np

from ...store.snapshot import Snapshot

NO_HALO = 0.0  # in place of a log mass
BLOCK_SIZE = 15.0  # Mpc/h: about the width of the patch that a 1e14 Msun/h halo forms from
MAX_BLOCKS = 8  # a side
SLAB_FRACTION = 1 / 8


@dataclass(frozen=True)
class Targets:
    """One row for each particle. A halo's members share a label, so they are never split between blocks or slabs."""

    log_mass: np.ndarray  # log10 of the final halo's mass in Msun/h, or NO_HALO
    block: np.ndarray  # the spatial block, which is the independent unit of an error bar
    in_slab: np.ndarray  # held out of training where there are no validation boxes

    def save(self, folder: Path) -> None:
        for name, values in vars(self).items():
            np.save(folder / f"{name}.npy", values)

    @classmethod
    def load(cls, folder: Path) -> "Targets":
        return cls(*(np.load(folder / f"{field.name}.npy") for field in fields(cls)))


def label_particles(initial: Snapshot, halo_of: np.ndarray, halo_masses: np.ndarray) -> Targets:
    """`halo_of` (N,) indexes `halo_masses`, and is −1 outside halos."""
    size, member = initial.box.size, halo_of >= 0
    halo = halo_of[member]
    log_mass = np.full(len(halo_of), NO_HALO, np.float32)
    log_mass[member] = np.log10(halo_masses)[halo]
    # A member stands at the periodic mean of where its halo's members started, as a fraction of the box.
    place = initial.positions / size
    for axis in range(3):
        angle = 2 * np.pi * place[member, axis]
        centre = np.arctan2(np.bincount(halo, np.sin(angle)), np.bincount(halo, np.cos(angle)))
        place[member, axis] = (centre / (2 * np.pi) % 1)[halo]
    blocks = int(np.clip(size // BLOCK_SIZE, 2, MAX_BLOCKS))
    return Targets(log_mass, cell_index(place, 1, blocks).astype(np.int16), place[:, 0] < SLAB_FRACTION)


def cell_index(positions: np.ndarray, size: float, cells: int) -> np.ndarray:
    """The flat index (N,) of the cell of a cubic grid that holds each position (N, 3) in [0, size]."""
    x, y, z = np.minimum((positions * (cells / size)).astype(np.int32), cells - 1).T
    return (x * cells + y) * cells + z
