"""Friends-of-friends groups in a periodic box."""

from functools import partial
from itertools import pairwise

import numba
import numpy as np

from ..threads import parallel_map, thread_count


def friends_of_friends(
    positions: np.ndarray, size: float, linking_length: float, min_members: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each particle's group (N,), −1 for none, and the groups' sizes, largest first.

    Particles at `positions` (N, 3) in [0, size) are friends if no further apart than `linking_length`.
    """
    # Any two particles in a cell this small are friends, so cells are linked, not particles.
    cells = int(np.ceil(size * np.sqrt(3) / linking_length))
    if cells < 5:
        raise ValueError(f"a linking length of {linking_length:g} is too long for a box of {size:g}")
    index = np.minimum((positions * np.float64(cells / size)).astype(np.int64), cells - 1)
    keys = (index[:, 0] * cells + index[:, 1]) * cells + index[:, 2]
    order = np.argsort(keys)
    cell_keys, cell_starts, cell_of = _occupied_cells(keys[order])
    # Each thread links its own share of cells in its own forest.
    shares = pairwise(np.linspace(0, len(cell_keys), min(thread_count(), 4) + 1).astype(int))
    link = partial(_link, np.asarray(positions)[order], cell_keys, cell_starts, cells, size, linking_length)
    roots = np.empty(len(positions), np.int64)
    roots[order] = _merge(np.stack(parallel_map(link, shares)))[cell_of]

    members = np.bincount(roots)
    kept = np.flatnonzero(members >= min_members)
    kept = kept[np.argsort(-members[kept], kind="stable")]
    group_of_root = np.full(len(members), -1, np.int32)
    group_of_root[kept] = np.arange(len(kept))
    return group_of_root[roots], members[kept]


def _occupied_cells(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """From sorted keys: the distinct ones, where each starts (with an end mark), and each row's cell."""
    is_first = np.concatenate([[True], keys[1:] != keys[:-1]])
    starts = np.flatnonzero(is_first)
    return keys[starts], np.append(starts, len(keys)), np.cumsum(is_first) - 1


@numba.njit(cache=True, nogil=True, inline="always")
def _root(parent: np.ndarray, node: int) -> int:
    while parent[node] != node:
        parent[node] = parent[parent[node]]
        node = parent[node]
    return node


@numba.njit(cache=True, nogil=True)
def _merge(forests: np.ndarray) -> np.ndarray:
    """Each cell's root over all forests. The root is the lowest cell, however the work was shared."""
    parent = forests[0]
    for forest in range(1, len(forests)):
        for cell in range(len(parent)):
            a, b = _root(parent, cell), _root(parent, forests[forest, cell])
            parent[max(a, b)] = min(a, b)
    for cell in range(len(parent)):
        parent[cell] = parent[parent[cell]]
    return parent


@numba.njit(cache=True, nogil=True)
def _link(
    positions: np.ndarray,
    keys: np.ndarray,
    starts: np.ndarray,
    cells: int,
    size: float,
    linking_length: float,
    share: tuple[int, int],
) -> np.ndarray:
    """A union-find forest that joins each cell of `share` to the later cells that hold a friend of it."""
    # column_starts[c] is the first occupied cell of the (x, y) column c or after it.
    column_starts = np.zeros(cells * cells + 1, np.int64)
    for key in keys:
        column_starts[key // cells + 1] += 1
    for column in range(cells * cells):
        column_starts[column + 1] += column_starts[column]
    parent = np.empty(len(keys), np.int32)
    for cell in range(len(keys)):
        parent[cell] = cell

    def has_friends(first: int, second: int) -> bool:
        for p in range(starts[first], starts[first + 1]):
            for q in range(starts[second], starts[second + 1]):
                squared = 0.0
                for axis in range(3):
                    gap = abs(np.float64(positions[p, axis]) - np.float64(positions[q, axis]))
                    squared += min(gap, size - gap) ** 2
                if squared <= linking_length**2:
                    return True
        return False

    def join(first: int, second: int) -> None:
        a, b = _root(parent, first), _root(parent, second)
        if a != b and has_friends(first, second):
            parent[max(a, b)] = min(a, b)

    begin = share[0]
    while begin < share[1]:
        column = keys[begin] // cells
        end = min(column_starts[column + 1], share[1])
        x, y = divmod(column, cells)
        # Half of the 5 × 5 neighbouring columns: the other half look back at this one.
        for offset in range(2, 15):
            other = (x + offset // 5) % cells * cells + (y + offset % 5 - 2) % cells
            other_begin, other_end = column_starts[other], column_starts[other + 1]
            if other_begin == other_end:
                continue
            # Both columns are sorted by z: slide a window along the other, and its periodic images.
            low_z, high_z = keys[begin] - column * cells, keys[end - 1] - column * cells
            for image in range(-1 if low_z < 2 else 0, 2 if high_z >= cells - 2 else 1):
                shift = (other - column - image) * cells
                window = int(other_begin)
                for cell in range(begin, end):
                    level = keys[cell] + shift
                    while window < other_end and keys[window] < level - 2:
                        window += 1
                    neighbour = window
                    while neighbour < other_end and keys[neighbour] <= level + 2:
                        join(cell, neighbour)
                        neighbour += 1
        begin = int(end)
    return parent
