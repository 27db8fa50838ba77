"""The fields that a network sees: from particles to a periodic grid of voxels."""

from collections.abc import Callable

import finufft
import numpy as np
import scipy.fft

from ...store.snapshot import Snapshot
from ..background import velocity_per_displacement
from ..threads import parallel_map
from .fourier import displacement

# Below this 1 + δ, ringing of the sharp cut dominates and momentum / density is noise.
MIN_DENSITY = 0.25


def band_limited(snapshot: Snapshot, weights: np.ndarray, voxels: int) -> np.ndarray:
    """Σ w δ_D(x − x_p) over the mean number density, at the voxel centres (voxels³).

    It keeps the modes below the Nyquist frequency of both the voxels and the particles. Counting particles
    in voxels instead would show only a moiré pattern of the initial lattice.
    """
    box = snapshot.box
    highest = (min(voxels, round(box.size / box.spacing)) - 1) // 2
    angles = (np.asarray(snapshot.positions).T * (2 * np.pi / box.size) - np.pi / voxels).astype(np.float32)
    # One thread: finufft's threads add their shares in no fixed order.
    x, y, z = np.ascontiguousarray(angles)
    shape = (2 * highest + 1,) * 3
    modes = finufft.nufft3d1(x, y, z, weights.astype(np.complex64), shape, eps=1e-4, isign=-1, nthreads=1)
    spectrum = np.zeros((voxels, voxels, voxels // 2 + 1), np.complex64)
    kept = np.arange(-highest, highest + 1)
    spectrum[np.ix_(kept, kept, kept[highest:])] = modes[:, :, highest:] / box.n_particles
    return scipy.fft.irfftn(spectrum, (voxels,) * 3, norm="forward")


def density(snapshot: Snapshot, voxels: int) -> np.ndarray:
    """The density contrast δ, (1, voxels³)."""
    return band_limited(snapshot, np.ones(snapshot.box.n_particles), voxels)[None] - 1


def velocity(snapshot: Snapshot, voxels: int) -> np.ndarray:
    """Mass-weighted peculiar velocity in km/s, (3, voxels³)."""
    weights = [np.ones(snapshot.box.n_particles), *snapshot.velocities.T]
    mass, *momentum = parallel_map(lambda weight: band_limited(snapshot, weight, voxels), weights)
    return np.stack(momentum) / np.maximum(mass, MIN_DENSITY)


def poisson_velocity(snapshot: Snapshot, voxels: int) -> np.ndarray:
    """The velocity in km/s, (3, voxels³), that linear theory gives the density: ∇·v = −a H f δ.

    It holds nothing that the whole box's density does not, but it brings the density beyond an image into it.
    """
    box = snapshot.box
    shift = displacement(density(snapshot, voxels)[0], box.size)
    return shift * velocity_per_displacement(1 / (1 + box.redshift), box.omega_m)


def shuffled_density(snapshot: Snapshot, voxels: int) -> np.ndarray:
    """The density with its voxels in a fixed random order: a control that holds no information."""
    field = density(snapshot, voxels)
    return np.random.default_rng(0).permutation(field.ravel()).reshape(field.shape)


# A channel with three components is a vector, and turns with the image.
CHANNELS: dict[str, Callable[[Snapshot, int], np.ndarray]] = {
    channel.__name__: channel for channel in (density, velocity, poisson_velocity, shuffled_density)
}
