"""The preview itself: a particle-mesh run that is tuned to place halos well in few steps."""

import math
from functools import partial
from itertools import pairwise

import numpy as np

from ....specs.errors import InputError
from ....store.box import Box
from ....store.machine import memory_limit
from ....store.snapshot import Snapshot
from ..fourier import mesh_green, wavevectors
from ..recipe import LEAST_PREVIEW_SIDE, preview_bytes
from ..simulation.mesh import ParticleMesh
from ..simulation.nbody import TimeStep, leapfrog

BLURRED_SHARE = 0.2  # of the steps
SHARPENING = 2  # of the four powers of sinc by which the mesh blurs the force


def require_runnable(box: Box, redshift: float, cells: int) -> None:
    if box.redshift <= redshift:
        raise InputError(f"This box is at z = {box.redshift:g}, which is no earlier than the halos' {redshift:.3g}.")
    if min(cells**3, box.n_particles) < LEAST_PREVIEW_SIDE**3:
        raise InputError(f"A preview needs at least {LEAST_PREVIEW_SIDE}³ particles, and as many cells in its mesh.")
    needed = preview_bytes(box.n_particles, cells)
    if needed > memory_limit():
        raise InputError(
            f"A catalogue of {box.n_particles:,} particles needs about {needed / 1e9:.3g} GB of memory, and there is "
            f"{memory_limit() / 1e9:.3g} GB. Use a larger machine, or a smaller box."
        )


def run_preview(initial: Snapshot, redshift: float, cells: int, steps: int) -> Snapshot:
    """The particles at `redshift`, after `steps` steps on a mesh of `cells` a side.

    The steps are uniform in a, which puts more of them late, when halos merge. Half of the blur of cloud-in-cell
    weights is divided out of the force, which binds smaller halos. That starts only once the particles have left their
    lattice, whose shortest waves it would make grow too fast.
    """
    edges = np.linspace(1 / (1 + initial.box.redshift), 1 / (1 + redshift), steps + 1)
    times = [TimeStep(start, (start + end) / 2, end) for start, end in pairwise(edges)]
    blurred_steps = math.ceil(BLURRED_SHARE * steps)
    return leapfrog(initial, redshift, cells, partial(_SharpeningMesh, cells=cells, blurred_steps=blurred_steps), times)


class _SharpeningMesh(ParticleMesh):
    def __init__(self, positions: np.ndarray, momenta: np.ndarray, cells: int, blurred_steps: int) -> None:
        super().__init__(positions, momenta, cells)
        self.blurred_steps_left = blurred_steps

    def step(self, kick: float, drift: float) -> None:
        if self.blurred_steps_left == 0:
            green = mesh_green(self.cells, len(self.particles))
            for k in wavevectors(self.cells, self.cells):
                green /= np.sinc(k / np.float32(2 * np.pi)) ** SHARPENING
            self.use_green(green)
        self.blurred_steps_left -= 1
        super().step(kick, drift)
