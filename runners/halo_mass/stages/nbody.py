from pathlib import Path

import numpy as np

from ....store.snapshot import Snapshot
from ...pipeline.context import Context, Inputs, Params
from ..nbody import evolve


def run(params: Params, inputs: Inputs, out: Path, context: Context) -> None:
    initial = Snapshot.load(inputs["initial"])
    positions = evolve(initial, params["mesh"], params["steps"], lambda step: context.report(step, {}))
    np.save(out / "positions.npy", positions)
