"""The expanding background, and the state of the sheet of matter in it.

τ is the scale factor, q in [−½, ½) is periodic, and x = q + ζ. Lengths are in box lengths, and ′ is d/dτ.
With F the force of `gravity`,

    τ² ζ″ + (3 − (3/2) Ω_m) τ ζ′ = (3/2) Ω_m F.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.ndimage import minimum_filter1d

from ...specs import pikan as sections
from ..numerics.background import growth_factor, growth_rate

MAX_CENTRES = 12


@dataclass(frozen=True)
class Background:
    """Flat ΛCDM with `omega_m` at τ = `today`. With omega_m = 1 it is Einstein–de Sitter."""

    omega_m: float = 1.0
    today: float = 1.0

    @classmethod
    def of(cls, section: sections.Background) -> "Background":
        return cls(section.omega_m, section.today)

    def matter_fraction(self, tau: Any) -> Any:
        """Ω_m(τ), for a number or an array."""
        return 1 / (1 + (1 / self.omega_m - 1) * (tau / self.today) ** 3)

    def inertia(self, tau: Any) -> Any:
        """τ³ H, to a constant factor: without a force, ζ′ × inertia is conserved."""
        return (tau**3 / self.matter_fraction(tau)) ** 0.5

    def friction(self, tau: Any) -> Any:
        """The factor of τ ζ′ in the equation of motion."""
        return 3 - 1.5 * self.matter_fraction(tau)

    def acceleration(self, tau: Any, velocity: Any, force: Any) -> Any:
        """ζ″, by the equation of motion."""
        return (1.5 * self.matter_fraction(tau) * force - self.friction(tau) * tau * velocity) / tau**2

    def growing_mode(self, tau: float) -> tuple[float, float]:
        """D and dD/dτ, with D = τ at early times."""
        early = 1e-6
        a = tau / self.today
        growth = self.today * early * growth_factor(a, self.omega_m) / growth_factor(early, self.omega_m)
        return growth, growth_rate(a, self.omega_m) * growth / tau


@dataclass(frozen=True)
class State:
    """ζ and ζ′ at one time, sampled at increasing q within one period."""

    tau: float
    q: np.ndarray
    zeta: np.ndarray
    velocity: np.ndarray

    def at(self, q: np.ndarray) -> np.ndarray:
        """ζ and ζ′, (2, len(q))."""
        return self.spline(q)

    @cached_property
    def spline(self) -> CubicSpline:
        return periodic_spline(self.q, np.stack([self.zeta, self.velocity]))

    def is_odd(self) -> bool:
        """Whether ζ(−q) = −ζ(q), which the motion then keeps, so that half of the box is enough."""
        here, mirrored = self.at(self.q), self.at(-self.q)
        return bool(np.all(abs(here + mirrored).max(axis=1) <= 1e-6 * abs(here).max(axis=1)))

    def centres(self) -> list[float]:
        """The q at which halos will form, where a single stream converges fastest. Folded sheets give none."""
        q = np.arange(4096) / 4096 - 0.5
        stretch, divergence = self.spline(q, 1)
        if stretch.min() < -1:
            return []
        peaks = np.flatnonzero((divergence < 0) & (divergence == minimum_filter1d(divergence, 129, mode="wrap")))
        centres = sorted(q[peaks[np.argsort(divergence[peaks].round(9), kind="stable")[:MAX_CENTRES]]].tolist())
        if -0.5 in centres:
            # A halo on the box's edge lies at both ends.
            centres.append(0.5)
        return centres

    def save(self, folder: Path) -> None:
        np.save(folder / "state.npy", np.stack(np.broadcast_arrays(self.tau, self.q, self.zeta, self.velocity)))

    @classmethod
    def load(cls, folder: Path) -> "State":
        tau, q, zeta, velocity = np.load(folder / "state.npy")
        return cls(float(tau[0]), q, zeta, velocity)


def periodic_spline(q: np.ndarray, values: np.ndarray) -> CubicSpline:
    """Through `values` (…, len(q)), with period 1."""
    closed = np.concatenate([values, values[..., :1]], axis=-1)
    return CubicSpline(np.append(q, q[0] + 1), closed, axis=-1, bc_type="periodic")


def midpoints(count: int) -> np.ndarray:
    return (np.arange(count) + 0.5) / count - 0.5


def zeldovich(modes: Sequence[sections.Mode], background: Background, tau: float, count: int = 8192) -> State:
    """ζ = −D Σ amplitude sin(2πkq + phase) / (2πk), which is exact until shells cross."""
    q = midpoints(count)
    shape = np.zeros(count)
    for mode in modes:
        assert isinstance(mode.k, int)
        wavenumber = 2 * np.pi * mode.k
        shape -= mode.amplitude * np.sin(wavenumber * q + mode.phase) / wavenumber
    growth, rate = background.growing_mode(tau)
    return State(tau, q, growth * shape, rate * shape)
