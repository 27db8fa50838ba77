from pathlib import Path

import numpy as np

from ....store.snapshot import Snapshot
from ...pipeline.context import Context, Inputs, Params
from ..simulation.nbody import evolve, snapshot_at


def run(params: Params, inputs: Inputs, out: Path, context: Context) -> None:
    """The halo finder needs only positions. A snapshot before z = 0 is for a network to see, and is stored whole."""
    run = Snapshot.load(inputs["initial"]), params["mesh"], params["steps"], lambda step: context.report(step, {})
    if params["redshift"]:
        snapshot_at(params["redshift"], *run, context.device).save(out)
    else:
        np.save(out / "positions.npy", evolve(*run, context.device))
