"""The low Fourier modes of weighted particles: a non-uniform FFT that takes the particles a chunk at a time.

Each particle is spread over a fine grid with a smooth kernel, which is divided out after one FFT. All the weights share
the sorting and the kernel's values. The sums are float64, and their order does not depend on the number of threads.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import scipy.fft

from ...numerics.kernels import kernel as compiled
from ...numerics.lanes import aligned_zeros, load, store
from ...numerics.threads import parallel_map, thread_count
from . import kernel
from .kernel import TERMS, WIDTH

# Particles are sorted into pillars along z, which are coloured by whether they are odd or even in x and in y.
# Those of one colour reach no cell in common, so threads can spread them at once.
PILLAR = 2 * WIDTH  # cells a side
COLOURS = 4
BIN = 4  # cells a side: within a pillar, the particles of such a cube come together, which keeps its cells in the cache
SLAB_PLANES = 4  # in one FFT


@dataclass(frozen=True)
class SortedParticles:
    rows: np.ndarray  # (n, 3 + weights) float32: the position, then the weights
    edges: np.ndarray  # (COLOURS, pillars + 1): the row at which each pillar starts, and at which the last ends


class FineGrid:
    """Sums `n_weights` kinds of weight in a periodic box, for the modes up to `highest` along each axis."""

    def __init__(self, size: float, highest: int, n_weights: int) -> None:
        self._highest = highest
        self._cells = scipy.fft.next_fast_len(max(math.ceil(kernel.OVERSAMPLING * (2 * highest + 1)), WIDTH))
        self._cells_per_length = self._cells / size
        # The kernel runs past the far faces, and what lands there is folded back at the end.
        self._sums = aligned_zeros((*(self._cells + WIDTH - 1,) * 3, n_weights), np.float64)
        cell = np.arange(self._cells)
        pillar, within = np.divmod(cell, PILLAR)
        place, parity = np.divmod(pillar, 2)
        across = place[-1] + 1
        # The digits of a bin's number: its colour, its pillar, and its place in that.
        self._digits = (2, 2, across, across, PILLAR // BIN, PILLAR // BIN, cell[-1] // BIN + 1)
        self._bin_parts = np.array(
            [
                np.ravel_multi_index((parity, 0, place, 0, within // BIN, 0, 0), self._digits),
                np.ravel_multi_index((0, parity, 0, place, 0, within // BIN, 0), self._digits),
                cell // BIN,
            ]
        )

    def sort(self, positions: np.ndarray, weights: list[np.ndarray]) -> SortedParticles:
        """Of positions (n, 3) and weights (n,). It may run while another thread adds."""
        rows = np.empty((len(positions), 3 + len(weights)), np.float32)
        starts = np.zeros(math.prod(self._digits) + 2, np.int64)
        _sort_by_bin(
            np.require(positions, np.float32, ["C", "W"]),
            np.array(weights, np.float32),
            self._cells_per_length,
            self._bin_parts,
            np.empty(len(positions), np.uint32),
            starts,
            rows,
        )
        edges = starts[: -1 : math.prod(self._digits[4:])]
        pillars = len(edges) // COLOURS
        return SortedParticles(rows, edges[pillars * np.arange(COLOURS)[:, None] + np.arange(pillars + 1)])

    def add_all(self, batches: Iterable[SortedParticles]) -> None:
        for particles in batches:
            self._add(particles)
            del particles  # or they would still be held while the next are sorted

    def _add(self, particles: SortedParticles) -> None:
        def spread(rows: np.ndarray) -> None:
            scratch = aligned_zeros((3 + self._sums.shape[3], WIDTH), np.float64)
            _spread(rows, self._cells_per_length, kernel.polynomials(), scratch[:3], scratch[3:].ravel(), self._sums)

        for edges in particles.edges:
            even_shares = np.linspace(edges[0], edges[-1], thread_count() + 1)
            cuts = np.unique(edges[np.searchsorted(edges, even_shares)])
            parallel_map(spread, [particles.rows[start:stop] for start, stop in pairwise(cuts)])

    def modes(self, origin: float) -> np.ndarray:
        """Σ w exp(−i k·(x − origin)), (weight, kx, ky, kz), with kx and ky from −highest and kz from 0.

        `origin` is a fraction of the box along each axis. It uses up the grid.
        """
        kept = np.arange(-self._highest, self._highest + 1)
        k = kept * (2 * np.pi / self._cells)
        factor = np.exp(1j * k * (kernel.BEHIND + origin * self._cells)) / kernel.transform(k)
        planes = self._modes_of_planes(kept, factor)
        del self._sums

        def along_x(of_weight: np.ndarray) -> np.ndarray:
            transformed = scipy.fft.fft(of_weight.astype(complex), axis=0, overwrite_x=True)
            return (transformed[kept] * factor[:, None, None]).astype(np.complex64)

        return np.array(parallel_map(along_x, planes))

    def _modes_of_planes(self, kept: np.ndarray, factor: np.ndarray) -> np.ndarray:
        """(weight, x, ky, kz). After each axis, only the modes that are `kept` go on, times their `factor`."""
        cells = self._cells
        highest = self._highest
        sums = _folded(self._sums, 0, cells)
        planes = np.empty((sums.shape[3], cells, len(kept), highest + 1), np.complex64)
        factors = np.outer(factor, factor[highest:])

        def transform(start: int) -> None:
            slab = slice(start, start + SLAB_PLANES)
            values = np.moveaxis(_folded(_folded(sums[slab], 1, cells), 2, cells), 3, 0)
            along_z = scipy.fft.rfft(values)[..., : highest + 1]
            planes[:, slab] = scipy.fft.fft(along_z, axis=2)[:, :, kept] * factors

        parallel_map(transform, range(0, cells, SLAB_PLANES))
        return planes


def _folded(sums: np.ndarray, axis: int, cells: int) -> np.ndarray:
    """Adds in place what lies beyond the first `cells` to their start."""
    inside, beyond = np.split(sums.swapaxes(0, axis), [cells])
    inside[: len(beyond)] += beyond
    return inside.swapaxes(0, axis)


@compiled
def _sort_by_bin(
    positions: np.ndarray,
    weights: np.ndarray,
    scale: float,
    bin_parts: np.ndarray,
    bins: np.ndarray,
    starts: np.ndarray,
    rows: np.ndarray,
) -> None:
    """A counting sort into `rows`. It leaves the first row of each bin in `starts`."""
    cells = bin_parts.shape[1]
    for p in range(len(positions)):
        number = 0
        for axis in range(3):
            cell = math.floor(positions[p, axis] * scale)
            number += bin_parts[axis, cell if 0 <= cell < cells else cell % cells]
        bins[p] = number
        starts[number + 2] += 1
    for number in range(2, len(starts)):
        starts[number] += starts[number - 1]
    for p in range(len(positions)):
        row = np.uint64(starts[bins[p] + 1])  # unsigned, to spare the check for a negative index
        starts[bins[p] + 1] += 1
        for axis in range(3):
            rows[row, axis] = positions[p, axis]
        for kind in range(len(weights)):
            rows[row, 3 + kind] = weights[kind, p]


@compiled
def _spread(
    rows: np.ndarray, scale: float, polynomials: np.ndarray, values: np.ndarray, line: np.ndarray, sums: np.ndarray
) -> None:
    """`values` (3, WIDTH) is room for the kernel along each axis, and `line` for that along z times each weight."""
    side = len(sums)
    cells = side - WIDTH + 1
    n_weights = sums.shape[3]
    for p in range(len(rows)):
        corner = 0
        for axis in range(3):
            place = rows[p, axis] * scale
            cell = math.floor(place)
            lanes = load(polynomials, 0, WIDTH)
            for term in range(1, TERMS):
                lanes = lanes * (place - cell - 0.5) + load(polynomials, term * WIDTH, WIDTH)
            store(values, axis * WIDTH, lanes)
            corner = corner * side + (cell if 0 <= cell < cells else cell % cells)
        for kind in range(n_weights):
            for z in range(WIDTH):
                line[np.uint64(z * n_weights + kind)] = values[2, z] * rows[p, 3 + kind]
        for x in range(WIDTH):
            for part in range(n_weights):
                lanes = load(line, part * WIDTH, WIDTH) * values[0, x]
                for y in range(WIDTH):
                    at = (corner + (x * side + y) * side) * n_weights + part * WIDTH
                    store(sums, at, lanes * values[1, y] + load(sums, at, WIDTH))
