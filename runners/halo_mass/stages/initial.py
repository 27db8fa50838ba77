from pathlib import Path

import numpy as np

from ....store.box import Box
from ...pipeline.context import Context, Inputs, Params
from ..simulation.initial_conditions import lagrangian, linear_field


def run(params: Params, inputs: Inputs, out: Path, context: Context) -> None:
    box = Box(**params["box"])
    k, unit_power = np.load(inputs["power"] / "power.npy")
    field = linear_field(k, params["A_s"] * unit_power, params["particles"], box.size, params["seed"])
    lagrangian(field, box, params["order"]).save(out)
