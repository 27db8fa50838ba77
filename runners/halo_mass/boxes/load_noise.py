"""The noise that a particle load, such as a glass, adds to the density but not to the velocity.

At early times δ = −∇·v / (a H f). So moving each particle back by v / (a H f) undoes all the density that the
velocities account for, and what is left is the disagreement of the two: nothing on a lattice, and the glass on a glass.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np
import scipy.fft

from ....store.box import Box
from ....store.snapshot import Chunk, Particles, Snapshot, wrap
from ...numerics.background import velocity_per_displacement
from ..channels import Grid, band_limited, mass
from ..fields.passes import joined
from ..fourier import cell_index

# A load is alike everywhere, so a cube of this many particle spacings stands for a larger box.
REGION_SPACINGS = 64
MIN_SPACINGS = 8
# A taper blurs each mode over its neighbours, so a band of fewer shells than this cannot be told from a wider one.
MIN_TAPERED_SHELLS = 3
# Of the rms δ that has grown at the particle spacing. Past it, gravity itself parts δ from ∇·v by nearly a tenth.
MAX_LINEAR_CONTRAST = 0.35
# A factor. A tiled glass puts its noise in a few strong modes, which a free ratio of δ to ∇·v would fit as signal.
MAX_RATIO_SPREAD = 2
# How far from its sites a lattice may lie once it is moved back: in rms displacements, and in spacings.
MAX_UNEXPLAINED_OFFSET = 0.25
MAX_LATTICE_OFFSET = 0.2
# Between the velocities and those that the density calls for. Only a wrong unit, such as a stray √a, gives more.
MAX_SPEED_FACTOR = 2
MIN_FLOW_CORRELATION = 0.7  # of δ with the inflow; below it, their ratio means little
PROBE_SPACINGS = 0.01  # an rms shift so small that δ responds to it linearly


class Unmeasured(StrEnum):
    TOO_SMALL = "the box has too few particles"
    NO_FLOW = "the initial velocities are no coherent flow"
    TOO_LATE = "`initial` is so late that gravity itself sets the density apart from the velocities"


@dataclass(frozen=True)
class WrongSpeed:
    """The velocities follow the density, but are too fast or too slow for it."""

    factor: float  # the velocities over those of linear theory


@dataclass(frozen=True)
class LoadNoise:
    """Variances of δ in each cubic shell of modes, max |k_i| = 2π n / region, from n = 1."""

    box_size: float  # Mpc/h
    region: float  # the side of the cube that was measured, in Mpc/h
    is_lattice: bool
    signal: list[float]
    noise: list[float]

    def share(self, resolution: float) -> float:
        """The rms noise over the rms signal, in the modes that voxels of this side in Mpc/h keep."""
        highest = max((round(self.box_size / resolution) - 1) // 2, 1)
        if self.region < self.box_size:
            highest = max(round(highest * self.region / self.box_size), MIN_TAPERED_SHELLS)
        noise = sum(self.noise[:highest])
        signal = sum(self.signal[:highest])
        if signal <= 0:
            return float("inf")
        return (noise / signal) ** 0.5


def measure_load_noise(particles: Particles, spacings: int = REGION_SPACINGS) -> LoadNoise | WrongSpeed | Unmeasured:
    """One pass over the particles, in memory that does not grow with the box. It measures a cube `spacings` wide."""
    box = particles.box
    if round(box.size / box.spacing) < MIN_SPACINGS:
        return Unmeasured.TOO_SMALL
    region = _region(particles, spacings)
    if not _is_coherent(region):
        return Unmeasured.NO_FLOW
    is_tapered = region.box.size < box.size
    density = _density_modes(region, is_tapered)
    shift = _displacement(region)
    factor = _speed_factor(region, density, shift, is_tapered)
    if factor is not None and not 1 / MAX_SPEED_FACTOR < factor < MAX_SPEED_FACTOR:
        return WrongSpeed(factor)
    load = _moved_back(region, shift)
    is_lattice = _is_lattice(load, shift)
    if factor is not None and not is_lattice:
        # Velocities that are a little off make a lattice miss its sites too.
        is_lattice = _is_lattice(_moved_back(region, shift / factor), shift / factor)
    left = _density_modes(load, is_tapered)
    if np.sum(abs(density) ** 2 - abs(left) ** 2) > MAX_LINEAR_CONTRAST**2:
        return Unmeasured.TOO_LATE
    signal, noise = _split(density, density - left)
    return LoadNoise(box.size, region.box.size, is_lattice, signal.tolist(), noise.tolist())


class Corner:
    """Collects, from a box's chunks, the particles that `measure_load_noise` looks at. It then stands for the box."""

    def __init__(self, box: Box, spacings: int = REGION_SPACINGS) -> None:
        self.box = box
        self.size = spacings * box.spacing if _spacings(box) > spacings else box.size
        self._inside: list[Chunk] = []

    def add(self, chunk: Chunk) -> None:
        rows = np.flatnonzero(chunk.positions[:, 0] <= self.size)
        for axis in (1, 2):
            rows = rows[chunk.positions[rows, axis] <= self.size]
        self._inside.append(Chunk(*(array[rows] for array in chunk)))

    def chunks(self) -> Iterator[Chunk]:
        return iter(self._inside)


def _region(particles: Particles, spacings: int) -> Snapshot:
    """The whole of a small box, or a corner of a large one."""
    box = particles.box
    corner = Corner(box, spacings)
    for chunk in particles.chunks():
        corner.add(chunk)
    # Its count is the mean one, so that its spacing and mean density stay the box's.
    region = replace(box, size=corner.size, n_particles=round((corner.size / box.spacing) ** 3))
    return Snapshot(region, *joined(list(corner.chunks())))


