"""A binary tree of boxes round particles, cut along a Z-order curve."""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import leading_zeros

from ...numerics.kernels import fastmath_kernel, inner_kernel, kernel

LEAF_PARTICLES = 16  # at most


class Tree(NamedTuple):
    """Nodes are listed depth first: a node's first child follows it, and `after` skips all its descendants."""

    rows: np.ndarray  # (N,) where each particle was in the given order
    points: np.ndarray  # (3, N) positions, in the tree's order
    first: np.ndarray  # (nodes + 1,) a node holds the points from its `first` to that of its `after`
    after: np.ndarray  # (nodes,)
    low: np.ndarray  # (nodes, 3) corners of the least box that holds a node's points
    high: np.ndarray
    centre: np.ndarray  # (nodes, 3) of mass


def build_tree(positions: np.ndarray, size: float) -> Tree:
    """The tree of `positions` (N, 3), in [0, size)."""
    row_bits = len(positions).bit_length()
    keys = _z_order_keys(positions, size, row_bits)
    keys.sort()
    rows, points = _gather(positions, keys, row_bits)
    first, after = _cut(keys)
    return Tree(rows, points, first, after, *_measure(points, first, after))


@inner_kernel
def _spread_bits(value: int) -> int:
    """Puts two zeros between each two of 21 bits."""
    value = (value | value << 32) & 0x1F00000000FFFF
    value = (value | value << 16) & 0x1F0000FF0000FF
    value = (value | value << 8) & 0x100F00F00F00F00F
    value = (value | value << 4) & 0x10C30C30C30C30C3
    return (value | value << 2) & 0x1249249249249249


@kernel
def _z_order_keys(positions: np.ndarray, size: float, row_bits: int) -> np.ndarray:
    """Each particle's place along the curve, above the bits of its row."""
    cells = 1 << (63 - row_bits) // 3
    scale = cells / size
    keys = np.empty(len(positions), np.int64)
    for row in range(len(positions)):
        place = 0
        for axis in range(3):
            place = place << 1 | _spread_bits(min(int(positions[row, axis] * scale), cells - 1))
        keys[row] = place << row_bits | row
    return keys


@kernel
def _gather(positions: np.ndarray, keys: np.ndarray, row_bits: int) -> tuple[np.ndarray, np.ndarray]:
    rows = np.empty(len(keys), np.uint32)
    points = np.empty((3, len(keys)), np.float32)
    for place in range(len(keys)):
        rows[place] = keys[place] & ((1 << row_bits) - 1)
        for axis in range(3):
            points[axis, place] = positions[rows[place], axis]
    return rows, points


@kernel
def _cut(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A node is cut at the highest bit in which its keys differ. Keys are unique, so coincident points part too."""
    first = np.empty(2 * len(keys), np.int64)
    nodes = 0
    waiting = [(0, len(keys))]
    while waiting:
        begin, end = waiting.pop()
        first[nodes] = begin
        nodes += 1
        if end - begin > LEAF_PARTICLES:
            bit = 63 - leading_zeros(keys[begin] ^ keys[end - 1])  # pyright: ignore[reportCallIssue]
            middle = begin + np.searchsorted(keys[begin:end], keys[end - 1] >> bit << bit)
            waiting.append((middle, end))
            waiting.append((begin, middle))
    first[nodes] = len(keys)
    after = np.empty(nodes, np.int64)
    for node in range(nodes - 1, -1, -1):
        is_leaf = first[node + 1] > first[node]
        after[node] = node + 1 if is_leaf else after[after[node + 1]]
    return first[: nodes + 1].copy(), after


@fastmath_kernel
def _measure(points: np.ndarray, first: np.ndarray, after: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each node's low and high corner and its centre of mass, children before parents."""
    low = np.empty((len(after), 3), np.float32)
    high = np.empty_like(low)
    centre = np.empty_like(low)
    for node in range(len(after) - 1, -1, -1):
        begin, end = first[node], first[after[node]]
        if after[node] == node + 1:
            for axis in range(3):
                least = most = points[axis, begin]
                total = 0.0
                for place in range(np.uint64(begin), np.uint64(end)):
                    least = min(least, points[axis, place])
                    most = max(most, points[axis, place])
                    total += points[axis, place]
                low[node, axis] = least
                high[node, axis] = most
                centre[node, axis] = total / (end - begin)
        else:
            left, right = node + 1, after[node + 1]
            share = (first[right] - begin) / (end - begin)
            for axis in range(3):
                low[node, axis] = min(low[left, axis], low[right, axis])
                high[node, axis] = max(high[left, axis], high[right, axis])
                centre[node, axis] = share * centre[left, axis] + (1 - share) * centre[right, axis]
    return low, high, centre
