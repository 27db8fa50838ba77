"""Friends-of-friends groups in a periodic box."""

from itertools import pairwise

import numba
import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from ...numerics.threads import parallel_map, thread_count

REACH = 2  # cells, within which friends lie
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
    positions = np.asarray(positions)
    keys, starts = _keys_by_plane(positions, cells, size)
    ordered = np.empty_like(positions)
    parent = np.empty(len(keys), np.int32)
    # Each thread takes a slab of planes, and the seams between slabs are joined afterwards.
    seams = np.searchsorted(starts, np.linspace(0, len(keys), thread_count() + 1)[1:-1])
    slabs = list(pairwise(sorted({0, *seams.tolist(), cells})))

    def link(first: int, beyond: int, limit: int) -> None:
        _link(ordered, keys, starts, parent, size, linking_length, first, beyond, limit)

    def link_slab(slab: tuple[int, int]) -> None:
        for begin, end in pairwise(starts[slab[0] : slab[1] + 1].tolist()):
            keys[begin:end].sort()
        _gather(positions, keys, starts[slab[0]], starts[slab[1]], ordered, parent)
        link(*slab, slab[1])

    parallel_map(link_slab, slabs)
    for first, beyond in slabs:
        link(max(first, beyond - REACH), beyond, beyond + REACH)

    members = _count_members(parent)
    kept = np.flatnonzero(members >= max(min_members, 1))
    kept = kept[np.argsort(-members[kept], kind="stable")]
    return _label(keys, parent, kept), members[kept].astype(np.int64)


@numba.njit(cache=True, nogil=True)
def _keys_by_plane(positions: np.ndarray, cells: int, size: float) -> tuple[np.ndarray, np.ndarray]:
    """Keys in order of x, and where each plane of cells starts among them."""
    scale, last = cells / size, cells - 1
    starts = np.zeros(cells + 2, np.int64)
    for row in range(len(positions)):
        starts[min(int(positions[row, 0] * scale), last) + 2] += 1
    for plane in range(2, len(starts)):
        starts[plane] += starts[plane - 1]
    keys = np.empty(len(positions), np.int64)
    for row in range(len(positions)):
        plane = min(int(positions[row, 0] * scale), last) + 1
        y, z = min(int(positions[row, 1] * scale), last), min(int(positions[row, 2] * scale), last)
        keys[starts[plane]] = y << 48 | z << 32 | row
        starts[plane] += 1
    return keys, starts[:-1]


@numba.njit(cache=True, nogil=True)
def _gather(
    positions: np.ndarray, keys: np.ndarray, begin: int, end: int, ordered: np.ndarray, parent: np.ndarray
) -> None:
    for place in range(begin, end):
        row = keys[place] & 0xFFFFFFFF
        parent[place] = place
        for axis in range(3):
            ordered[place, axis] = positions[row, axis]


@numba.njit(cache=True, nogil=True)
def _root(parent: np.ndarray, node: int) -> int:
    while parent[node] != node:
        parent[node] = parent[parent[node]]
        node = parent[node]
    return node


