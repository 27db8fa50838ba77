from pathlib import Path

import numpy as np

from ....store.snapshot import Snapshot
from ...pipeline.context import Context, Inputs, Params
from ..building import channel_field
from ..channels import Grid


def run(params: Params, inputs: Inputs, out: Path, context: Context) -> None:
    grid = Grid(params["voxels"], params["window"])
    np.save(out / "field.npy", channel_field(params["function"], Snapshot.load(inputs["seen"]), grid))
