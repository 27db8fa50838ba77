from pathlib import Path

import numpy as np

from ...pipeline.context import Context, Inputs, Params
from ..simulation.power import REFERENCE_AMPLITUDE, linear_power


def run(params: Params, inputs: Inputs, out: Path, context: Context) -> None:
    """Stores k and P(k) / A_s, which serves every amplitude."""
    k, power = linear_power(**params)
    np.save(out / "power.npy", np.array([k, power / REFERENCE_AMPLITUDE]))
