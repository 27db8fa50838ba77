"""The fields that a network sees: from particles, a chunk at a time, to a periodic grid of voxels.

A channel is `channel(particles, grid)`, and gives (components, voxels³). One with three components is a vector,
and turns with the image.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import scipy.fft

from ...store.snapshot import Chunk, Particles
from ..numerics.background import velocity_per_displacement
from ..numerics.threads import parallel_map
from .fields.passes import ahead, batches
from .fields.spreading import FineGrid, SortedParticles
from .fourier import cell_index, displacement, top_hat
from .recipe import resolve

# Below this 1 + δ, ringing of the sharp cut dominates and momentum / density is noise.
MIN_DENSITY = 0.25
# Adding particles may sweep the whole fine grid through the cache, so a large one takes several chunks at once.
MODES_PER_BATCHED_PARTICLE = 4
NO_PARTICLES = Chunk(np.empty(0, np.int64), np.empty((0, 3), np.float32), np.empty((0, 3), np.float32))

# Of wavenumbers in radians a voxel. The last three each have a voxel's volume.
WINDOWS: dict[str, Callable[..., np.ndarray | float]] = {
    "sharp_k": lambda kx, ky, kz: 1.0,
    "cube": lambda kx, ky, kz: np.sinc(kx / (2 * np.pi)) * np.sinc(ky / (2 * np.pi)) * np.sinc(kz / (2 * np.pi)),
    "top_hat": lambda kx, ky, kz: top_hat(np.sqrt(kx**2 + ky**2 + kz**2) * np.cbrt(3 / (4 * np.pi))),
    "gaussian": lambda kx, ky, kz: np.exp(-(kx**2 + ky**2 + kz**2) / (4 * np.pi)),
}


@dataclass(frozen=True)
class Grid:
    voxels: int  # a side
    window: str = "sharp_k"


class SharingDensity:
    """Particles that keep their density on one grid, for the channels that start from it."""

    def __init__(self, particles: Particles, grid: Grid, density: np.ndarray | None = None) -> None:
        self.box = particles.box
        self.grid = grid
        self.density = density
        self._particles = particles

    @classmethod
    def of(cls, particles: Particles, grid: Grid) -> "SharingDensity":
        """The same particles, if they keep it on this grid already."""
        return particles if isinstance(particles, cls) and particles.grid == grid else cls(particles, grid)

    def chunks(self) -> Iterator[Chunk]:
        return self._particles.chunks()


def channel_fields(functions: Sequence[str], particles: Particles, grid: Grid) -> list[np.ndarray]:
    """The velocity comes first, since it leaves the density behind."""
    sharing = SharingDensity(particles, grid)
    in_turn = sorted(functions, key=lambda function: resolve(function) is not velocity)
    fields = {function: channel_field(function, sharing, grid) for function in in_turn}
    return [fields[function] for function in functions]


def channel_field(function: str, particles: Particles, grid: Grid) -> np.ndarray:
    field = np.asarray(resolve(function)(particles, grid), np.float32)
    if field.shape not in [(components, *(grid.voxels,) * 3) for components in (1, 3)] or not np.isfinite(field).all():
        raise ValueError(f"{function} must give finite numbers in the shape (1 or 3, n, n, n), with n = {grid.voxels}")
    return field


def mass(chunk: Chunk) -> list[np.ndarray]:
    return [np.ones(len(chunk.ids), np.float32)]


def momentum(chunk: Chunk) -> list[np.ndarray]:
    return list(chunk.velocities.T)


def mass_and_momentum(chunk: Chunk) -> list[np.ndarray]:
    return [*mass(chunk), *momentum(chunk)]


def band_limited(particles: Particles, weights: Callable[[Chunk], list[np.ndarray]], grid: Grid) -> np.ndarray:
    """Σ w δ_D(x − x_p) over the mean number density, at the voxel centres, for each w of `weights`: (w, voxels³).

    It keeps the modes below the Nyquist frequency of both the voxels and the particles. Counting particles
    in voxels instead would show only a moiré pattern of the initial lattice.
    """
    box = particles.box
    voxels = grid.voxels
    highest = (min(voxels, round(box.size / box.spacing)) - 1) // 2
    kept = np.arange(-highest, highest + 1)
    fine = FineGrid(box.size, highest, len(weights(NO_PARTICLES)))

    def sort(chunk: Chunk) -> SortedParticles:
        return fine.sort(chunk.positions, weights(chunk))

    fine.add_all(ahead(map(sort, batches(particles, len(kept) ** 3 // MODES_PER_BATCHED_PARTICLE))))
    modes = fine.modes(origin=0.5 / voxels)
    k = kept * (2 * np.pi / voxels)
    window = WINDOWS[grid.window](*np.ix_(k, k, k[highest:])) / box.n_particles

    def field(of_weight: np.ndarray) -> np.ndarray:
        spectrum = np.zeros((voxels, voxels, voxels // 2 + 1), np.complex64)
        spectrum[np.ix_(kept, kept, kept[highest:])] = of_weight * window
        return scipy.fft.irfftn(spectrum, (voxels,) * 3, norm="forward", overwrite_x=True)

    return np.array(parallel_map(field, modes))


def binned(particles: Particles, weights: Callable[[Chunk], list[np.ndarray]], voxels: int) -> np.ndarray:
    """Σ w over the particles in each voxel, for each w of `weights`: (w, voxels³)."""
    sums = np.zeros((len(weights(NO_PARTICLES)), voxels**3))
    for chunk in particles.chunks():
        voxel_of = cell_index(chunk.positions, particles.box.size, voxels)
        for total, weight in zip(sums, weights(chunk), strict=True):
            np.add.at(total, voxel_of, weight.astype(float))
    return sums.astype(np.float32).reshape(-1, voxels, voxels, voxels)


def density(particles: Particles, grid: Grid) -> np.ndarray:
    """The density contrast δ = ρ / ρ̄ − 1, (1, n, n, n)."""
    sharing = SharingDensity.of(particles, grid)
    if sharing.density is None:
        sharing.density = band_limited(particles, mass, grid) - 1
    return sharing.density.copy()


def log_density(particles: Particles, grid: Grid) -> np.ndarray:
    """ln(1 + δ), which tames the peaks of a late snapshot."""
    return np.log(np.maximum(1 + density(particles, grid), MIN_DENSITY))


def velocity(particles: Particles, grid: Grid) -> np.ndarray:
    """The mass-weighted peculiar velocity Σ m v / Σ m, (3, n, n, n) in km/s."""
    sharing = SharingDensity.of(particles, grid)
    if sharing.density is None:
        fields = band_limited(particles, mass_and_momentum, grid)
        sharing.density = fields[:1] - 1
        momenta = fields[1:]
    else:
        momenta = band_limited(particles, momentum, grid)
    return momenta / np.maximum(1 + sharing.density, MIN_DENSITY)


def poisson_velocity(particles: Particles, grid: Grid) -> np.ndarray:
    """The velocity in km/s that linear theory gives the density: ∇·v = −a H f δ.

    It holds nothing that the whole box's density does not, but it brings the density beyond an image into it.
    """
    box = particles.box
    shift = displacement(density(particles, grid)[0], box.size)
    return shift * velocity_per_displacement(1 / (1 + box.redshift), box.omega_m)


def image_poisson_velocity(particles: Particles, grid: Grid) -> np.ndarray:
    """Only the density, from which the network's first step solves each image's own velocity."""
    return density(particles, grid)


def voxel_counts(particles: Particles, grid: Grid) -> np.ndarray:
    """δ as arXiv:2112.14743 measures it: from the number of particles in each voxel."""
    counts = binned(particles, mass, grid.voxels)
    return counts / counts.mean() - 1


def voxel_velocity(particles: Particles, grid: Grid) -> np.ndarray:
    """The paper's velocity in km/s: the mean of each voxel's particles, or 0 where it has none."""
    sums = binned(particles, mass_and_momentum, grid.voxels)
    return sums[1:] / np.maximum(sums[0], 1)


def shuffled_density(particles: Particles, grid: Grid) -> np.ndarray:
    """The density with its voxels in a fixed random order: a control that holds no information."""
    field = density(particles, grid)
    return np.random.default_rng(0).permutation(field.ravel()).reshape(field.shape)
