"""Initial conditions: a sum of plane waves, grown to second order in Lagrangian perturbation theory (2LPT)."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from ....specs import pikan as sections
from ....specs.units import FIELD_CUT
from ..universe import Background
from .fourier import Fourier

SECOND_ORDER = -3 / 7  # D₂ / D². It is exact while matter dominates, as it does at an early start
NOISE_WAVES = 72  # along each half axis. Every field draws them all, so that a seed means the same at any smoothing


@dataclass(frozen=True)
class Waves:
    """The linear density contrast at a growth of 1 is the real part of Σ amplitude exp(2πi k·q)."""

    k: np.ndarray  # (wave, axis), whole numbers
    amplitudes: np.ndarray  # (wave,), complex

    @classmethod
    def of(cls, initial: sections.Initial) -> "Waves":
        if initial.gaussian:
            return gaussian_field(initial.gaussian)
        modes = [mode for mode in initial.modes if mode.amplitude]
        amplitudes = [mode.amplitude * np.exp(1j * mode.phase) for mode in modes]
        return cls(np.array([mode.k for mode in modes]), np.array(amplitudes))

    def state(self, sizes: Sequence[int], background: Background, tau: float) -> np.ndarray:
        """ζ and ζ′, (2, axis, …), in float32, on a lattice from q = −½."""
        fourier = Fourier(sizes, np.float32)
        first = fourier.flow(-self._modes(sizes))

        def strain(i: int, j: int) -> np.ndarray:
            return fourier.backward(fourier.slopes[j] * first[i])

        source = sum(strain(i, i) * strain(j, j) - strain(i, j) ** 2 for i, j in combinations(range(len(sizes)), 2))
        second = SECOND_ORDER * fourier.backward(fourier.flow(fourier.forward(np.asarray(source))))
        linear = fourier.backward(first)
        growth, rate = map(float, background.growing_mode(tau))
        return np.stack([growth * (linear + growth * second), rate * (linear + 2 * growth * second)])

    def _modes(self, sizes: Sequence[int]) -> np.ndarray:
        modes = np.zeros(sizes, np.complex64)
        from_corner = self.amplitudes / 2 * (-1.0) ** self.k.sum(axis=1)
        np.add.at(modes, tuple((self.k % sizes).T), from_corner)
        np.add.at(modes, tuple((-self.k % sizes).T), from_corner.conj())
        return modes[..., : sizes[-1] // 2 + 1]


def gaussian_field(field: sections.GaussianField) -> Waves:
    """Its rms over the box is exactly `field.sigma`."""
    shape = (2 * NOISE_WAVES + 1,) * field.dimensions
    k = np.indices(shape).reshape(field.dimensions, -1).T - NOISE_WAVES
    k = k[: len(k) // 2]  # one of each k and −k, which are the same wave
    noise = np.random.default_rng(field.seed).standard_normal((len(k), 2)) @ [1, 1j]
    reach = 2 * np.pi * np.linalg.norm(k, axis=1) * field.smoothing
    kept = reach < FIELD_CUT
    amplitudes = (noise * reach ** (field.spectral_index / 2) * np.exp(-(reach**2) / 2))[kept]
    return Waves(k[kept], amplitudes * field.sigma / np.sqrt(np.sum(abs(amplitudes) ** 2) / 2))
