"""What every halo finder's catalogue gives."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...snapshot import wrap
from ..snapshots.particles import SnapshotFile

BY_MEMBERS = "members"  # the mass definition that counts particles, which every catalogue allows
FOF = "fof"
FOF_MEMBERSHIP = "its friends-of-friends group, bound or not, which may reach beyond a spherical halo's radius"

Members = Iterator[tuple[np.ndarray, np.ndarray]]  # pieces of particle IDs, and of the host that holds each


@dataclass(frozen=True)
class Hosts:
    """Halos that lie in no other. A host's members include those of its subhalos."""

    masses: dict[str, np.ndarray]  # in Msun/h, by definition
    members: Callable[[], Members]
    positions: np.ndarray  # (n, 3), comoving, in the file's unit
    stored_size: float | None  # the box's side in that unit; None if no file states it
    listed_baryons: int = 0  # how many of the members are no dark matter
    overdensity: float | None = None  # over the mean, of the masses called vir, where the finder may mean another

    def __len__(self) -> int:
        return len(next(iter(self.masses.values())))

    def positions_in(self, size: float) -> np.ndarray:
        """(n, 3) float32, comoving Mpc/h, in a box of `size` Mpc/h."""
        positions = self.positions.astype(float)
        if self.stored_size:
            return wrap(positions * (size / self.stored_size), size)
        # Gadget-3 runs in kpc/h or in Mpc/h, and only in the first do the numbers go far beyond `size`.
        is_in_kpc = positions.max(initial=0) > 2 * size
        return wrap(positions / 1000 if is_in_kpc else positions, size)


@dataclass(frozen=True)
class Catalogue:
    """Made from headers alone."""

    name: Path
    format: str
    paths: list[Path]
    n_halos: int  # as its finder counts them
    size: float  # Mpc/h
    redshift: float | None  # None if it does not say
    particle_mass: float | None
    min_members: int  # below which the finder keeps no halo; 0 if it does not say
    definitions: tuple[str, ...]  # of mass; the first is the default
    needs_snapshot: bool  # whether its members are rows of a snapshot, not IDs
    hosts: Callable[[SnapshotFile | None], Hosts]
    membership: str  # completes "A halo's particles are"
    names_masses: bool = True  # whether its files say how each mass is defined


def in_runs(pieces: Iterable[np.ndarray], lengths: np.ndarray, hosts: np.ndarray) -> Members:
    """For IDs that come halo by halo, `lengths` of each. Any that are left over are in no halo."""
    ends = np.cumsum(lengths)
    done = 0
    for ids in pieces:
        if done >= lengths.sum():
            return
        run = np.repeat(hosts, np.diff(ends.clip(done, done + len(ids)), prepend=done))
        yield ids[: len(run)], run
        done += len(ids)
