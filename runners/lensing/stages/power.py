from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ...pipeline.context import Context
from ..clusters.power import nonlinear_power

if TYPE_CHECKING:
    from ..arguments import ComputePower


def run(arguments: "ComputePower", out: Path, context: Context) -> None:
    np.save(out / "power.npy", nonlinear_power(arguments.omega_m, arguments.sigma_8))
