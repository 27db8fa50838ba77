"""Joins the cells that hold friends, a plane of cells at a time.

A cell goes by its first particle's place in the order of cells, and a group by its lowest, however the work is shared.
Many tests here go either way at random, so what passes is kept by counting it, not by a branch that the CPU would guess
wrong. Unsigned indices spare numba's check for negative ones.
"""

from itertools import product
from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from ...numerics.kernels import inner_kernel, kernel

REACH = 2  # cells, within which friends lie
SLOTS = REACH + 1  # planes that are held at once
BATCH = 512  # pairs of cells that are tested at once

# The half of a cell's neighbours that come before it, one for each bit of a word. The others look back at it.
STEPS = np.array([step for step in product(range(-REACH, REACH + 1), repeat=3) if step < (0, 0, 0)])
TOUCHING = sum(1 << bit for bit, step in enumerate(STEPS) if abs(step).max() == 1)
APART = (1 << len(STEPS)) - 1 - TOUCHING


class Forest(NamedTuple):
    """The particles in the order of their cells, and the groups so far."""

    positions: np.ndarray  # (N, 3)
    parent: np.ndarray  # (N + 1,) a place in the same group, no later. Past a cell's first particle, always that one
    size: float
    squared_length: float


class Ring(NamedTuple):
    """The last few planes of cells, padded with their periodic images, and room to work on the newest.

    Most cells are empty, so each has a bit. Words of 64 bits start every 32 cells, so that the five cells round any z
    lie in one word.
    """

    occupied: np.ndarray  # (SLOTS, words, side)
    cell_at: np.ndarray  # (SLOTS × side × side,) which holds only where the bit is set
    offsets: np.ndarray  # (SLOTS, len(STEPS)) from a cell's y × side + z to its neighbours in `cell_at`
    listed: np.ndarray  # (SLOTS, particles) the occupied cells, as keys with the cell in place of the row
    counts: np.ndarray  # (SLOTS,) of those
    apart: np.ndarray  # (particles,) for each, the bits of the neighbours that it does not touch
    pairs: np.ndarray  # (2, pairs, 2) two lists of pairs of cells

    @classmethod
    def empty(cls, cells: int, particles: int) -> "Ring":
        """For planes of `cells` a side that hold at most this many `particles`."""
        side = cells + 2 * REACH
        x, y, z = STEPS.T
        return cls(
            occupied=np.zeros((SLOTS, side // 32 + 2, side), np.int64),
            cell_at=np.empty(SLOTS * side * side, np.uint32),
            offsets=((np.arange(SLOTS)[:, None] + x) % SLOTS * side + y + REACH) * side + z + REACH,
            listed=np.empty((SLOTS, particles + 1), np.int64),
            counts=np.zeros(SLOTS, np.int64),
            apart=np.empty(particles, np.int64),
            pairs=np.empty((2, BATCH + len(STEPS), 2), np.uint32),
        )


@kernel
def link_planes(forest: Forest, keys: np.ndarray, starts: np.ndarray, ring: Ring, first: int, beyond: int) -> None:
    """Joins the cells of the planes from `first` to `beyond`, which may wrap round the box. It leaves `ring` empty.

    Cells that touch go first. In a halo they join nearly everything, which spares the tests of those further apart.
    """
    occupied, cell_at, offsets, listed, counts, apart, pairs = ring
    parent, cells, side = forest.parent, len(starts) - 1, occupied.shape[2]
    for plane in range(first, beyond + SLOTS):
        slot, behind, further = np.uint64(plane % SLOTS), np.uint64((plane - 1) % SLOTS), np.uint64((plane - 2) % SLOTS)
        begin = starts[plane % cells]
        end = starts[plane % cells + 1] if plane < beyond else begin
        _replace_plane(occupied, cell_at, listed, counts, plane % SLOTS, keys, begin, end)
        for is_touching in (True, False):
            found = np.int64(0)
            for index in range(counts[slot]):
                entry = listed[slot, index]
                y, z, cell = entry >> 48, entry >> 32 & 0xFFFF, np.uint32(entry)
                if is_touching:
                    word, shift, near = np.uint64((z >> 5) + 1), z & 31, 0
                    for line in range(5):
                        near |= (occupied[further, word, np.uint64(y + line)] >> shift & 31) << 5 * line
                        near |= (occupied[behind, word, np.uint64(y + line)] >> shift & 31) << 5 * line + 25
                    for line in range(3):
                        near |= (occupied[slot, word, np.uint64(y + line)] >> shift & 31) << 5 * line + 50
                    apart[index] = near & APART
                    near &= TOUCHING
                else:
                    near = apart[index]
                ours = parent[parent[cell]]
                while near:
                    bit = np.uint64(trailing_zeros(near))  # pyright: ignore[reportCallIssue]
                    near &= near - 1
                    other = cell_at[np.uint64(y * side + z + offsets[slot, bit])]
                    pairs[0, np.uint64(found), 0], pairs[0, np.uint64(found), 1] = cell, other
                    found += parent[parent[other]] != ours
                if found >= BATCH or index == counts[slot] - 1:
                    _join(forest, pairs, found)
                    found = 0


@inner_kernel
def _replace_plane(
    occupied: np.ndarray,
    cell_at: np.ndarray,
    listed: np.ndarray,
    counts: np.ndarray,
    slot: int,
    keys: np.ndarray,
    begin: int,
    end: int,
) -> None:
    """Puts the cells of the particles from `begin` to `end` in this slot of the ring."""
    side = occupied.shape[2]
    cells = side - 2 * REACH
    for is_new in (False, True):
        if is_new:
            count, previous = 0, -1
            for place in range(begin, end):
                column = keys[np.uint64(place)] >> 32
                listed[slot, np.uint64(count)] = column << 32 | place
                count += column != previous
                previous = column
            counts[slot] = count
        for index in range(counts[slot]):
            entry = listed[slot, index]
            y = (entry >> 48) + REACH
            y -= cells if y >= cells else 0
            while y < side:
                z = (entry >> 32 & 0xFFFF) + REACH
                z -= cells if z >= cells else 0
                while z < side:
                    line, word, next_word = np.uint64(y), np.uint64(z >> 5), np.uint64((z >> 5) + 1)
                    if is_new:
                        occupied[slot, word, line] |= 1 << (32 + (z & 31))
                        occupied[slot, next_word, line] |= 1 << (z & 31)
                        cell_at[np.uint64((slot * side + y) * side + z)] = entry & 0xFFFFFFFF
                    else:
                        occupied[slot, word, line] = occupied[slot, next_word, line] = 0
                    z += cells
                y += cells


@inner_kernel
def _join(forest: Forest, pairs: np.ndarray, count: int) -> None:
    """Joins those of the `count` pairs of cells in `pairs[0]` that hold friends. Their first particles settle most."""
    positions, parent, size, squared_length = forest

    def are_friends(one: np.uint32, other: np.uint32) -> bool:
        squared = 0.0
        for axis in range(3):
            gap = abs(np.float64(positions[one, axis]) - np.float64(positions[other, axis]))
            gap = gap if gap < size - gap else size - gap
            squared += gap * gap
        return squared <= squared_length

    def any_friends(cell: np.uint32, other: np.uint32) -> bool:
        # What follows a cell's first particle and has it as parent is the rest of the cell, or at least of its group.
        ours, theirs = cell, other
        while not are_friends(ours, theirs):
            theirs = np.uint32(theirs + 1)
            if parent[theirs] != other:
                ours, theirs = np.uint32(ours + 1), other
                if parent[ours] != cell:
                    return False
        return True

    def root(cell: np.uint32) -> np.uint32:
        top = parent[parent[cell]]
        while parent[top] != top:
            parent[top] = parent[parent[top]]
            top = parent[top]
        parent[cell] = top
        return np.uint32(top)

    sure = doubtful = 0
    for pair in range(count):
        cell, other = pairs[0, pair, 0], pairs[0, pair, 1]
        is_sure = are_friends(cell, other)
        is_crowded = (parent[cell + 1] == cell) | (parent[other + 1] == other)
        pairs[1, np.uint64(sure), 0], pairs[1, np.uint64(sure), 1] = cell, other
        pairs[0, np.uint64(doubtful), 0], pairs[0, np.uint64(doubtful), 1] = cell, other
        sure += is_sure
        doubtful += is_crowded & (not is_sure)
    for which, length in ((1, sure), (0, doubtful)):
        for pair in range(length):
            cell, other = pairs[which, pair, 0], pairs[which, pair, 1]
            ours, theirs = root(cell), root(other)
            if which == 1 or (ours != theirs and any_friends(cell, other)):
                parent[ours if ours > theirs else theirs] = theirs if ours > theirs else ours
