"""Friends-of-friends groups in a periodic box."""

from itertools import pairwise

import numpy as np

from ...numerics.kernels import kernel
from ...numerics.threads import parallel_map, thread_count
from .linking import REACH, Forest, Ring, link_planes

MAX_CELLS = 2**15  # a side: a particle's key packs y and z into 16 bits each, above 32 bits of its row


def friends_of_friends(
    positions: np.ndarray, size: float, linking_length: float, min_members: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each particle's group (N,), −1 for none, and the groups' sizes, largest first.

    Particles at `positions` (N, 3) in [0, size) are friends if no further apart than `linking_length`.
    """
    # Any two particles in a cell this small are friends, so cells are linked, not particles.
    cells = int(np.ceil(size * np.sqrt(3) / linking_length))
    if not 2 * REACH < cells <= MAX_CELLS:
        raise ValueError(f"a linking length of {linking_length:g} is too long or too short for a box of {size:g}")
    keys, parent = _linked(np.asarray(positions), float(size), float(linking_length), cells)
    members = np.zeros(len(keys), np.int32)
    _count_members(parent, members)
    kept = np.flatnonzero(members >= max(min_members, 1))
    kept = kept[np.argsort(-members[kept], kind="stable")]
    sizes = members[kept].astype(np.int64)
    group_of_root = members
    group_of_root.fill(-1)
    group_of_root[kept] = np.arange(len(kept))
    groups = np.empty(len(keys), np.int32)
    _label(keys, parent, group_of_root, groups)
    return groups, sizes


def _linked(positions: np.ndarray, size: float, linking_length: float, cells: int) -> tuple[np.ndarray, np.ndarray]:
    """The particles' keys in order, and their parents."""
    count = len(positions)
    keys, starts = np.empty(count, np.int64), np.zeros(cells + 2, np.int64)
    _keys_by_plane(positions, cells / size, keys, starts)
    starts = starts[:-1]
    parent = np.full(count + 1, count, np.uint32)
    forest = Forest(np.empty((count, 3), positions.dtype), parent, size, linking_length**2)
    most_in_plane = np.diff(starts).max()
    # Each thread takes a slab of planes, and the seams between slabs are joined afterwards.
    seams = np.searchsorted(starts, np.linspace(0, count, thread_count() + 1)[1:-1])
    slabs = list(pairwise(sorted({0, *seams.tolist(), cells})))

    def link(*runs: tuple[int, int]) -> None:
        ring = Ring.empty(cells, most_in_plane)
        for first, beyond in runs:
            link_planes(forest, keys, starts, ring, first, beyond)

    def link_slab(slab: tuple[int, int]) -> None:
        bounds = starts[slab[0] : slab[1] + 1]
        for begin, end in pairwise(bounds.tolist()):
            keys[begin:end].sort()
        _gather(positions, keys, bounds, forest.positions, parent)
        link(slab)

    parallel_map(link_slab, slabs)
    link(*((beyond - REACH, beyond + REACH) for _, beyond in slabs))
    return keys, parent


@kernel
def _keys_by_plane(positions: np.ndarray, scale: float, keys: np.ndarray, starts: np.ndarray) -> None:
    """Fills `keys` in order of x, and `starts` with where each plane of cells starts among them."""
    last = len(starts) - 3

    def cell(row: int, axis: int) -> np.int64 | int:
        index = np.int64(positions[row, axis] * scale)
        return index if index < last else last

    for row in range(len(positions)):
        starts[cell(row, 0) + 2] += 1
    for plane in range(2, len(starts)):
        starts[plane] += starts[plane - 1]
    for row in range(len(positions)):
        plane = cell(row, 0) + 1
        place = starts[plane]
        keys[np.uint64(place)] = cell(row, 1) << 48 | cell(row, 2) << 32 | row
        starts[plane] = place + 1


@kernel
def _gather(
    positions: np.ndarray, keys: np.ndarray, bounds: np.ndarray, ordered: np.ndarray, parent: np.ndarray
) -> None:
    """Puts the particles of the planes between `bounds` in order, each under the first of its cell."""
    for plane in range(len(bounds) - 1):
        previous, cell = -1, np.uint32(0)
        for index in range(bounds[plane], bounds[plane + 1]):
            place = np.uint32(index)
            column, row = keys[place] >> 32, np.uint32(keys[place])
            cell = cell if column == previous else place
            parent[place], previous = cell, column
            for axis in range(3):
                ordered[place, axis] = positions[row, axis]


@kernel
def _count_members(parent: np.ndarray, members: np.ndarray) -> None:
    """Also points every particle straight at its root."""
    for place in range(len(members)):
        root = parent[parent[place]]
        parent[place] = root
        members[root] += 1


@kernel
def _label(keys: np.ndarray, roots: np.ndarray, group_of_root: np.ndarray, groups: np.ndarray) -> None:
    for place in range(len(keys)):
        groups[np.uint32(keys[place])] = group_of_root[roots[place]]
