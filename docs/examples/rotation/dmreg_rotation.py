"""A kind of experiment: which inner slope of a halo fits a noisy rotation curve?"""

from collections.abc import Callable
from pathlib import Path
from typing import ClassVar

import numpy as np
import pandas as pd

from dmreg.runners.pipeline.context import Context, Inputs, Params
from dmreg.runners.pipeline.evaluation import Evaluation, Rows
from dmreg.runners.pipeline.kind import Kind, Metric, RunStages
from dmreg.runners.pipeline.stage import Stage
from dmreg.specs import Spec


class RotationSpec(Spec):
    implementation: ClassVar[str] = "dmreg_rotation:KIND"
    slope: float = 1.0  # the fitted density falls as r^−slope at the centre; the true one is 1


def speed(radius: np.ndarray, slope: float) -> np.ndarray:
    """Of Dehnen's profile, in units of its scale radius and of √(GM / a)."""
    return np.sqrt(radius ** (2 - slope) / (1 + radius) ** (3 - slope))


def observe(params: Params, inputs: Inputs, out: Path, context: Context) -> None:
    rng = np.random.default_rng(params["seed"])
    radius = rng.uniform(0.05, 3, 200)
    np.save(out / "curve.npy", [radius, rng.normal(400 * speed(radius, 1), 8)])


def fit(params: Params, inputs: Inputs, out: Path, context: Context) -> None:
    radius, measured = np.load(inputs["curve"] / "curve.npy")
    shape = speed(radius, params["slope"])
    np.save(out / "model.npy", [shape @ measured / (shape @ shape), params["slope"], measured.mean()])


def load(folder: Path) -> Callable[[pd.DataFrame, Params], dict[str, pd.DataFrame]]:
    scale, slope, _ = np.load(folder / "model.npy")
    return lambda table, params: {"curve": table.assign(speed=scale * speed(table["radius"].to_numpy(), slope))}


def evaluate(params: Params, inputs: Inputs, out: Path, context: Context) -> None:
    radius, measured = np.load(inputs["curve"] / "curve.npy")
    scale, slope, mean = np.load(inputs["fit"] / "model.npy")
    rows, no_skill = ({"unit": np.arange(200), "error": v - measured} for v in (scale * speed(radius, slope), mean))
    Evaluation(rows, no_skill).save(out)


def score(rows: Rows) -> dict[str, float]:
    return {"rms": np.sqrt(np.mean(rows["error"] ** 2))}


def plan(spec: RotationSpec, seed: int) -> RunStages:
    train, *held_out = (Stage(f"observe {n}", "dmreg_rotation:observe", {"seed": n}) for n in range(3))
    fitted = Stage("fit", "dmreg_rotation:fit", {"slope": spec.slope}, {"curve": train})
    validation, test = (Stage("evaluate", "dmreg_rotation:evaluate", {}, {"fit": fitted, "curve": c}) for c in held_out)
    return RunStages(fitted, validation, test, held_out[1], stochastic=False, validation_data=held_out[0])


KIND = Kind(plan, {"rms": Metric("minimize", 0.5, "rms error [km/s]")}, "dmreg_rotation:score", "dmreg_rotation:load")
