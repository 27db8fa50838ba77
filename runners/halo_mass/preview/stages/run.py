from pathlib import Path
from typing import TYPE_CHECKING

from .....store.snapshot import Snapshot
from ....pipeline.context import Context
from ..run import run_preview

if TYPE_CHECKING:
    from ...arguments import RunPreview


def run(arguments: "RunPreview[Path]", out: Path, context: Context) -> None:
    run_preview(Snapshot.load(arguments.initial), arguments.redshift, arguments.mesh, arguments.steps).save(out)
