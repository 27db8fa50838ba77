"""Whether initial conditions and their outcome are of one simulation. Seeds share IDs, so only physics can tell."""

from collections.abc import Callable
from enum import Enum

import numpy as np
import scipy.fft
from scipy.ndimage import gaussian_filter

from ....store.snapshot import Snapshot, pick
from ...numerics.background import growth_factor, velocity_per_displacement
from ..fourier import cell_index

PARTICLES_PER_CELL = 2**3
MIN_CELLS, MAX_CELLS = 16, 64  # a side
MIN_SIGNIFICANCE = 4.0
MIN_CORRELATION = 0.45  # one simulation gives over 0.7, and two under 0.25
MAX_TRAVEL = 0.25  # of the box: once particles have moved further, even one simulation's snapshots look unrelated
MIN_HALO_SHARE = 0.1  # of the particles: a few halos could lie anywhere

CellMean = Callable[[np.ndarray], np.ndarray]  # from a value of each sampled particle to a grid of initial cells


class Pairing(Enum):
    """Any but the first two is a reason why it cannot be told."""

    RELATED = "they are of one simulation"
    UNRELATED = "they are of different simulations"
    TOO_SMALL = "the box has too few particles"
    TOO_EVOLVED = "the particles have crossed a quarter of the box"
    ONE_SIDED = "the halos hold too few of the particles, or nearly all"
    NO_FLOW = "the initial velocities are no coherent flow"


def pair_snapshots(initial: Snapshot, final: Snapshot) -> Pairing:
    """From how the particles have moved."""

    def expansion(rows: np.ndarray, cell_mean: CellMean) -> np.ndarray:
        # As a phase, a displacement needs no unwrapping.
        angles = (pick(final.positions, rows) - pick(initial.positions, rows)) * (2 * np.pi / initial.box.size)
        phases = [cell_mean(np.cos(angle)) + 1j * cell_mean(np.sin(angle)) for angle in angles.T]
        return np.sum([np.angle(np.roll(p, -1, axis) * np.roll(p, 1, axis).conj()) for axis, p in enumerate(phases)], 0)

    return _pairing(initial, final.box.redshift, expansion)


def pair_halos(initial: Snapshot, log_mass: np.ndarray, redshift: float) -> Pairing:
    """From each particle's label alone."""

    def emptiness(rows: np.ndarray, cell_mean: CellMean) -> np.ndarray | None:
        in_halo = pick(log_mass, rows) > 0
        return -cell_mean(in_halo) if MIN_HALO_SHARE < in_halo.mean() < 1 - MIN_HALO_SHARE else None

    return _pairing(initial, redshift, emptiness)


def _pairing(
    initial: Snapshot, redshift: float, outcome: Callable[[np.ndarray, CellMean], np.ndarray | None]
) -> Pairing:
    """Whether the initial velocity's divergence foretells the outcome.

    In one simulation, converging regions go on to collapse. The same correlation with one field shifted round the
    box shows what chance alone gives.
    """
    box = initial.box
    cells = min(round((box.n_particles / PARTICLES_PER_CELL) ** (1 / 3)), MAX_CELLS)
    sampled = PARTICLES_PER_CELL * MAX_CELLS**3
    if box.n_particles > sampled:
        rows = np.sort(np.random.default_rng(0).integers(box.n_particles, size=sampled))
    else:
        rows = np.arange(box.n_particles)
    velocities = pick(initial.velocities, rows)
    early, late = 1 / (1 + box.redshift), 1 / (1 + redshift)
    growth = growth_factor(late, box.omega_m) / growth_factor(early, box.omega_m)
    travel = (growth - 1) * velocities.std() / velocity_per_displacement(early, box.omega_m)
    if cells < MIN_CELLS:
        return Pairing.TOO_SMALL
    if travel > MAX_TRAVEL * box.size:
        return Pairing.TOO_EVOLVED
    positions = pick(initial.positions, rows)
    # A lattice that lies on the cells' faces would fall either side by its own displacement.
    offset = np.angle(np.exp(2j * np.pi * positions[:4096] / box.spacing).mean(axis=0)) / (2 * np.pi) - 0.5
    cell = cell_index((positions - offset * box.spacing) % box.size, box.size, cells)
    counts = np.maximum(np.bincount(cell, minlength=cells**3), 1)

    def cell_mean(values: np.ndarray) -> np.ndarray:
        return (np.bincount(cell, values, cells**3) / counts).reshape((cells,) * 3)

    flow = [cell_mean(velocity) for velocity in velocities.T]
    found = outcome(rows, cell_mean)
    if found is None:
        return Pairing.ONE_SIDED
    if sum(component.var() for component in flow) <= 0.5 * velocities.var(axis=0).sum():
        return Pairing.NO_FLOW
    outflow = np.sum([np.roll(part, -1, axis) - np.roll(part, 1, axis) for axis, part in enumerate(flow)], axis=0)
    # Whitened, so that the few largest modes do not drown the many small ones.
    cross = scipy.fft.rfftn(outflow) * np.conj(scipy.fft.rfftn(found))
    by_shift = scipy.fft.irfftn(cross / np.maximum(abs(cross), 1e-30), outflow.shape)
    # A coarse simulation's halos follow only the large scales, so those get a say of their own.
    smooth = [gaussian_filter(field, 1, mode="wrap").ravel() for field in (outflow, found)]
    is_significant = by_shift[0, 0, 0] > MIN_SIGNIFICANCE * by_shift.ravel()[1:].std()
    # An outcome that is the same everywhere has no correlation, and is not what the velocities foretell.
    is_correlated = smooth[1].std() > 0 and np.corrcoef(smooth)[0, 1] >= MIN_CORRELATION
    return Pairing.RELATED if is_significant or is_correlated else Pairing.UNRELATED
