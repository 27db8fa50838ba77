"""Whether two snapshots are of one simulation. Different seeds share their IDs, so only physics can tell."""

import numpy as np
import scipy.fft

from ...store.snapshot import Snapshot
from ..background import growth_factor, velocity_per_displacement
from .targets import cell_index

PARTICLES_PER_CELL = 2**3
MIN_CELLS, MAX_CELLS = 16, 64  # a side
MIN_SIGNIFICANCE = 4.0
MAX_TRAVEL = 0.25  # of the box: once particles have moved further, even one simulation's snapshots look unrelated


def are_unrelated(initial: Snapshot, final: Snapshot) -> bool:
    """False also where the box is too small or too evolved to tell, or its initial velocities are no coherent flow."""
    significance = infall_significance(initial, final)
    return significance is not None and significance < MIN_SIGNIFICANCE


def infall_significance(initial: Snapshot, final: Snapshot) -> float | None:
    """How well the initial velocity's divergence foretells that of the displacement, in standard deviations.

    In one simulation, converging regions go on to collapse. The same correlation with one field shifted round the
    box shows what chance alone gives.
    """
    box = initial.box
    cells = min(round((box.n_particles / PARTICLES_PER_CELL) ** (1 / 3)), MAX_CELLS)
    early, late = (1 / (1 + snapshot.box.redshift) for snapshot in (initial, final))
    growth = growth_factor(late, box.omega_m) / growth_factor(early, box.omega_m)
    travel = (growth - 1) * initial.velocities.std() / velocity_per_displacement(early, box.omega_m)
    if cells < MIN_CELLS or travel > MAX_TRAVEL * box.size:
        return None
    cell = cell_index(initial.positions, box.size, cells)
    counts = np.maximum(np.bincount(cell, minlength=cells**3), 1)

    def cell_mean(values: np.ndarray) -> np.ndarray:
        return (np.bincount(cell, values, cells**3) / counts).reshape((cells,) * 3)

    outflow, expansion, coherent_variance = np.zeros((cells,) * 3), np.zeros((cells,) * 3), 0.0
    for axis in range(3):
        velocity = cell_mean(initial.velocities[:, axis])
        outflow += np.roll(velocity, -1, axis) - np.roll(velocity, 1, axis)
        coherent_variance += velocity.var()
        # As a phase, a displacement needs no unwrapping.
        angle = (final.positions[:, axis] - initial.positions[:, axis]) * (2 * np.pi / box.size)
        phase = cell_mean(np.cos(angle)) + 1j * cell_mean(np.sin(angle))
        expansion += np.angle(np.roll(phase, -1, axis) * np.roll(phase, 1, axis).conj())
    if coherent_variance <= 0.5 * initial.velocities.var(axis=0).sum():
        return None
    # Whitened, so that the few largest modes do not drown the many small ones.
    cross = scipy.fft.rfftn(outflow) * np.conj(scipy.fft.rfftn(expansion))
    by_shift = scipy.fft.irfftn(cross / np.maximum(abs(cross), 1e-30), outflow.shape)
    return float(by_shift[0, 0, 0] / (by_shift.ravel()[1:].std() or 1))
