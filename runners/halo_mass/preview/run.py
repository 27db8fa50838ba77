"""The preview itself: a particle-mesh run that is tuned to place halos well in few steps."""

from itertools import pairwise

import numpy as np

from ....specs.errors import InputError
from ....store.box import Box
from ....store.machine import memory_limit
from ....store.snapshot import Snapshot
from ..fourier import mesh_green, wavevectors
from ..recipe import LEAST_PREVIEW_SIDE, preview_bytes
from ..simulation.nbody import ParticleMesh, TimeStep, leapfrog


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

    The steps are uniform in a, which puts more of them late, when halos merge. The force is sharpened by dividing out
    one of its two cloud-in-cell windows, which binds smaller halos.
    """

    def sharpened(positions: np.ndarray, momenta: np.ndarray) -> ParticleMesh:
        green = mesh_green(cells, len(positions))
        for k in wavevectors(cells, cells):
            green /= np.sinc(k / np.float32(2 * np.pi)) ** 2
        return ParticleMesh(positions, momenta, cells, green)

    edges = np.linspace(1 / (1 + initial.box.redshift), 1 / (1 + redshift), steps + 1)
    times = [TimeStep(start, (start + end) / 2, end) for start, end in pairwise(edges)]
    return leapfrog(initial, redshift, cells, sharpened, times)
