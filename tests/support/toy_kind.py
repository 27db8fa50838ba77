"""A whole kind of experiment: the slope of y = 2x + noise."""

import os
import time
from typing import ClassVar

import numpy as np
import pandas as pd

from dmreg.runners.pipeline.evaluation import Evaluation, Example
from dmreg.runners.pipeline.kind import Kind, Metric, RunStages
from dmreg.runners.pipeline.stage import Cost, Stage
from dmreg.specs import Spec


class ToySpec(Spec):
    implementation: ClassVar[str] = "toy_kind:KIND"
    noise: float = 0.5
    shrink: float = 1.0  # 0 ignores the input, and a negative value fails


def data(params, inputs, out, context):
    x, scatter = np.random.default_rng(params["seed"]).normal(size=(2, 300))
    np.save(out / "xy.npy", [x, 2 * x + params["noise"] * scatter])


def fit(params, inputs, out, context):
    x, y = np.random.default_rng(params["seed"]).choice(np.load(inputs["data"] / "xy.npy"), 200, axis=1)
    for step in range(1, 4):
        context.report(step, {"loss": (1 + abs(params["shrink"] - 1)) / step})
        time.sleep(60 if step == 2 and "TOY_STALL" in os.environ else 0)  # lets a test catch it mid-fit
    np.save(out / "slope.npy", (params["shrink"] if params["shrink"] >= 0 else 1 / 0) * (x @ y) / (x @ x))


def evaluate(params, inputs, out, context):
    x, y = np.load(inputs["data"] / "xy.npy")
    fitted = load(inputs["fit"])(pd.DataFrame({"x": x}), {})["line"]
    rows, baseline = ({"unit": np.arange(300) // 10, "error": y - guess} for guess in (fitted["y"].to_numpy(), 0))
    Evaluation(rows, baseline, {"line": fitted.assign(tiny=1.358e-12)}, {"terms": 1}).save(out)
    Example(fitted[["x"]], {}, fitted).save(out)


def score(rows):
    return {"mse": np.mean(rows["error"] ** 2)}


def load(folder):
    return lambda table, params: {"line": table.assign(y=np.load(folder / "slope.npy") * table["x"])}


def plan(spec, seed):
    train, *held_out = (Stage(f"data {n}", "toy_kind:data", {"seed": n, "noise": spec.noise}) for n in range(3))
    fitted = Stage("fit", "toy_kind:fit", {"seed": seed, "shrink": spec.shrink}, {"data": train}, Cost(steps=3))
    scored = (Stage("evaluate", "toy_kind:evaluate", {}, {"fit": fitted, "data": part}) for part in held_out)
    return RunStages(fitted, *scored, held_out[1], validation_data=held_out[0])


KIND = Kind(plan, {"mse": Metric("minimize", 0.05)}, "toy_kind:score", "toy_kind:load", counts=("terms",), curve="loss")
