from pathlib import Path

import numpy as np

from ....store.snapshot import Snapshot
from ...pipeline.context import Context, Inputs, Params
from ..channels import CHANNELS


def run(params: Params, inputs: Inputs, out: Path, context: Context) -> None:
    field = CHANNELS[params["channel"]](Snapshot.load(inputs["initial"]), params["voxels"])
    np.save(out / "field.npy", field)
