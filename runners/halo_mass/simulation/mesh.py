"""One step of the particle-mesh force on the CPU. Lengths are in mesh cells.

One array holds the density, then its transform, then the potential. Each of its planes is worked on by one thread, in
a fixed order, so the result does not depend on the thread count.
"""

import math
from collections.abc import Callable
from functools import partial
from itertools import chain, pairwise
from typing import Any

import numpy as np

from ...numerics.kernels import kernel
from ...numerics.lanes import aligned_zeros, lane, load, part, store, zeros
from ...numerics.threads import parallel_map, thread_count
from ..fourier import mesh_green
from .hartley import COLUMNS, Plan, transform_columns

BEHIND, AHEAD = 2, 3  # cells that the force on a particle reads, beside its own
MARGIN = 16  # numbers between rows. They hold both rows' periodic images, and keep rows out of each other's cache sets
SLABS_PER_THREAD = 2  # since clustered particles fill them unevenly
MOST_SORTING_THREADS = 8  # each needs a table of the columns, and memory is no faster for more


class ParticleMesh:
    """The particles, as rows of position and momentum, and the buffers that every step reuses."""

    def __init__(self, positions: np.ndarray, momenta: np.ndarray, cells: int, green: np.ndarray | None = None) -> None:
        self.cells = cells
        self.particles = np.hstack([positions, momenta], dtype=np.float32)
        self.rows = np.arange(len(positions), dtype=np.uint32)
        self.spare = np.empty_like(self.particles), np.empty_like(self.rows)
        self.starts = np.zeros(cells + 1, np.int64)  # of the particles beyond each plane
        self.plan = Plan.of(cells)
        self.width = math.ceil(cells / COLUMNS) * COLUMNS
        self.use_green(mesh_green(cells, len(positions)) if green is None else green)
        # A plane's first row is empty: it leaves room for the images behind the next.
        self.mesh = aligned_zeros((cells, cells + 1, self.width + MARGIN), np.float32)
        self.planes = [plane[1:].reshape(-1) for plane in self.mesh]
        wrapped = np.arange(-BEHIND, cells + AHEAD) % cells
        self.offsets = np.array([wrapped * self.mesh[0].size, (wrapped + 1) * self.mesh.shape[2]])
        edges = np.linspace(0, cells, min(cells, SLABS_PER_THREAD * thread_count()) + 1).astype(int)
        self.slabs = [range(low, high) for low, high in pairwise(edges)]

    def use_green(self, green: np.ndarray) -> None:
        """`green` multiplies the real FFT of the particle counts. It is even along each axis."""
        half = self.cells // 2 + 1
        # In the order in which `_convolve` meets the modes: kz, kx, ky.
        self.green = aligned_zeros((half, half, self.width), np.float32)
        np.divide(green[:half].transpose(2, 0, 1), self.cells**3, out=self.green[:, :, : self.cells])

    def state(self) -> np.ndarray:
        """The particles (N, 6), in the order in which they were given."""
        ordered = self.spare[0]
        ordered[self.rows] = self.particles
        return ordered

    def step(self, kick: float, drift: float) -> None:
        """p += kick × (−∇∇⁻²δ), then x += drift × p."""
        self._sort()
        move = partial(_kick_and_drift, self.mesh, self.offsets, np.float32(kick), np.float32(drift))
        parallel_map(self._forward, self.slabs)
        parallel_map(self._convolve, self.slabs)
        at_seams = parallel_map(partial(self._backward, move), self.slabs)
        parallel_map(move, chain.from_iterable(at_seams))

    def _sort(self) -> None:
        """A stable counting sort by (x, y) cell, which keeps the mesh accesses in cache."""
        shares = min(thread_count(), MOST_SORTING_THREADS)
        particles, rows = np.array_split(self.particles, shares), np.array_split(self.rows, shares)
        counts = np.zeros((shares, self.cells, self.cells), np.uint32)
        parallel_map(lambda share: _count_columns(particles[share], counts[share]), range(shares))
        ends = np.cumsum(counts.transpose(1, 2, 0), dtype=np.uint32).reshape(self.cells, self.cells, shares)
        self.starts[1:] = ends[:, -1, -1]
        places = np.subtract(ends.transpose(2, 0, 1), counts, out=counts)
        parallel_map(lambda share: _place(particles[share], rows[share], places[share], *self.spare), range(shares))
        (self.particles, self.rows), self.spare = self.spare, (self.particles, self.rows)

    def _in_plane(self, x: int) -> np.ndarray:
        """The particles between this plane of the mesh and the next."""
        return self.particles[self.starts[x] : self.starts[x + 1]]

    def _scratch(self) -> tuple[np.ndarray, np.ndarray]:
        """A plane, whose padding must start as zeros, and the transform's work space."""
        plane = aligned_zeros((self.width * (self.width + MARGIN),), np.float32)
        return plane, aligned_zeros((2 * self.cells * COLUMNS,), np.float32)

    def _transform_plane(self, x: int, matrix: np.ndarray, work: np.ndarray) -> None:
        """From (y, z) to (kz, ky), or back."""
        row = self.width + MARGIN
        transform_columns(self.plan, self.planes[x], row, 1, matrix, row, work)
        transform_columns(self.plan, matrix, 1, row, self.planes[x], row, work)

    def _forward(self, slab: range) -> None:
        """Transforms each plane as soon as the particles on both its sides are on it, while it is still in cache."""
        scratch = self._scratch()
        discarded = np.zeros_like(self.mesh[0, 1:])  # the shares of other slabs' planes
        behind = discarded
        for x in range(slab.start - 1, slab.stop):
            ahead = self.mesh[x + 1, 1:] if x + 1 in slab else discarded
            ahead.fill(0)
            _deposit(behind, ahead, self._in_plane(x % self.cells))
            if x in slab:
                self._transform_plane(x, *scratch)
            behind = ahead

    def _convolve(self, slab: range) -> None:
        """Along x and back, with the Green's function in between."""
        matrix, work = self._scratch()
        row, plane = self.width + MARGIN, self.mesh[0].size
        for kz in slab:
            lines = self.mesh.reshape(-1)[(kz + 1) * row :]
            transform_columns(self.plan, lines, plane, 1, matrix, row, work)
            _multiply(matrix, self.green[min(kz, self.cells - kz)], self.cells)
            transform_columns(self.plan, matrix, row, 1, lines, plane, work)

    def _backward(self, move: Callable[[np.ndarray], None], slab: range) -> list[np.ndarray]:
        """Moves particles while their potential is still in cache. Returns those that need another slab's too."""
        scratch = self._scratch()
        inner = slab[BEHIND:-AHEAD]
        for x in slab:
            self._transform_plane(x, *scratch)
            _copy_images(self.mesh[x])
            if x - AHEAD in inner:
                move(self._in_plane(x - AHEAD))
        return [self._in_plane(x) for x in slab if x not in inner]


