"""A particle-mesh or P³M N-body run, with FastPM's kick and drift factors (Feng et al. 2016).

Inside, lengths are in mesh cells, and a particle is a row of x, y, z and momentum p = a² (dx/dt) / H0.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import NamedTuple, Protocol

import numba
import numpy as np
import scipy.fft

from ....store.snapshot import Snapshot, wrap
from ...numerics.background import expansion_rate, growth_factor, growth_rate
from ...numerics.threads import parallel_map
from ..fourier import mesh_green
from .pairs import PairLaw, kick_pairs, long_range_green
from .settings import FORCES, mesh_cells

# Work is cut into the same slabs of planes whatever the thread count, so the result never depends on it.
SLAB_PLANES = 8
HALO = 3  # planes copied around the potential, so that the force stencil needs no wrapping
# Of a cell, along each axis. Its multiples fill the cell evenly: these are 1/g, 1/g² and 1/g³, where g⁴ = g + 1.
MESH_SHIFT = np.array([0.8191725, 0.6710436, 0.5497005], np.float32)


class TimeStep(NamedTuple):
    """Values of the scale factor a. The particles drift from `start` to `end` with their momenta at `middle`."""

    start: float
    middle: float
    end: float


class Mesh(Protocol):
    def step(self, kick: float, drift: float) -> None: ...

    def state(self) -> np.ndarray: ...


def evolve(
    initial: Snapshot,
    cells: int,
    steps: int,
    on_step: Callable[[int], None] = lambda step: None,
    device: str = "cpu",
    force: str = "mesh",
) -> np.ndarray:
    """Positions (N, 3) in Mpc/h at z = 0, after `steps` steps uniform in √a on a mesh of `cells` a side."""
    return snapshot_at(0, initial, cells, steps, on_step, device, with_velocities=False, force=force).positions


def snapshot_at(
    redshift: float,
    initial: Snapshot,
    cells: int,
    steps: int,
    on_step: Callable[[int], None] = lambda step: None,
    device: str = "cpu",
    with_velocities: bool = True,
    force: str = "mesh",
) -> Snapshot:
    """The N particles at `redshift`, after `steps` kicks and drifts uniform in √a, on a mesh of `cells` a side.

    With p = a² dx/dt, it solves dp/dt = −∇φ and ∇²φ = (3/2) Ω_m H0² δ / a. Positions (N, 3) are in comoving Mpc/h, and
    velocities (N, 3) in peculiar km/s. Without `with_velocities`, they are left half a step behind,
    which saves a force. `force` is mesh or p3m. The latter runs on the CPU whatever the `device`, and rounds `cells`
    up to a multiple of the particles a side.
    """
    if force not in FORCES:
        raise ValueError(f"the force is {' or '.join(FORCES)}, not {force!r}")
    cells = mesh_cells(force, cells, round(len(initial.positions) ** (1 / 3)))

    def new_mesh(positions: np.ndarray, momenta: np.ndarray) -> Mesh:
        if force == "p3m":
            return PairsAndMesh(positions, momenta, cells)
        if device == "cpu":
            return ParticleMesh(positions, momenta, cells)
        from .nbody_torch import TorchMesh

        return TorchMesh(positions, momenta, cells, device)

    roots = np.linspace(np.sqrt(1 / (1 + initial.box.redshift)), np.sqrt(1 / (1 + redshift)), steps + 1)
    times = [TimeStep(before**2, ((before + after) / 2) ** 2, after**2) for before, after in pairwise(roots)]
    return leapfrog(initial, redshift, cells, new_mesh, times, on_step, with_velocities)


def leapfrog(
    initial: Snapshot,
    redshift: float,
    cells: int,
    new_mesh: Callable[[np.ndarray, np.ndarray], Mesh],
    times: Sequence[TimeStep],
    on_step: Callable[[int], None] = lambda step: None,
    with_velocities: bool = True,
) -> Snapshot:
    """Takes the particles through `times`, which end at `redshift`. `new_mesh` gets their positions and momenta."""
    box = initial.box
    cell = box.size / cells
    a_start, a_end = 1 / (1 + box.redshift), 1 / (1 + redshift)
    # The half cell keeps a lattice off the mesh points, where the cloud-in-cell weights have a kink.
    mesh = new_mesh(wrap(initial.positions / cell + 0.5, cells), initial.velocities * (a_start / 100 / cell))

    def growth(a: float) -> float:
        return growth_factor(a, box.omega_m)

    def growing_momentum(a: float) -> float:
        return a**2 * expansion_rate(a, box.omega_m) * growth_rate(a, box.omega_m) * growth(a)

    a_momentum = a_start
    for step, (a_from, a_middle, a_to) in enumerate(times):
        # With these factors the linear growing mode is exact for any step size.
        kick = (growing_momentum(a_middle) - growing_momentum(a_momentum)) / growth(a_from)
        drift = (growth(a_to) - growth(a_from)) / growing_momentum(a_middle)
        mesh.step(kick, drift)
        a_momentum = a_middle
        on_step(step + 1)
    if with_velocities:
        mesh.step((growing_momentum(a_end) - growing_momentum(a_momentum)) / growth(a_end), 0)
    state = mesh.state()
    del mesh
    positions = wrap((state[:, :3] - 0.5) * cell, box.size)
    velocities = state[:, 3:] * (100 * cell / a_end)
    return Snapshot(replace(box, redshift=redshift), initial.ids, positions, velocities)


class ParticleMesh:
    """The particles, and the buffers that every step reuses."""

    def __init__(self, positions: np.ndarray, momenta: np.ndarray, cells: int, green: np.ndarray | None = None) -> None:
        self.cells = cells
        self.particles = np.hstack([positions, momenta]).astype(np.float32)
        self.rows = np.arange(len(positions), dtype=np.uint32)
        self.spare = np.empty_like(self.particles), np.empty_like(self.rows)
        self.density = np.empty((cells,) * 3, np.float32)
        self.spectrum = np.empty((cells, cells, cells // 2 + 1), np.complex64)
        self.potential = np.empty((cells + 2 * HALO,) * 3, np.float32)
        self.green = mesh_green(cells, len(positions)) if green is None else green
        # An even number, so that alternate slabs never touch, across the periodic face too.
        edges = np.linspace(0, cells, 2 * max(1, cells // (2 * SLAB_PLANES)) + 1).astype(int)
        self.slabs = [slice(low, high) for low, high in pairwise(edges)]

    def state(self) -> np.ndarray:
        """The particles (N, 6), in the order in which they were given."""
        ordered = self.spare[0]
        ordered[self.rows] = self.particles
        return ordered

    def step(self, kick: float, drift: float) -> None:
        """p += kick × (−∇∇⁻²δ), then x += drift × p."""
        starts = _sort_by_column(self.particles, self.rows, self.cells, *self.spare)[:: self.cells]
        (self.particles, self.rows), self.spare = self.spare, (self.particles, self.rows)
        groups = [self.particles[starts[slab.start] : starts[slab.stop]] for slab in self.slabs]
        parallel_map(lambda slab: self.density[slab].fill(0), self.slabs)
        for alternate in (groups[::2], groups[1::2]):
            parallel_map(partial(_deposit, self.density), alternate)
        for transform in (self._forward, self._convolve, self._backward):
            parallel_map(transform, self.slabs)
        self.potential[:HALO] = self.potential[-2 * HALO : -HALO]
        self.potential[-HALO:] = self.potential[HALO : 2 * HALO]
        parallel_map(partial(_kick_and_drift, self.potential, np.float32(kick), np.float32(drift)), groups)

    def _forward(self, slab: slice) -> None:
        self.spectrum[slab] = scipy.fft.rfft2(self.density[slab])

    def _convolve(self, slab: slice) -> None:
        modes = scipy.fft.fft(self.spectrum[:, slab], axis=0, overwrite_x=True)
        modes *= self.green[:, slab]
        modes = scipy.fft.ifft(modes, axis=0, overwrite_x=True)
        if not np.may_share_memory(modes, self.spectrum):
            self.spectrum[:, slab] = modes

    def _backward(self, slab: slice) -> None:
        modes = scipy.fft.ifft(self.spectrum[slab], axis=1, overwrite_x=True)
        planes = self.potential[slab.start + HALO : slab.stop + HALO]
        planes[:, HALO:-HALO, HALO:-HALO] = scipy.fft.irfft(modes, self.cells)
        for padded in (planes, planes.swapaxes(1, 2)):
            padded[:, :HALO] = padded[:, -2 * HALO : -HALO]
            padded[:, -HALO:] = padded[:, HALO : 2 * HALO]


class PairsAndMesh:
    """P³M: the mesh gives the long-range force, and close pairs the rest."""

    def __init__(self, positions: np.ndarray, momenta: np.ndarray, cells: int) -> None:
        self.law = PairLaw.of(cells, len(positions))
        self.mesh = ParticleMesh(positions, momenta, cells, long_range_green(cells, len(positions), self.law.cutoff))
        self.shift = np.zeros(3)

    def state(self) -> np.ndarray:
        """The particles (N, 6), in the order in which they were given."""
        particles = self.mesh.state()
        particles[:, :3] = wrap(particles[:, :3] - self.shift, self.mesh.cells)
        return particles

    def step(self, kick: float, drift: float) -> None:
        # The mesh's error depends on where in its cell a particle is. Moving the mesh averages it out over the steps.
        _translate(self.mesh.particles, MESH_SHIFT, self.mesh.cells)
        self.shift += MESH_SHIFT
        kick_pairs(self.mesh.particles, kick, self.law)
        self.mesh.step(kick, drift)


@numba.njit(cache=True, nogil=True)
def _translate(particles: np.ndarray, shift: np.ndarray, cells: int) -> None:
    """`shift` (3,) is positive, and less than the box."""
    for p in range(len(particles)):
        for axis in range(3):
            moved = particles[p, axis] + shift[axis]
            particles[p, axis] = moved if moved < cells else moved - cells


@numba.njit(cache=True, nogil=True)
def _sort_by_column(
    particles: np.ndarray, rows: np.ndarray, cells: int, sorted_particles: np.ndarray, sorted_rows: np.ndarray
) -> np.ndarray:
    """Counting sort by (x, y) cell, which keeps the mesh accesses in cache. Returns each column's start."""
    starts = np.zeros(cells * cells + 2, np.int64)
    for p in range(len(particles)):
        starts[int(particles[p, 0]) * cells + int(particles[p, 1]) + 2] += 1
    for column in range(2, len(starts)):
        starts[column] += starts[column - 1]
    for p in range(len(particles)):
        column = int(particles[p, 0]) * cells + int(particles[p, 1]) + 1
        place = starts[column]
        starts[column] += 1
        sorted_rows[place] = rows[p]
        for value in range(6):
            sorted_particles[place, value] = particles[p, value]
    return starts[:-1]


