"""The fields that a network sees: from particles, a chunk at a time, to a periodic grid of voxels.

A channel is `channel(particles, grid)`, and gives (components, voxels³). One with three components is a vector,
and turns with the image.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import finufft
import numpy as np
import scipy.fft

from ...store.snapshot import Chunk, Particles
from ..numerics.background import velocity_per_displacement
from ..numerics.threads import parallel_map
from .fourier import cell_index, displacement, top_hat
from .recipe import resolve

# Below this 1 + δ, ringing of the sharp cut dominates and momentum / density is noise.
MIN_DENSITY = 0.25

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


def channel_field(function: str, particles: Particles, grid: Grid) -> np.ndarray:
    field = np.asarray(resolve(function)(particles, grid), np.float32)
    if field.shape not in [(components, *(grid.voxels,) * 3) for components in (1, 3)] or not np.isfinite(field).all():
        raise ValueError(f"{function} must give finite numbers in the shape (1 or 3, n, n, n), with n = {grid.voxels}")
    return field


def mass(chunk: Chunk) -> list[np.ndarray]:
    return [np.ones(len(chunk.ids), np.float32)]


def mass_and_momentum(chunk: Chunk) -> list[np.ndarray]:
    return [*mass(chunk), *chunk.velocities.T]


def band_limited(particles: Particles, weights: Callable[[Chunk], list[np.ndarray]], grid: Grid) -> np.ndarray:
    """Σ w δ_D(x − x_p) over the mean number density, at the voxel centres, for each w of `weights`: (w, voxels³).

    It keeps the modes below the Nyquist frequency of both the voxels and the particles. Counting particles
    in voxels instead would show only a moiré pattern of the initial lattice.
    """
    box = particles.box
    voxels = grid.voxels
    highest = (min(voxels, round(box.size / box.spacing)) - 1) // 2
    kept = np.arange(-highest, highest + 1)
    # Early on, δ is tiny beside the lattice's own modes, whose aliases must be tinier still: single precision errs
    # by percents in a large box. finufft's threads add their shares in no fixed order, and its own choice of grid
    # would follow the chunk's size.
    options = {"eps": 1e-6, "nthreads": 1, "upsampfac": 2.0 if len(kept) < 256 else 1.25}

    def transforms(chunk: Chunk) -> np.ndarray:
        x, y, z = (along.astype(float) * (2 * np.pi / box.size) - np.pi / voxels for along in chunk.positions.T)

        def transform(weight: np.ndarray) -> np.ndarray:
            return finufft.nufft3d1(x, y, z, weight.astype(complex), (len(kept),) * 3, isign=-1, **options)[
                ..., highest:
            ]

        return np.array(parallel_map(transform, weights(chunk)))

    modes = np.asarray(sum(map(transforms, _batches(particles, len(kept) ** 3)))) / box.n_particles
    k = kept * (2 * np.pi / voxels)
    spectrum = np.zeros((len(modes), voxels, voxels, voxels // 2 + 1), np.complex64)
    spectrum[:, *np.ix_(kept, kept, kept[highest:])] = modes * WINDOWS[grid.window](*np.ix_(k, k, k[highest:]))
    return scipy.fft.irfftn(spectrum, (voxels,) * 3, norm="forward")


def _batches(particles: Particles, least: int) -> Iterator[Chunk]:
    """Each transform pays for the whole grid, so a fine grid takes several chunks at once."""
    waiting: list[Chunk] = []
    for chunk in particles.chunks():
        waiting.append(chunk)
        if sum(len(one.ids) for one in waiting) >= least:
            yield Chunk(*map(np.concatenate, zip(*waiting, strict=True))) if len(waiting) > 1 else chunk
            waiting = []
    if waiting:
        yield Chunk(*map(np.concatenate, zip(*waiting, strict=True)))


def binned(particles: Particles, weights: Callable[[Chunk], list[np.ndarray]], voxels: int) -> np.ndarray:
    """Σ w over the particles in each voxel, for each w of `weights`: (w, voxels³)."""

    def sums(chunk: Chunk) -> np.ndarray:
        voxel_of = cell_index(chunk.positions, particles.box.size, voxels)
        return np.array([np.bincount(voxel_of, weight, voxels**3) for weight in weights(chunk)])

    return np.asarray(sum(map(sums, particles.chunks())), np.float32).reshape(-1, voxels, voxels, voxels)


def density(particles: Particles, grid: Grid) -> np.ndarray:
    """The density contrast δ = ρ / ρ̄ − 1, (1, n, n, n)."""
    return band_limited(particles, mass, grid) - 1


def log_density(particles: Particles, grid: Grid) -> np.ndarray:
    """ln(1 + δ), which tames the peaks of a late snapshot."""
    return np.log(np.maximum(band_limited(particles, mass, grid), MIN_DENSITY))


def velocity(particles: Particles, grid: Grid) -> np.ndarray:
    """The mass-weighted peculiar velocity Σ m v / Σ m, (3, n, n, n) in km/s."""
    fields = band_limited(particles, mass_and_momentum, grid)
    return fields[1:] / np.maximum(fields[0], MIN_DENSITY)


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
