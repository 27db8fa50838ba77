from pathlib import Path

import numpy as np

from ...numerics.background import growth_factor
from ...pipeline.context import Context, Inputs, Params
from ...pipeline.tables import save_tables
from ..simulation.theory import halo_densities, sigma, variance_table


def run(params: Params, inputs: Inputs, out: Path, context: Context) -> None:
    k, unit_power = np.load(inputs["power"] / "power.npy")
    omega_m, redshift = params["omega_m"], params["redshift"]
    amplitude = params["A_s"] or (params["sigma_8"] / sigma(k, unit_power, np.array([8.0]))[0]) ** 2
    power = amplitude * unit_power * growth_factor(1 / (1 + redshift), omega_m) ** 2
    densities = halo_densities(k, power, omega_m, redshift, np.array(params["edges"]), params["definition"] or "fof")
    if params["definition"] is None:
        densities = densities.assign(theory=np.nan, extrapolated=False)
    save_tables(out, {"densities": densities, "variance": variance_table(k, power, omega_m)})
