from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ...pipeline.context import Context
from ..simulation.amplitude import normalised
from ..simulation.initial_conditions import lagrangian, linear_field

if TYPE_CHECKING:
    from ..arguments import InitialConditions


def run(arguments: "InitialConditions[Path]", out: Path, context: Context) -> None:
    box = arguments.box
    k, unit_power = np.load(arguments.power / "power.npy")
    power = normalised(k, unit_power, arguments.A_s, arguments.sigma_8)
    field = linear_field(k, power, arguments.particles_per_side, box.size, arguments.seed)
    lagrangian(field, box, arguments.lpt_order).save(out)
