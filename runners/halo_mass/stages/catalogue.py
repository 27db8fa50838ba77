from pathlib import Path

import numpy as np

from ....specs.errors import InputError
from ....store.formats.catalogue import BY_MEMBERS
from ....store.formats.halos import open_catalogue
from ....store.formats.header import Units
from ....store.formats.particles import open_snapshot
from ....store.snapshot import IdIndex, Snapshot
from ...pipeline.context import Context, Inputs, Params
from ..targets import count_members, label_particles

MAX_SHARED = 0.01  # of the members: a finder's processes may each claim a particle on their border


def run(params: Params, inputs: Inputs, out: Path, context: Context) -> None:
    """Labels particles from a user's catalogue."""
    initial, catalogue = Snapshot.load(inputs["initial"]), open_catalogue(inputs["halos 0"])
    final = open_snapshot(inputs["final 0"], Units(**params["units"])) if catalogue.needs_snapshot else None
    box, hosts = initial.box, catalogue.hosts(final)
    index, halo_of, listed = IdIndex(initial.ids), np.full(box.n_particles, -1, np.int32), 0
    for ids, host in hosts.members():
        if (rows := index.rows(ids)).min() < 0:
            raise InputError(
                f"{catalogue.name} does not match its initial snapshot, which has no particle {ids[rows.argmin()]}."
            )
        halo_of[rows], listed = host, listed + len(ids)
    members = count_members(halo_of, len(hosts))
    if listed - members.sum() > MAX_SHARED * listed:
        raise InputError(f"{catalogue.name} is corrupt: it lists {listed - members.sum():,} particles twice.")
    masses = members * box.particle_mass if params["mass"] == BY_MEMBERS else hosts.masses[params["mass"]]
    label_particles(initial, halo_of, masses, (params["min_members"] - 0.5) * box.particle_mass).save(out)
