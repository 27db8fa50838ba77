import math
from pathlib import Path

import numpy as np

from ....specs.errors import InputError
from ....store.formats.catalogue import BY_MEMBERS
from ....store.formats.halos import open_catalogue
from ....store.formats.header import Units
from ....store.formats.particles import open_snapshot
from ....store.snapshot import IdIndex, Snapshot
from ...pipeline.context import Context, Inputs, Params
from ..overdensity import over_mean
from ..targets import count_members, label_particles

MAX_SHARED = 0.01  # of the members: a finder's processes may each claim a particle on their border


def run(params: Params, inputs: Inputs, out: Path, context: Context) -> None:
    """Labels particles from a user's catalogue."""
    initial, catalogue = Snapshot.load(inputs["initial"]), open_catalogue(inputs["halos 0"])
    final = open_snapshot(inputs["final 0"], Units(**params["units"])) if catalogue.needs_snapshot else None
    box, hosts = initial.box, catalogue.hosts(final)
    virial = over_mean("vir", box.omega_m, catalogue.redshift)
    if params["mass"].startswith("vir") and not math.isclose(hosts.overdensity or virial, virial, rel_tol=0.05):
        raise InputError(
            f"{catalogue.name} was not made with MASS_DEFINITION = vir: its halos are {hosts.overdensity:.0f} times "
            f"the mean density, not {virial:.0f}. Set halos.mass to 200m, 200c, 500c or members."
        )
    index, halo_of, listed = IdIndex(initial.ids), np.full(box.n_particles, -1, np.int32), 0
    for ids, host in hosts.members():
        if (rows := index.rows(ids)).min() < 0 and not hosts.lists_baryons:
            raise InputError(
                f"{catalogue.name} does not match its initial snapshot, which has no particle {ids[rows.argmin()]}."
            )
        halo_of[rows[rows >= 0]], listed = host[rows >= 0], listed + np.sum(rows >= 0)
    members = count_members(halo_of, len(hosts))
    if not listed:
        raise InputError(f"{catalogue.name} does not match its initial snapshot: they share no particle IDs.")
    if listed - members.sum() > MAX_SHARED * listed:
        raise InputError(f"{catalogue.name} is corrupt: it lists {listed - members.sum():,} particles twice.")
    masses = members * box.particle_mass if params["mass"] == BY_MEMBERS else hosts.masses[params["mass"]]
    label_particles(initial, halo_of, masses, (params["min_members"] - 0.5) * box.particle_mass).save(out)
