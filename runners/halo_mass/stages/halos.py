from pathlib import Path

import numpy as np

from ....store.snapshot import Snapshot
from ...pipeline.context import Context, Inputs, Params
from ..boxes.labels import label_particles
from ..simulation.fof import friends_of_friends


def run(params: Params, inputs: Inputs, out: Path, context: Context) -> None:
    initial = Snapshot.load(inputs["initial"])
    box, positions = initial.box, np.load(inputs["final"] / "positions.npy")
    halo_of, members = friends_of_friends(
        positions, box.size, params["linking_length"] * box.spacing, params["min_members"]
    )
    label_particles(initial, halo_of, members * box.particle_mass).save(out)
