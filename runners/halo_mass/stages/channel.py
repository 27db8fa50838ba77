from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ....store.snapshot import Snapshot
from ...pipeline.context import Context
from ..channels import Grid, SharingDensity, channel_field

if TYPE_CHECKING:
    from ..arguments import ChannelField


def run(arguments: "ChannelField[Path]", out: Path, context: Context) -> None:
    grid = Grid(arguments.voxels, arguments.window)
    particles = Snapshot.load(arguments.seen)
    if arguments.density:
        particles = SharingDensity(particles, grid, np.load(arguments.density / "field.npy"))
    np.save(out / "field.npy", channel_field(arguments.channel_function, particles, grid))
