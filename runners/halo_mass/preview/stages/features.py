from pathlib import Path
from typing import TYPE_CHECKING

from .....store.snapshot import Snapshot
from ....pipeline.context import Context
from ..features import describe

if TYPE_CHECKING:
    from ...arguments import DescribePreview


def run(arguments: "DescribePreview[Path]", out: Path, context: Context) -> None:
    describe(Snapshot.load(arguments.initial), Snapshot.load(arguments.preview)).save(out)
