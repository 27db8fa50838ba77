from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ....store.snapshot import Snapshot
from ...pipeline.context import Context
from ..boxes.labels import label_particles
from ..simulation.centres import periodic_centres
from ..simulation.fof import friends_of_friends

if TYPE_CHECKING:
    from ..arguments import FindHalos


def run(arguments: "FindHalos[Path]", out: Path, context: Context) -> None:
    initial = Snapshot.load(arguments.initial)
    box = initial.box
    positions = np.load(arguments.final / "positions.npy")
    halo_of, members = friends_of_friends(
        positions, box.size, arguments.linking_length * box.spacing, arguments.min_members
    )
    centres = periodic_centres(positions, halo_of, len(members), box.size)
    del positions  # to leave room for the labels
    label_particles(initial, halo_of, members, members * box.particle_mass, centres).save(out)
