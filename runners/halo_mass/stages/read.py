from pathlib import Path

from ....store.formats.snapshots.header import Units
from ....store.formats.snapshots.particles import open_snapshot
from ....store.snapshot import save_arrays
from ...pipeline.context import Context, Inputs, Params


def run(params: Params, inputs: Inputs, out: Path, context: Context) -> None:
    """The reader finds the other parts itself. They are inputs so that they are in the key."""
    file = open_snapshot(inputs["part 0"], Units(**params))
    save_arrays(out, file.box, file.in_id_order())
