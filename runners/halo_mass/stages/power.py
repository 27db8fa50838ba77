from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ...pipeline.context import Context
from ..simulation.power import REFERENCE_AMPLITUDE, linear_power

if TYPE_CHECKING:
    from ..arguments import LinearPower


def run(arguments: "LinearPower", out: Path, context: Context) -> None:
    """Stores k and P(k) / A_s, which serves every amplitude."""
    k, power = linear_power(arguments.h, arguments.omega_cdm, arguments.omega_b, arguments.n_s)
    np.save(out / "power.npy", np.array([k, power / REFERENCE_AMPLITUDE]))
