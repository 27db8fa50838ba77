"""What `preview_cnn` sees of each particle.

Lengths are in mean particle spacings, and speeds in that of an orbit round one particle at one spacing. In those units
a halo of a hundred particles looks much the same at any cosmology and redshift.
"""

from dataclasses import dataclass

import numpy as np

from ....store.arrays import SavedArrays
from ....store.snapshot import Snapshot, pieces, take, wrap
from ...numerics.background import velocity_per_displacement
from ...numerics.threads import parallel_map
from ..simulation.centres import periodic_centres
from ..simulation.fof import friends_of_friends
from . import neighbours

LINKING_LENGTHS = (0.2, 0.35)
LEAST_GROUP = 10  # particles; a neighbour in a smaller group counts as in none
N_SCALARS = 11
N_SIZES = 3  # the first scalars, each the log10 of a number of particles that its halo may have
N_VECTORS = 4
EMPTY = -1  # the occupant of a cell in which no particle started
ROWS_A_TASK = 2**14


@dataclass(frozen=True)
class Features(SavedArrays):
    scalars: np.ndarray  # (N, N_SCALARS); no rotation or mirror changes them
    vectors: np.ndarray  # (N, N_VECTORS, 3): directions in which its halo's centre may lie
    positions: np.ndarray  # (N, 3), in the preview
    cell: np.ndarray  # (N,): the flat index of the cell of the initial lattice in which it started
    occupant: np.ndarray  # (n, n, n): the row of one particle that started in each cell, or EMPTY

    @property
    def size(self) -> float:
        return _side(len(self.cell))


def in_spacings(preview: Snapshot) -> tuple[np.ndarray, float]:
    """The positions (N, 3), and the box's side."""
    box = preview.box
    size = _side(box.n_particles)
    return wrap(preview.positions / np.float32(box.spacing), size), size


def _side(n_particles: int) -> float:
    return float(np.cbrt(n_particles))


def offsets_to(centres: np.ndarray, positions: np.ndarray, size: float) -> np.ndarray:
    """From each position to the nearest periodic image of its centre."""
    offsets = centres - positions
    offsets -= np.float32(size) * np.rint(offsets / np.float32(size))
    return offsets


def describe(initial: Snapshot, preview: Snapshot) -> Features:
    box = preview.box
    positions, size = in_spacings(preview)
    scalars = np.empty((box.n_particles, N_SCALARS), np.float32)
    vectors = np.empty((box.n_particles, N_VECTORS, 3), np.float32)
    for number, length in enumerate(LINKING_LENGTHS):
        _from_groups(positions, size, length, scalars[:, number], vectors[:, number])
    is_grouped = scalars[:, 0] > np.log10(LEAST_GROUP - 0.5)
    values = np.stack([is_grouped, np.where(is_grouped, scalars[:, 0], 0)], axis=1)
    orbital_speed = 100 * box.spacing * np.sqrt(box.omega_m * (1 + box.redshift))
    means = neighbours.surroundings(positions, preview.velocities / np.float32(orbital_speed), values, size)

    def fill(rows: slice) -> None:
        _from_surroundings(means[rows], scalars[rows, len(LINKING_LENGTHS) :], vectors[rows, len(LINKING_LENGTHS) :])

    parallel_map(fill, _tasks(box.n_particles))
    return Features(scalars, vectors, positions, *lattice_cells(initial))


def _tasks(count: int) -> list[slice]:
    """Small enough for their temporary arrays to stay in the cache."""
    return [slice(first, first + ROWS_A_TASK) for first in range(0, count, ROWS_A_TASK)]


def _from_groups(positions: np.ndarray, size: float, length: float, log_size: np.ndarray, offset: np.ndarray) -> None:
    """Fills in the `log_size` of each particle's group at this linking length, and the `offset` to its centre."""
    group_of, members = friends_of_friends(positions, size, length, 1)
    centres = periodic_centres(positions, group_of, len(members), size)

    def fill(rows: slice) -> None:
        log_size[rows] = np.log10(members.take(group_of[rows]), dtype=np.float32)
        offset[rows] = offsets_to(centres.take(group_of[rows], axis=0), positions[rows], size)

    parallel_map(fill, _tasks(len(positions)))


def _from_surroundings(means: np.ndarray, scalars: np.ndarray, vectors: np.ndarray) -> None:
    """Fills `scalars` and `vectors`. Logarithms tame what grows with a halo's mass."""
    offset = means[:, neighbours.OFFSET : neighbours.OFFSET + 3]
    velocity = means[:, neighbours.VELOCITY : neighbours.VELOCITY + 3]
    squared_speed = _dot(velocity, velocity)
    grouped_share = means[:, neighbours.FIRST_VALUE]
    columns = [
        means[:, neighbours.SECOND_VALUE] / (grouped_share + 1e-4),  # the mean log size of the groups nearby
        grouped_share,
        np.log(means[:, neighbours.WEIGHT]),
        np.log1p(means[:, neighbours.INNER_WEIGHT]),
        np.sqrt(_dot(offset, offset)),
        np.log1p(squared_speed),
        np.log1p(np.maximum(means[:, neighbours.SQUARED_SPEED] - squared_speed, 0)),  # their dispersion
        np.arcsinh(3 * _dot(offset, velocity)),
        np.arcsinh(3 * means[:, neighbours.EXPANSION]),
    ]
    np.stack(columns, axis=1, out=scalars)
    vectors[:, 0] = offset
    vectors[:, 1] = 0.1 * velocity


def _dot(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", one, other)


def lattice_cells(initial: Snapshot) -> tuple[np.ndarray, np.ndarray]:
    """Each particle's cell (N,) of a grid with one cell a particle, and each cell's occupant (n, n, n).

    A particle started at q = x − v / (a H f), whatever its ID. From a lattice each has a cell of its own. From a glass
    some cells hold several, and some none.
    """
    box = initial.box
    side = round(_side(box.n_particles))
    speed = np.float32(velocity_per_displacement(1 / (1 + box.redshift), box.omega_m))
    cell = np.empty(box.n_particles, np.int32)
    first_point = None
    for rows in pieces(box.n_particles):
        start = (take(initial.positions, rows) - take(initial.velocities, rows) / speed) * np.float32(side / box.size)
        if first_point is None:
            # Codes put their lattice at the cells' corners or at their centres.
            first_point = np.angle(np.exp(2j * np.pi * start[:ROWS_A_TASK]).mean(axis=0)) / (2 * np.pi)
        indices = np.rint(start - first_point.astype(np.float32)).astype(np.int32)
        cell[rows] = np.ravel_multi_index(tuple(indices.T), (side,) * 3, mode="wrap")
    occupant = np.full(side**3, EMPTY, np.int32)
    occupant[cell] = np.arange(box.n_particles, dtype=np.int32)
    return cell, occupant.reshape((side,) * 3)