@kernel
def _count_columns(particles: np.ndarray, counts: np.ndarray) -> None:
    # Unsigned indices spare numba's check for negative ones.
    for p in range(len(particles)):
        counts[np.uint32(particles[p, 0]), np.uint32(particles[p, 1])] += 1


@kernel
def _place(
    particles: np.ndarray, rows: np.ndarray, places: np.ndarray, sorted_particles: np.ndarray, sorted_rows: np.ndarray
) -> None:
    """`places` says where the next particle of each column goes."""
    for p in range(len(particles)):
        i, j = np.uint32(particles[p, 0]), np.uint32(particles[p, 1])
        place = places[i, j]
        places[i, j] = place + 1
        sorted_rows[place] = rows[p]
        store(sorted_particles, 6 * place, load(particles, 6 * p, 6))


@kernel
def _deposit(behind: np.ndarray, ahead: np.ndarray, particles: np.ndarray) -> None:
    """Adds the cloud-in-cell shares of the `particles` between two planes to those."""
    cells, one = len(behind), np.float32(1)
    for p in range(len(particles)):
        x, y, z = particles[p, 0], particles[p, 1], particles[p, 2]
        i, j, k = np.uint32(x), np.uint32(y), np.uint32(z)
        dx, dy, dz = x - np.float32(i), y - np.float32(j), z - np.float32(k)
        next_j = np.uint32(j + 1 if j + 1 < cells else 0)
        next_k = np.uint32(k + 1 if k + 1 < cells else 0)
        for line, wy in ((j, one - dy), (next_j, dy)):
            low, high = wy * (one - dz), wy * dz
            behind[line, k] += low * (one - dx)
            behind[line, next_k] += high * (one - dx)
            ahead[line, k] += low * dx
            ahead[line, next_k] += high * dx