@numba.njit(cache=True, nogil=True)
def _link(
    positions: np.ndarray,
    keys: np.ndarray,
    starts: np.ndarray,
    parent: np.ndarray,
    size: float,
    linking_length: float,
    first: int,
    beyond: int,
    limit: int,
) -> None:
    """Joins each cell of the planes from `first` to `beyond` to later cells, before the plane `limit`, that hold a
    friend of it. A cell goes by its first particle, and a group's root is its lowest, however the work is shared.

    Most cells are empty, so a ring of four planes holds a bit for each, padded with its periodic images. Words of
    64 bits start every 32 cells, so that the five cells round any z lie in one word.
    """
    cells = len(starts) - 1
    side = cells + 2 * REACH
    words = side // 32 + 2
    occupied, cell_at = np.zeros(4 * side * words, np.int64), np.empty(4 * side * side, np.int32)
    squared_length = linking_length**2

    def mark(plane: int, is_set: bool) -> None:
        previous, cell = -1, 0
        for place in range(starts[plane % cells], starts[plane % cells + 1]):
            column = keys[place] >> 32 & 0xFFFFFFFF
            if column == previous:
                if is_set and parent[place] == place:
                    parent[place] = cell
                continue
            previous, cell = column, place
            y = (column >> 16) + REACH
            y -= cells if y >= cells else 0
            while y < side:
                line, z = (plane & 3) * side + y, (column & 0xFFFF) + REACH
                z -= cells if z >= cells else 0
                while z < side:
                    word = np.uint64(line * words + (z >> 5))
                    if is_set:
                        occupied[word] |= 1 << (32 + (z & 31))
                        occupied[word + np.uint64(1)] |= 1 << (z & 31)
                        cell_at[np.uint64(line * side + z)] = cell
                    else:
                        occupied[word] = occupied[word + np.uint64(1)] = 0
                    z += cells
                y += cells

    def join(begin: int, end: int, other: int, plane_end: int) -> None:
        ours = _root(parent, begin)
        theirs = _root(parent, other)
        for neighbour in range(other, plane_end if ours != theirs else other):
            if keys[neighbour] >> 32 != keys[other] >> 32:
                return
            for place in range(begin, end):
                squared = 0.0
                for axis in range(3):
                    gap = abs(np.float64(positions[place, axis]) - np.float64(positions[neighbour, axis]))
                    squared += min(gap, size - gap) ** 2
                if squared <= squared_length:
                    parent[max(ours, theirs)] = min(ours, theirs)
                    return

    for plane in range(first, min(first + REACH, limit)):
        mark(plane, True)
    for plane in range(first, beyond):
        if plane + REACH < limit:
            mark(plane + REACH, True)
        begin, plane_end = starts[plane], starts[plane + 1]
        plane_ends = (plane_end, starts[(plane + 1) % cells + 1], starts[(plane + 2) % cells + 1])
        while begin < plane_end:
            column, end = keys[begin] >> 32, begin + 1
            while end < plane_end and keys[end] >> 32 == column:
                end += 1
            y, z = column >> 16 & 0xFFFF, column & 0xFFFF
            # Half of the 5³ neighbours, as 13 lines of 5 bits: the other half look back at this cell.
            word, shift = (z >> 5) + 1, z & 31
            near = occupied[np.uint64(((plane & 3) * side + y + REACH) * words + word)] >> (shift + 3) & 3
            for step in range(3, 15):
                line = ((plane + step // 5) & 3) * side + y + step % 5
                near |= (occupied[np.uint64(line * words + word)] >> shift & 31) << (5 * step - 13)
            while near:
                bit = trailing_zeros(near) + 13  # pyright: ignore[reportCallIssue]
                near &= near - 1
                ahead = bit // 25
                other = cell_at[np.uint64((((plane + ahead) & 3) * side + y + bit // 5 % 5) * side + z + bit % 5)]
                join(begin, end, other, plane_ends[ahead])
            begin = end
        mark(plane, False)


@numba.njit(cache=True, nogil=True)
def _count_members(parent: np.ndarray) -> np.ndarray:
    """Also points every particle straight at its root."""
    members = np.zeros(len(parent), np.int32)
    for place in range(len(parent)):
        parent[place] = parent[parent[place]]
        members[parent[place]] += 1
    return members


@numba.njit(cache=True, nogil=True)
def _label(keys: np.ndarray, roots: np.ndarray, kept: np.ndarray) -> np.ndarray:
    group_of_root, groups = np.full(len(keys), -1, np.int32), np.empty(len(keys), np.int32)
    for group in range(len(kept)):
        group_of_root[kept[group]] = group
    for place in range(len(keys)):
        groups[keys[place] & 0xFFFFFFFF] = group_of_root[roots[place]]
    return groups
