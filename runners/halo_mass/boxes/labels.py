"""What each particle is labelled with, and which part of its box it counts towards."""

from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from ....store.arrays import SavedArrays
from ....store.snapshot import Snapshot, pieces, take
from ..fourier import cell_index

NO_HALO = 0.0  # in place of a log mass
BLOCK_SIZE = 15.0  # Mpc/h: about the width of the patch that a 1e14 Msun/h halo forms from
MAX_BLOCKS = 8  # a side
SLAB_FRACTION = 1 / 8


class Region(Enum):
    """The slab is held out of training where there are no validation boxes."""

    WHOLE_BOX = auto()
    SLAB = auto()
    OUTSIDE_SLAB = auto()

    def mask(self, in_slab: np.ndarray) -> np.ndarray:
        """Whether each of these particles, or halos, lies in it."""
        if self is Region.WHOLE_BOX:
            return np.ones(in_slab.shape, bool)
        return in_slab if self is Region.SLAB else ~in_slab

    def holds(self, in_slab: np.ndarray) -> np.ndarray | slice:
        """The same as an index, which copies nothing of a whole box."""
        return slice(None) if self is Region.WHOLE_BOX else self.mask(in_slab)


@dataclass(frozen=True)
class Targets(SavedArrays):
    """A halo's members share a label, so they are never split between blocks or slabs."""

    # One row for each particle.
    log_mass: np.ndarray  # log10 of the final halo's mass in Msun/h, or NO_HALO
    block: np.ndarray  # the spatial block, which is the independent unit of an error bar
    in_slab: np.ndarray  # held out of training where there are no validation boxes
    halo: np.ndarray  # int32: the row of its halo below, or −1
    # One row for each halo.
    halo_mass: np.ndarray
    halo_members: np.ndarray
    halo_in_slab: np.ndarray
    halo_position: np.ndarray  # (n, 3) float32, comoving Mpc/h in [0, size), at the halos' redshift


def count_members(halo_of: np.ndarray, n_halos: int) -> np.ndarray:
    return np.sum([np.bincount(halo_of[rows] + 1, minlength=n_halos + 1)[1:] for rows in pieces(len(halo_of))], axis=0)


def label_particles(
    initial: Snapshot,
    halo_of: np.ndarray,
    members: np.ndarray,
    masses: np.ndarray,
    positions: np.ndarray,
    least_mass: float = 0,
) -> Targets:
    """`halo_of` (N,) indexes the halos' numbers of `members`, their `masses` in Msun/h and their `positions`.

    It is −1 outside halos. A halo below `least_mass` counts as none.
    """
    size = initial.box.size
    members = members.astype(np.int64)
    is_resolved = np.append((masses > least_mass) & (members > 0), False)
    # A member stands at the periodic mean of where its halo's members started, as a fraction of the box.
    sums = np.zeros((2, 3, len(masses)))
    for rows in pieces(len(halo_of)):
        member = np.flatnonzero(is_resolved[halo_of[rows]])
        halo = halo_of[rows][member]
        angles = take(initial.positions, rows).take(member, 0).T * (2 * np.pi / size)
        sums += [[np.bincount(halo, part(angle), len(masses)) for angle in angles] for part in (np.sin, np.cos)]
    centres = (np.arctan2(*sums) / (2 * np.pi) % 1).T
    blocks = int(np.clip(size // BLOCK_SIZE, 2, MAX_BLOCKS))
    halo_block = cell_index(centres, 1, blocks)
    halo_in_slab = centres[:, 0] < SLAB_FRACTION
    halo_log_mass = np.log10(np.where(is_resolved[:-1], masses, 10**NO_HALO))
    halo_row = np.cumsum(is_resolved[:-1]) - 1

    labels = [np.empty(len(halo_of), dtype) for dtype in (np.float32, np.int16, bool, np.int32)]
    of_halos = (halo_log_mass, halo_block, halo_in_slab, halo_row)
    for rows in pieces(len(halo_of)):
        place = take(initial.positions, rows)
        member = np.flatnonzero(is_resolved[halo_of[rows]])
        own = NO_HALO, cell_index(place, size, blocks), place[:, 0] < SLAB_FRACTION * size, -1
        for label, alone, of_halo in zip(labels, own, of_halos, strict=True):
            label[rows] = alone
            label[rows][member] = of_halo[halo_of[rows][member]]
    return Targets(*labels, *(column[is_resolved[:-1]] for column in (masses, members, halo_in_slab, positions)))
