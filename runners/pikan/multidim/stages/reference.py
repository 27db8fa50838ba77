import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ....pipeline.context import Context
from ...universe import Background
from ..nbody import evolve
from ..splines import through
from ..waves import Waves

if TYPE_CHECKING:
    from .arguments import RunReference

WATCHED_SPANS = 12  # between the times that are kept, beside those of the tables
KEPT_PARTICLES = 2**18


@dataclass(frozen=True)
class Reference:
    times: np.ndarray  # increasing
    states: np.ndarray  # (time, ζ or ζ′, component, …), of the kept particles: a lattice from q = −½
    own_errors: pd.DataFrame  # at each time, how far a run of half the resolution is from it

    @classmethod
    def load(cls, folder: Path) -> "Reference":
        own_errors = pd.read_parquet(folder / "errors.parquet")
        return cls(own_errors.index.to_numpy(), np.load(folder / "states.npy", mmap_mode="r"), own_errors)

    def state(self, tau: float) -> np.ndarray:
        return self.states[self.times.tolist().index(tau)]

    def splines(self, tau: float) -> np.ndarray:
        """Through the kept particles' ζ and ζ′."""
        state = self.state(tau)
        return through(np.array(state), state.shape[1])


def errors_of(found: Sequence[np.ndarray] | np.ndarray, truth: Sequence[np.ndarray] | np.ndarray) -> dict[str, float]:
    """Of ζ and ζ′, as lengths of vectors, over the largest of the truth. One that is no number gets infinity."""
    zeta, velocity = (
        np.linalg.norm(one - true, axis=0) / np.linalg.norm(true, axis=0).max()
        for one, true in zip(found, truth, strict=True)
    )
    errors = {"zeta_error": zeta.max(), "zeta_rms_error": np.sqrt(np.mean(zeta**2)), "velocity_error": velocity.max()}
    return {name: float(value) if np.isfinite(value) else math.inf for name, value in errors.items()}


def run(arguments: "RunReference", out: Path, context: Context) -> None:
    waves = Waves.of(arguments.initial)
    background = Background.of(arguments.background)
    particles = arguments.particles
    times = np.union1d(np.linspace(arguments.start, arguments.end, WATCHED_SPANS + 1), arguments.times).tolist()
    fine = evolve(waves, background, times, particles, arguments.steps)
    coarse = evolve(waves, background, times, [max(1, size // 2) for size in particles], arguments.steps // 2)
    kept = _kept_stride(particles)
    states, errors = [], []
    for state, coarse_state in zip(fine, coarse, strict=True):
        states.append(np.array([_thinned(values, kept) for values in state]))
        errors.append(errors_of(coarse_state, [_thinned(values, 2) for values in state]))
    np.save(out / "states.npy", states)
    pd.DataFrame(errors, index=times).to_parquet(out / "errors.parquet")


def _kept_stride(particles: list[int]) -> int:
    side = max(particles)
    axes = particles.count(side)
    return next(step for step in range(1, side + 1) if side % step == 0 and (side // step) ** axes <= KEPT_PARTICLES)


def _thinned(vectors: np.ndarray, stride: int) -> np.ndarray:
    return vectors[:, *[slice(None, None, stride)] * len(vectors)]
