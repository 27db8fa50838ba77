from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...pipeline.context import Context, Inputs, Params
from ..crossings import CORE
from ..gravity import density_contrast
from ..sheets import evolve, sheet_force
from ..universe import Background, State, midpoints

KEPT_TIMES, CORE_TIMES = 33, 1025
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


def run(params: Params, inputs: Inputs, out: Path, context: Context) -> None:
    initial, (early, late) = State.load(inputs["initial"]), params["span"]
    even = np.geomspace(early, late, CORE_TIMES)
    kept = np.union1d(even[:: CORE_TIMES // (KEPT_TIMES - 1)], params["times"])
    core_times, centres = np.union1d(even, kept), [centre for centre in initial.centres() if centre < 0.5]
    direction = 1 if initial.tau == early else -1
    states, cores = [], []
    background = Background(**params["background"])
    for state in evolve(initial, background, core_times[::direction].tolist(), params["sheets"], params["step"]):
        cores.append(np.interp(np.add.outer(centres, CORE), state.q, state.zeta, period=1))
        if state.tau in kept:
            states.append([state.zeta, state.velocity])
    arrays = Reference(kept, np.array(states[::direction]), np.array(centres), core_times, np.array(cores[::direction]))
    for name, values in vars(arrays).items():
        np.save(out / f"{name}.npy", values)


def late_state(params: Params, inputs: Inputs, out: Path, context: Context) -> None:
    """All that a backward run may know: ζ and ζ′, and either ζ″ or δ(x)."""
    reference = Reference.load(inputs["reference"])
    state = reference.state(params["tau"])
    state.save(out)
    if params["given"] == "acceleration":
        np.save(out / "acceleration.npy", reference.acceleration(state.tau, Background(**params["background"])))
    else:
        np.save(out / "density.npy", density_contrast(state.q + state.zeta, len(state.q) // SHEETS_PER_CELL))
