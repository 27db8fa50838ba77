"""Fourier-space operations on periodic cubic grids."""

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


def displacement(density: np.ndarray, size: float) -> np.ndarray:
    """The curl-free Ψ, (3, n, n, n), with ∇·Ψ = −δ for a density contrast (n, n, n): Ψ_k = i k δ_k / k²."""
    potential = 1j * scipy.fft.rfftn(density) * inverse_k_squared(len(density), size)
    return np.stack([scipy.fft.irfftn(k * potential, density.shape) for k in wavevectors(len(density), size)])
