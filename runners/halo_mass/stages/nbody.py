from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ....store.snapshot import Snapshot
from ...pipeline.context import Context
from ..simulation.nbody import evolve, snapshot_at

if TYPE_CHECKING:
    from ..arguments import Simulate


def run(arguments: "Simulate[Path]", out: Path, context: Context) -> None:
    """The halo finder needs only positions. A snapshot before z = 0 is for a network to see, and is stored whole."""
    initial = Snapshot.load(arguments.initial)

    def report(step: int) -> None:
        context.report(step, {})

    run_settings = arguments.mesh, arguments.steps, report, context.device
    if arguments.redshift:
        snapshot_at(arguments.redshift, initial, *run_settings, force=arguments.force).save(out)
    else:
        np.save(out / "positions.npy", evolve(initial, *run_settings, force=arguments.force))