def _is_coherent(region: Snapshot) -> bool:
    """Whether most of the velocities' variance is shared by particles within two spacings of each other."""
    if not len(region.ids):
        return False
    cell = cell_index(region.positions, region.box.size, _spacings(region.box) // 2)
    counts = np.maximum(np.bincount(cell), 1)
    relative = region.velocities - region.velocities.mean(axis=0, dtype=float)
    shared = sum(np.sum(np.bincount(cell, component) ** 2 / counts) for component in relative.T)
    return bool(shared > 0.5 * np.sum(relative**2))


def _displacement(region: Snapshot) -> np.ndarray:
    """Ψ = v / (a H f), (N, 3) in Mpc/h, less the bulk flow."""
    box = region.box
    relative = region.velocities - region.velocities.mean(axis=0, dtype=float)
    return relative / velocity_per_displacement(1 / (1 + box.redshift), box.omega_m)


def _moved_back(region: Snapshot, shift: np.ndarray) -> Snapshot:
    return replace(region, positions=wrap(region.positions - shift, region.box.size))


def _speed_factor(region: Snapshot, density: np.ndarray, shift: np.ndarray, is_tapered: bool) -> float | None:
    """The c in −∇·Ψ = c δ, which linear theory makes 1, from the modes (n, n, n) of δ and the shifts Ψ (N, 3).

    It is fitted below half the Nyquist frequency, where a glass is quiet.
    It is None where δ is not linear, or does not follow the flow.
    """
    share = PROBE_SPACINGS * region.box.spacing / shift.std()
    inflow = (density - _density_modes(_moved_back(region, share * shift), is_tapered)) / share
    side = len(density)
    is_low = abs(scipy.fft.fftfreq(side)) <= 0.25
    low_density = density[np.ix_(is_low, is_low, is_low)]
    low_inflow = inflow[np.ix_(is_low, is_low, is_low)]
    cross = np.vdot(low_density, low_inflow).real
    if abs(cross) <= MIN_FLOW_CORRELATION * np.linalg.norm(low_density) * np.linalg.norm(low_inflow):
        return None
    factor = float(np.linalg.norm(low_inflow) ** 2 / cross)
    grown_contrast = abs(np.vdot(density, inflow).real) / np.linalg.norm(inflow)
    return factor if grown_contrast < MAX_LINEAR_CONTRAST else None


def _is_lattice(load: Snapshot, shift: np.ndarray) -> bool:
    """Whether `shift` accounts for nearly all of the particles' offsets from a cubic lattice.

    Offsets of rms σ lower a lattice's first Bragg peak from 1 to exp(−2π² σ² / spacing²). A glass has no such peak.
    """
    phases = load.positions.astype(float) * (2 * np.pi / load.box.spacing)
    peak = abs(np.exp(1j * phases).mean(axis=0)).min()
    allowed = min(MAX_UNEXPLAINED_OFFSET * shift.std() / load.box.spacing, MAX_LATTICE_OFFSET)
    return bool(peak > np.exp(-2 * (np.pi * allowed) ** 2))


def _density_modes(region: Snapshot, is_tapered: bool) -> np.ndarray:
    """The modes (n, n, n) of δ, up to the particles' Nyquist frequency. A corner is not periodic, so it is tapered."""
    size = region.box.size
    side = _spacings(region.box)
    if not is_tapered:
        return scipy.fft.fftn(band_limited(region, mass, Grid(side))[0].astype(float) - 1, norm="forward")

    def weights(chunk: Chunk) -> list[np.ndarray]:
        return [_taper(chunk.positions / size).prod(axis=1)]

    along = _taper((np.arange(side) + 0.5) / side)
    uniform = np.einsum("i,j,k", along, along, along)
    return scipy.fft.fftn(band_limited(region, weights, Grid(side))[0] - uniform, norm="forward")


def _taper(fraction: np.ndarray) -> np.ndarray:
    """Hann's window over [0, 1], with a mean square of 1."""
    return np.sqrt(8 / 3) * np.sin(np.pi * fraction.astype(float)) ** 2


def _split(density: np.ndarray, inflow: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The variance of δ that follows the inflow and the rest, in each cubic shell, from the modes (n, n, n) of both.

    A gauge, radiation, a code's mesh and a lattice's own dynamics all change the ratio of δ to ∇·v, but alike for
    modes that a symmetry of the cube turns into each other. So each such family is fitted with a ratio of its own.
    """
    side = len(density)
    n = abs(np.rint(scipy.fft.fftfreq(side, 1 / side))).astype(int)
    low, middle, high = np.sort(np.meshgrid(n, n, n), axis=0).reshape(3, -1)
    _, member, family, members = np.unique(
        (high * side + middle) * side + low, return_index=True, return_inverse=True, return_counts=True
    )

    def sums(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return np.bincount(family, np.real(first * second.conj()).ravel())

    total = sums(density, density)
    cross = sums(density, inflow)
    flow = np.maximum(sums(inflow, inflow), 1e-100)
    overall = abs(cross.sum() / flow.sum())
    ratio = np.clip(cross / flow, overall / MAX_RATIO_SPREAD, overall * MAX_RATIO_SPREAD)
    residual = total - 2 * ratio * cross + ratio**2 * flow
    # The fit takes up one of a family's degrees of freedom.
    noise = np.maximum(residual, 0) * members / np.maximum(members - 1, 1)
    shell = high[member]
    kept = slice(1, (side + 1) // 2)
    return np.bincount(shell, total - noise)[kept], np.bincount(shell, noise)[kept]


def _spacings(box: Box) -> int:
    return round(box.size / box.spacing)
