"""The reference: an N-body run of equal, thin sheets. It shares no force or time stepping with the network."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from ..universe import Background, State, midpoints


def sheet_force(x: np.ndarray) -> np.ndarray:
    """x − M(x) on each sheet in a periodic unit box. It is exact, because M is the sheet's rank."""
    wrapped = x - np.floor(x)
    force = np.empty_like(x)
    force[np.argsort(wrapped)] = -midpoints(len(x))
    force += wrapped
    return force - force.mean()


def evolve(initial: State, background: Background, times: Sequence[float], sheets: int, step: float) -> Iterator[State]:
    """The state at each of `times` in turn, forward or backward, by leapfrog steps of at most `step` in ln τ.

    The momentum is p = τ³ E ζ′, with E² = 1 / (τ³ Ω_m(τ)), so that dp/dτ = (3/2) F / (τ² E).
    """

    def hubble(tau: float) -> float:
        return (tau**3 * background.matter_fraction(tau)) ** -0.5

    def kick(tau: float) -> float:
        return 1.5 / (tau * hubble(tau))

    q = midpoints(sheets)
    now = initial.tau
    zeta, velocity = initial.at(q)
    x = q + zeta
    momentum = now**3 * hubble(now) * velocity
    force = sheet_force(x)
    for target in times:
        steps = math.ceil(abs(math.log(target / now)) / step)
        for before, after in pairwise(np.geomspace(now, target, steps + 1)):
            span = math.log(after / before)
            middle = math.sqrt(before * after)
            momentum += span / 2 * kick(before) * force
            x += span / (middle**2 * hubble(middle)) * momentum
            force = sheet_force(x)
            momentum += span / 2 * kick(after) * force
        now = target
        yield State(now, q, x - q, momentum / (now**3 * hubble(now)))
