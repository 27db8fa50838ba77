from pathlib import Path
from typing import TYPE_CHECKING

from ....store.formats.snapshots.particles import open_snapshot
from ....store.snapshot import save_arrays
from ...pipeline.context import Context

if TYPE_CHECKING:
    from ..arguments import ReadSnapshot


def run(arguments: "ReadSnapshot", out: Path, context: Context) -> None:
    file = open_snapshot(arguments.parts[0], arguments.units)
    save_arrays(out, file.box, file.in_id_order())
