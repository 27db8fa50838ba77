"""Whether two snapshots are of one simulation. Different seeds share their IDs, so only physics can tell."""

import numpy as np

from ...store.snapshot import Snapshot
from .targets import cell_index

PARTICLES_PER_CELL = 4**3
MIN_CELLS, MAX_CELLS = 8, 32  # a side


def infall_correlation(initial: Snapshot, final: Snapshot) -> float | None:
    """How well the initial velocity's divergence foretells that of the displacement.

    In one simulation, converging regions go on to collapse. None if the box is too small to tell, or its initial
    velocities are no coherent flow.
    """
    box = initial.box
    cells = min(round((box.n_particles / PARTICLES_PER_CELL) ** (1 / 3)), MAX_CELLS)
    if cells < MIN_CELLS:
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
    if coherent_variance <= 0.2 * initial.velocities.var(axis=0).sum():
        return None
    return float(np.corrcoef(outflow.ravel(), expansion.ravel())[0, 1]) if outflow.any() and expansion.any() else 0.0
