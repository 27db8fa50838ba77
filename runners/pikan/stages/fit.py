from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from ...pipeline.context import VALID_RANGE, Context, Inputs, Params
from ..gravity import force_of_density
from ..model import Design, Solution
from ..training import train
from ..universe import Background, State

ONE_HALO_LENGTH = 0.632  # Design.length for the single mode, which the numbers below suit
INTERVALS, MAX_INTERVALS, POINTS_PER_INTERVAL = 104, 200, 3.3


def run(params: Params, inputs: Inputs, out: Path, context: Context) -> None:
    state, background, model = State.load(inputs["state"]), Background(**params["background"]), params["model"]
    odd, edges = state.is_odd(), params["edges"]
    centres = [centre for centre in state.centres() if centre >= 0 or not odd] if edges[0] < edges[-1] else []
    design = Design(model, edges, background, odd, params["constraints"] == "exact", centres)
    # More halos need more resolution, and so does a longer time, in which the sheet winds up more tightly.
    need = max(1, design.length / ONE_HALO_LENGTH) * params["winding"] ** 0.5
    intervals = min(round(INTERVALS * need**0.5), MAX_INTERVALS)
    if model["type"] == "kan":
        intervals = model["grid"]["hidden"] or intervals
        design = replace(design, model=model | {"grid": model["grid"] | {"hidden": intervals}})
    solution = Solution(design, state)
    train(
        solution,
        params["optimiser"],
        params["collocation"]["points"] or round(POINTS_PER_INTERVAL * max(intervals, INTERVALS)),
        params["collocation"]["times"],
        tolerance=params["tolerance"],
        seed=params["seed"],
        acceleration=_given_acceleration(inputs["state"], state, background),
        report=context.report,
        checkpoint=context.checkpoint / "training.safetensors",
    )
    solution.save(out)
    valid = f"τ from {min(edges):g} to {max(edges):g}, and any q, for this spec's initial conditions only."
    (out / VALID_RANGE).write_text(valid, encoding="utf-8")


def _given_acceleration(
    folder: Path, state: State, background: Background
) -> Callable[[np.ndarray], np.ndarray] | None:
    if (folder / "acceleration.npy").exists():
        values = np.load(folder / "acceleration.npy")
    elif (folder / "density.npy").exists():
        force = force_of_density(np.load(folder / "density.npy"), state.q + state.zeta)
        values = background.acceleration(state.tau, state.velocity, force)
    else:
        return None
    return lambda q: np.interp(q, state.q, values, period=1)
