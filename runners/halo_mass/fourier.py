"""Operations on periodic cubic grids."""

import numpy as np
import scipy.fft


def wavevectors(cells: int, size: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """kx, ky and kz of a real FFT, in radians for each unit of `size`, shaped to broadcast together."""
    full = (2 * np.pi * scipy.fft.fftfreq(cells, size / cells)).astype(np.float32)
    half = (2 * np.pi * scipy.fft.rfftfreq(cells, size / cells)).astype(np.float32)
    return full[:, None, None], full[None, :, None], half[None, None, :]


def inverse_k_squared(cells: int, size: float) -> np.ndarray:
    """1 / k² on the grid of a real FFT, and 0 for the mean."""
    kx, ky, kz = wavevectors(cells, size)
    k_squared = kx**2 + ky**2 + kz**2
    k_squared[0, 0, 0] = np.inf
    return 1 / k_squared


def mesh_green(cells: int, n_particles: int) -> np.ndarray:
    """Turns the transform of particle counts into that of ∇⁻²δ, with lengths in cells.

    The cloud-in-cell window is not divided out: that makes a lattice's small modes grow too fast.
    """
    return -inverse_k_squared(cells, cells) * np.float32(cells**3 / n_particles)


def displacement(density: np.ndarray, size: float) -> np.ndarray:
    """The curl-free Ψ, (3, n, n, n), with ∇·Ψ = −δ for a density contrast (n, n, n): Ψ_k = i k δ_k / k²."""
    potential = 1j * scipy.fft.rfftn(density) * inverse_k_squared(len(density), size)
    return np.stack([scipy.fft.irfftn(k * potential, density.shape) for k in wavevectors(len(density), size)])


def top_hat(x: np.ndarray) -> np.ndarray:
    """The transform of a sphere of unit mass, at x = k R."""
    safe = np.maximum(x, 1e-2, dtype=float)
    return np.where(x < 1e-2, 1, 3 * (np.sin(safe) - safe * np.cos(safe)) / safe**3)


def cell_index(positions: np.ndarray, size: float, cells: int) -> np.ndarray:
    """The flat index (N,) of the cell of a cubic grid that holds each position (N, 3) in [0, size]."""
    x, y, z = np.minimum((positions * (cells / size)).astype(np.int32), cells - 1).T
    return (x * cells + y) * cells + z