@kernel
def _multiply(modes: np.ndarray, green: np.ndarray, cells: int) -> None:
    """`green` has the rows of kx ≥ 0 only."""
    width = green.shape[1]
    for kx in range(cells):
        mirrored = kx if 2 * kx <= cells else cells - kx
        for ky in range(0, width, COLUMNS):
            at = kx * (width + MARGIN) + ky
            store(modes, at, load(modes, at, COLUMNS) * load(green, mirrored * width + ky, COLUMNS))


@kernel
def _copy_images(plane: np.ndarray) -> None:
    """Continues each row periodically at both ends, so that the force needs no wrapping along z."""
    cells = len(plane) - 1
    for row in range(1, cells + 1):
        start = row * plane.shape[1]
        for image in range(BEHIND):
            store(plane, start - 1 - image, load(plane, start + cells - 1 - image, 1))
        for image in range(AHEAD):
            store(plane, start + cells + image, load(plane, start + image, 1))


@kernel
def _kick_and_drift(
    potential: np.ndarray, offsets: np.ndarray, kick: np.float32, drift: np.float32, particles: np.ndarray
) -> None:
    """Cloud-in-cell gather of the four-point finite-difference force, fused with the update.

    `offsets` (2, cells + BEHIND + AHEAD) says where each plane starts, and each row within one, from −BEHIND on.
    """
    cells, one, scale = np.float32(len(potential)), np.float32(1), kick / np.float32(12)

    def slope(axis: int, cell: np.uint32, start: int) -> Any:
        """Twelve times that along x or y, at two neighbouring z. `start` is the offset along the other axes."""
        at = cell + BEHIND
        near = load(potential, start + offsets[axis, at + 1], 2) - load(potential, start + offsets[axis, at - 1], 2)
        far = load(potential, start + offsets[axis, at + 2], 2) - load(potential, start + offsets[axis, at - 2], 2)
        return near * 8 - far

    for p in range(len(particles)):
        x, y, z = particles[p, 0], particles[p, 1], particles[p, 2]
        i, j, k = np.uint32(x), np.uint32(y), np.uint32(z)
        dx, dy, dz = x - np.float32(i), y - np.float32(j), z - np.float32(k)
        gx, gy, line = zeros(2), zeros(2), zeros(8)
        for a in range(2):
            for b in range(2):
                weight = (dx if a else one - dx) * (dy if b else one - dy)
                plane, row = offsets[0, i + a + BEHIND], offsets[1, j + b + BEHIND]
                gx = gx + slope(0, i + a, row + k) * weight
                gy = gy + slope(1, j + b, plane + k) * weight
                line = line + load(potential, plane + row + k - BEHIND, 8) * weight
        gz = (part(line, 3, 2) - part(line, 1, 2)) * 8 - (part(line, 4, 2) - part(line, 0, 2))
        for axis, gradient in ((0, gx), (1, gy), (2, gz)):
            particles[p, axis + 3] -= scale * (lane(gradient, 0) * (one - dz) + lane(gradient, 1) * dz)
            moved = particles[p, axis] + drift * particles[p, axis + 3]
            if not 0 <= moved < cells:
                moved -= cells * np.floor(moved / cells)
                moved = moved if 0 <= moved < cells else np.float32(0)
            particles[p, axis] = moved
