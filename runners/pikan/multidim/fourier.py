"""Fourier transforms of real, periodic fields in a unit box, whose axes of space come last."""

from collections.abc import Sequence

import numpy as np
import torch


class Fourier:
    def __init__(self, shape: Sequence[int], dtype: type[np.floating] = np.float64) -> None:
        self.shape = tuple(shape)
        self._axes = tuple(range(-len(shape), 0))
        counts = [*(np.fft.fftfreq(size, 1 / size) for size in shape[:-1]), np.arange(shape[-1] // 2 + 1)]
        # Along each axis, in radians a box, shaped to broadcast.
        self.k = np.meshgrid(*(dtype(2 * np.pi) * count.astype(dtype) for count in counts), indexing="ij", sparse=True)
        # A wave at Nyquist's frequency has no slope on the grid.
        self.slopes = [
            1j * np.where(abs(k) < np.pi * (size - 0.5), k, 0) for k, size in zip(self.k, shape, strict=True)
        ]
        squared = np.asarray(sum(k * k for k in self.k))
        self.inverse_laplacian = np.divide(-1, squared, out=np.zeros_like(squared), where=squared > 0)

    def forward(self, values: np.ndarray) -> np.ndarray:
        """The amplitude of each wave."""
        return torch.fft.rfftn(torch.from_numpy(values), dim=self._axes, norm="forward").numpy()

    def backward(self, modes: np.ndarray) -> np.ndarray:
        return torch.fft.irfftn(torch.from_numpy(modes), self.shape, dim=self._axes, norm="forward").numpy()

    def gradient(self, modes: np.ndarray) -> np.ndarray:
        """The values of ∂f_i/∂q_j, (i, j, …), from the modes of f_i."""
        return self.backward(np.stack([slope * modes for slope in self.slopes], axis=1))

    def flow(self, divergence: np.ndarray) -> np.ndarray:
        """The modes (axis, …) of the field with no curl and no mean, from those of its divergence."""
        potential = self.inverse_laplacian * divergence
        return np.stack([slope * potential for slope in self.slopes])
