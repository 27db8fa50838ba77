import math
from pathlib import Path

import numpy as np

from ....specs.errors import InputError
from ....store.box import Box
from ....store.formats.halos.catalogue import BY_MEMBERS, FOF, Catalogue, Hosts
from ....store.formats.halos.opening import open_catalogue
from ....store.formats.snapshots.header import Units
from ....store.formats.snapshots.particles import open_snapshot
from ....store.snapshot import IdIndex, Snapshot, pieces, take
from ...pipeline.context import Context, Inputs, Params
from ..boxes.labels import count_members, label_particles
from ..simulation.overdensity import over_mean

MAX_SHARED = 0.01  # of the members: a finder's processes may each claim a particle on their border
MIN_EVEN_IDS = 40  # fewer could all be even by chance
MASS_TOLERANCE = 1.2  # a factor: more than groups differ in their share of baryons, and less than 1 / h


def run(params: Params, inputs: Inputs, out: Path, context: Context) -> None:
    """Labels particles from a user's catalogue."""
    initial, catalogue = Snapshot.load(inputs["initial"]), open_catalogue(inputs["halos 0"])
    final = open_snapshot(inputs["final 0"], Units(**params["units"])) if catalogue.needs_snapshot else None
    box, hosts = initial.box, catalogue.hosts(final)
    if params["mass"].startswith("vir") and not catalogue.names_masses:
        _require_virial(catalogue, hosts.overdensity, box.omega_m, params["redshift"])
    index, halo_of, listed = IdIndex(initial.ids), np.full(box.n_particles, -1, np.int32), 0
    unknown = 0
    is_doubled = _has_doubled_ids(hosts, initial)
    for ids, host in hosts.members():
        rows = index.rows(ids // 2 if is_doubled else ids)
        unknown += np.count_nonzero(rows < 0)
        if unknown > hosts.listed_baryons:
            raise InputError(
                f"{catalogue.name} does not match its initial snapshot, which has no particle {ids[rows.argmin()]}."
            )
        halo_of[rows[rows >= 0]], listed = host[rows >= 0], listed + np.sum(rows >= 0)
    members = count_members(halo_of, len(hosts))
    if not listed:
        raise InputError(f"{catalogue.name} does not match its initial snapshot: they share no particle IDs.")
    if listed - members.sum() > MAX_SHARED * listed:
        raise InputError(f"{catalogue.name} is corrupt: it lists {listed - members.sum():,} particles twice.")
    if catalogue.particle_mass is None and params["mass"] != BY_MEMBERS:
        _require_same_particles(catalogue, hosts.masses[FOF].sum() / members.sum(), box, params["dark_mass"])
    masses = members * box.particle_mass if params["mass"] == BY_MEMBERS else hosts.masses[params["mass"]]
    label_particles(initial, halo_of, masses, (params["min_members"] - 0.5) * box.particle_mass).save(out)


def _has_doubled_ids(hosts: Hosts, initial: Snapshot) -> bool:
    """SWIFT doubles the dark matter's IDs when it splits off gas. Then no member has an odd one."""
    listed, largest = 0, 0
    for ids, _ in hosts.members():
        if (ids % 2).any():
            return False
        listed, largest = listed + len(ids), max(largest, ids.max(initial=0))
    if listed < MIN_EVEN_IDS:
        return False
    return largest > initial.ids[-1] or any((take(initial.ids, rows) % 2).any() for rows in pieces(len(initial.ids)))


def _require_virial(catalogue: Catalogue, overdensity: float | None, omega_m: float, redshift: float) -> None:
    virial = over_mean("vir", omega_m, redshift)
    advice = "Set halos.mass to 200m, 200c, 500c or members."
    if overdensity is None:
        raise InputError(
            f"{catalogue.name} gives no halo a radius, so its masses cannot be shown to be virial. {advice}"
        )
    if not math.isclose(overdensity, virial, rel_tol=0.05):
        raise InputError(
            f"{catalogue.name} was not made with MASS_DEFINITION = vir: its halos are {overdensity:.0f} times "
            f"the mean density, not {virial:.0f}. {advice}"
        )


def _require_same_particles(catalogue: Catalogue, per_member: float, box: Box, dark_mass: float) -> None:
    """`per_member` is the groups' mass for each of their dark-matter particles. It includes any baryons."""
    most = max(box.particle_mass, box.matter_per_particle)
    if not dark_mass / MASS_TOLERANCE < per_member < most * MASS_TOLERANCE:
        raise InputError(
            f"{catalogue.name} does not match its initial snapshot: its groups weigh {per_member:.3g} Msun/h for each "
            f"member, and a particle {box.particle_mass:.3g}. If only their units differ, set halos.mass to members."
        )
