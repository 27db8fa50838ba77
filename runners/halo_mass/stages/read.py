from pathlib import Path

from ....store.formats.gadget import read_snapshot
from ...pipeline.context import Context, Inputs, Params


def run(params: Params, inputs: Inputs, out: Path, context: Context) -> None:
    """The reader finds the other parts itself. They are inputs so that they are in the key."""
    read_snapshot(inputs["part 0"]).save(out)
