"""From the particles that may end in halos to groups, and from those to a catalogue."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ....store.snapshot import Snapshot
from ..simulation.centres import periodic_centres
from ..simulation.fof import friends_of_friends
from .features import offsets_to

LEAST_MEMBERS = 2


@dataclass(frozen=True)
class Groups:
    group_of: np.ndarray  # (N,), or −1
    members: np.ndarray
    weight: np.ndarray  # it ranks the groups by mass, and is near their number of members


@dataclass(frozen=True)
class Candidates:
    """The particles that a model would link, where it would link them. Lengths are in mean particle spacings."""

    is_candidate: np.ndarray  # (N,)
    positions: np.ndarray  # (n, 3), of those
    weights: np.ndarray | None  # (n,); None counts each once
    size: float

    def link(self, linking_length: float) -> Groups:
        group, members = friends_of_friends(self.positions, self.size, linking_length, LEAST_MEMBERS)
        group_of = np.full(len(self.is_candidate), -1, np.int32)
        group_of[self.is_candidate] = group
        if self.weights is not None:
            return Groups(group_of, members, group_sums(group, self.weights, len(members)))
        return Groups(group_of, members, members + self._compactness(group, members))

    def _compactness(self, group: np.ndarray, members: np.ndarray) -> np.ndarray:
        """A group's rank among those of its size, from −½ to ½.

        Many small groups have the same size. Were they given the same mass, the mass function would be a comb.
        """
        grouped = np.flatnonzero(group >= 0)
        positions = self.positions.take(grouped, axis=0)
        group = group[grouped]
        centres = periodic_centres(positions, group, len(members), self.size)
        offsets = offsets_to(centres.take(group, axis=0), positions, self.size)
        extents = pd.Series(group_sums(group, (offsets**2).sum(axis=1), len(members))).groupby(members)
        return 0.5 - (extents.rank(method="first").to_numpy() - 0.5) / extents.transform("size").to_numpy()


@dataclass(frozen=True)
class Catalogue:
    """Predicted halos, the heaviest first."""

    halo_of: np.ndarray  # (N,): each particle's halo, or −1
    members: np.ndarray
    mass: np.ndarray  # Msun/h
    positions: np.ndarray  # (n, 3): the members' centre of mass in the preview, in comoving Mpc/h
    velocities: np.ndarray  # (n, 3): their mean peculiar velocity, in km/s

    @classmethod
    def of(cls, groups: Groups, mass: np.ndarray, least_mass: float, preview: Snapshot) -> "Catalogue":
        """Of the groups whose `mass` is above `least_mass`."""
        kept = np.flatnonzero(mass > least_mass)
        kept = kept[np.argsort(-mass[kept], kind="stable")]
        halo_of_group = np.full(len(mass) + 1, -1, np.int32)  # the last is for the particles in no group
        halo_of_group[kept] = np.arange(len(kept))
        halo_of = halo_of_group[groups.group_of]
        members = groups.members[kept]
        positions = periodic_centres(preview.positions, halo_of, len(kept), preview.box.size)
        momenta = np.stack([group_sums(halo_of, along, len(kept)) for along in preview.velocities.T], axis=1)
        return cls(halo_of, members, mass[kept], positions, (momenta / members[:, None]).astype(np.float32))

    def table(self) -> pd.DataFrame:
        columns = dict(zip(("x", "y", "z", "vx", "vy", "vz"), (*self.positions.T, *self.velocities.T), strict=True))
        return pd.DataFrame(columns | {"mass": self.mass, "n_particles": self.members})


def group_sums(group_of: np.ndarray, values: np.ndarray, n_groups: int) -> np.ndarray:
    """`group_of` is −1 for a value that belongs to none."""
    return np.bincount(group_of + 1, values, n_groups + 1)[1:]
