from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ...numerics.background import growth_factor
from ...pipeline.context import Context
from ...pipeline.tables import save_tables
from ..simulation.theory import halo_densities, sigma, variance_table

if TYPE_CHECKING:
    from ..arguments import Theory


def run(arguments: "Theory[Path]", out: Path, context: Context) -> None:
    k, unit_power = np.load(arguments.power / "power.npy")
    omega_m = arguments.omega_m
    redshift = arguments.redshift
    amplitude = arguments.A_s
    if amplitude is None:
        amplitude = (arguments.sigma_8 / sigma(k, unit_power, np.array([8.0]))[0]) ** 2
    power = amplitude * unit_power * growth_factor(1 / (1 + redshift), omega_m) ** 2
    edges = np.array(arguments.edges)
    densities = halo_densities(k, power, omega_m, redshift, edges, arguments.mass_definition or "fof")
    if arguments.mass_definition is None:
        densities = densities.assign(theory=np.nan, extrapolated=False)
    save_tables(out, {"densities": densities, "variance": variance_table(k, power, omega_m)})
