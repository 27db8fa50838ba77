from pathlib import Path

import numpy as np

from ...background import growth_factor
from ...pipeline.context import Context, Inputs, Params
from ..theory import watson_density


def run(params: Params, inputs: Inputs, out: Path, context: Context) -> None:
    k, unit_power = np.load(inputs["power"] / "power.npy")
    power = params["A_s"] * unit_power * growth_factor(1 / (1 + params["redshift"]), params["omega_m"]) ** 2
    density, extrapolated = watson_density(k, power, params["omega_m"], np.array(params["edges"]))
    np.save(out / "density.npy", density)
    np.save(out / "extrapolated.npy", extrapolated)
