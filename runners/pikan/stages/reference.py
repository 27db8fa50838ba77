from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ...pipeline.context import Context
from ..onedim.crossings import CORE
from ..onedim.gravity import density_contrast
from ..onedim.sheets import evolve, sheet_force
from ..universe import Background, State, midpoints

if TYPE_CHECKING:
    from ..arguments import RunReference, TakeLateState

KEPT_TIMES = 33  # at which all sheets are kept, beside the times of the tables
CORE_TIMES = 1025  # at which the halos' cores are kept
SHEETS_PER_CELL = 2  # of the density that a backward run is given


@dataclass(frozen=True)
class Reference:
    times: np.ndarray  # increasing
    states: np.ndarray  # (time, ζ or ζ′, sheet)
    centres: np.ndarray
    core_times: np.ndarray
    cores: np.ndarray  # ζ round each centre, (core time, centre, len(CORE))

    @classmethod
    def load(cls, folder: Path) -> "Reference":
        return cls(*(np.load(folder / f"{name}.npy") for name in cls.__annotations__))

    def state(self, tau: float) -> State:
        zeta, velocity = self.states[self.times.tolist().index(tau)]
        return State(tau, midpoints(len(zeta)), zeta, velocity)

    def acceleration(self, tau: float, background: Background) -> np.ndarray:
        state = self.state(tau)
        return background.acceleration(tau, state.velocity, sheet_force(state.q + state.zeta))


def run(arguments: "RunReference[Path]", out: Path, context: Context) -> None:
    initial = State.load(arguments.initial)
    even = np.geomspace(arguments.early, arguments.late, CORE_TIMES)
    kept = np.union1d(even[:: CORE_TIMES // (KEPT_TIMES - 1)], arguments.times)
    core_times = np.union1d(even, kept)
    centres = [centre for centre in initial.centres() if centre < 0.5]
    direction = 1 if initial.tau == arguments.early else -1
    states, cores = [], []
    background = Background.of(arguments.background)
    for state in evolve(initial, background, core_times[::direction].tolist(), arguments.sheets, arguments.step):
        cores.append(np.interp(np.add.outer(centres, CORE), state.q, state.zeta, period=1))
        if state.tau in kept:
            states.append([state.zeta, state.velocity])
    arrays = Reference(kept, np.array(states[::direction]), np.array(centres), core_times, np.array(cores[::direction]))
    for name, values in vars(arrays).items():
        np.save(out / f"{name}.npy", values)


def late_state(arguments: "TakeLateState[Path]", out: Path, context: Context) -> None:
    """All that a backward run may know: ζ and ζ′, and either ζ″ or δ(x)."""
    reference = Reference.load(arguments.reference)
    state = reference.state(arguments.tau)
    state.save(out)
    if arguments.given == "acceleration":
        np.save(out / "acceleration.npy", reference.acceleration(state.tau, Background.of(arguments.background)))
    else:
        np.save(out / "density.npy", density_contrast(state.q + state.zeta, len(state.q) // SHEETS_PER_CELL))