@numba.njit(cache=True, nogil=True, fastmath=True)
def _deposit(density: np.ndarray, particles: np.ndarray) -> None:
    cells, one = len(density), np.float32(1)
    for p in range(len(particles)):
        x, y, z = particles[p, 0], particles[p, 1], particles[p, 2]
        # Unsigned indices spare numba's check for negative ones.
        i, j, k = np.uint32(x), np.uint32(y), np.uint32(z)
        dx, dy, dz = x - np.float32(i), y - np.float32(j), z - np.float32(k)
        next_i = np.uint32(i + 1 if i + 1 < cells else 0)
        next_j = np.uint32(j + 1 if j + 1 < cells else 0)
        next_k = np.uint32(k + 1 if k + 1 < cells else 0)
        for plane, wx in ((i, one - dx), (next_i, dx)):
            for line, wy in ((j, one - dy), (next_j, dy)):
                density[plane, line, k] += wx * wy * (one - dz)
                density[plane, line, next_k] += wx * wy * dz


@numba.njit(cache=True, nogil=True, fastmath=True)
def _kick_and_drift(potential: np.ndarray, kick: np.float32, drift: np.float32, particles: np.ndarray) -> None:
    """Cloud-in-cell gather of the four-point finite-difference force, fused with the update."""
    side = len(potential)
    flat = potential.reshape(-1)
    cells, one, eight = np.float32(side - 2 * HALO), np.float32(1), np.float32(8)

    def slope(at: int, stride: int) -> np.float32:
        near = flat[np.uint64(at + stride)] - flat[np.uint64(at - stride)]
        far = flat[np.uint64(at + 2 * stride)] - flat[np.uint64(at - 2 * stride)]
        return eight * near - far

    for p in range(len(particles)):
        x, y, z = particles[p, 0], particles[p, 1], particles[p, 2]
        i, j, k = int(x), int(y), int(z)
        dx, dy, dz = x - np.float32(i), y - np.float32(j), z - np.float32(k)
        gx = gy = gz = np.float32(0)
        for a in range(2):
            for b in range(2):
                for c in range(2):
                    weight = (dx if a else one - dx) * (dy if b else one - dy) * (dz if c else one - dz)
                    at = ((i + a + HALO) * side + j + b + HALO) * side + k + c + HALO
                    gx += weight * slope(at, side * side)
                    gy += weight * slope(at, side)
                    gz += weight * slope(at, 1)
        for axis, gradient in ((0, gx), (1, gy), (2, gz)):
            particles[p, axis + 3] -= kick * gradient / np.float32(12)
            moved = particles[p, axis] + drift * particles[p, axis + 3]
            if not 0 <= moved < cells:
                moved -= cells * np.floor(moved / cells)
                moved = moved if 0 <= moved < cells else np.float32(0)
            particles[p, axis] = moved
