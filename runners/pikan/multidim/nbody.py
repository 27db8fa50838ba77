"""The reference: an N-body run of particles on a mesh. It shares no time stepping with the network."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from ...numerics.kernels import kernel
from ..universe import Background
from .mesh import Mesh
from .splines import lattice, positions
from .waves import Waves

EARLY_WEIGHT = 0.04  # of ln τ in the clock, so that no step is long beside τ


def evolve(
    waves: Waves,
    background: Background,
    times: Sequence[float],
    particles: Sequence[int],
    steps: int,
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """ζ and ζ′, each (axis, …), at each of `times` from the first. They are overwritten as the run goes on.

    It drifts, kicks and drifts in the growth factor D, with kicks that keep a single wave exact (FastPM's).
    There are about `steps`, and each has a mesh in a new place, so that its cells leave no pattern.
    """
    rng = np.random.default_rng(0)
    mesh = Mesh(particles)
    grid = lattice(particles)
    zeta, velocity = waves.state(particles, background, times[0])
    yield zeta, velocity
    for early, late in pairwise(times):
        velocity /= background.growing_mode(early)[1]  # now dζ/dD
        for before, after in pairwise(_steps_between(early, late, times, steps)):
            (growth, rate), (next_growth, next_rate) = background.growing_mode(before), background.growing_mode(after)
            kept = float(rate * background.inertia(before) / (next_rate * background.inertia(after)))
            half_step = float(next_growth - growth) / 2
            _blend(zeta.ravel(), 1.0, velocity.ravel(), half_step)
            force = mesh.force(positions(grid, zeta), rng.uniform(size=len(particles)))
            _blend(velocity.ravel(), kept, force.ravel(), (1 - kept) / (growth + half_step))
            del force
            _blend(zeta.ravel(), 1.0, velocity.ravel(), half_step)
        velocity *= background.growing_mode(late)[1]
        yield zeta, velocity


def _steps_between(early: float, late: float, times: Sequence[float], steps: int) -> list[float]:
    """They are nearly even in τ², since orbits in a halo need far shorter steps than the first infall."""
    tau = np.geomspace(times[0], times[-1], 4096)
    clock = (tau / tau[-1]) ** 2 + EARLY_WEIGHT * np.log(tau)
    first, last = np.interp([early, late], tau, clock)
    count = max(1, round(steps * (last - first) / np.ptp(clock)))
    return [early, *np.interp(np.linspace(first, last, count + 1)[1:-1], clock, tau).tolist(), late]


@kernel
def _blend(values: np.ndarray, kept: float, others: np.ndarray, share: float) -> None:
    """In place, with no copy of a large array."""
    for index in range(len(values)):
        values[index] = kept * values[index] + share * others[index]
