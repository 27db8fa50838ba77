"""A particle-mesh or P³M N-body run, with FastPM's kick and drift factors (Feng et al. 2016).

Inside, lengths are in mesh cells, and a particle is a row of x, y, z and momentum p = a² (dx/dt) / H0.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple, Protocol

import numpy as np

from ....store.snapshot import Snapshot, wrap
from ...numerics.background import expansion_rate, growth_factor, growth_rate
from ...numerics.kernels import kernel
from .mesh import ParticleMesh
from .pairs import PairLaw, kick_pairs, long_range_green
from .settings import FORCES, mesh_cells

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


@kernel
def _translate(particles: np.ndarray, shift: np.ndarray, cells: int) -> None:
    """`shift` (3,) is positive, and less than the box."""
    for p in range(len(particles)):
        for axis in range(3):
            moved = particles[p, axis] + shift[axis]
            particles[p, axis] = moved if moved < cells else moved - cells
