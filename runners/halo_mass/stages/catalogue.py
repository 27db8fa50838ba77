import math
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ....specs.errors import InputError
from ....store.box import Box
from ....store.formats.halos.catalogue import BY_MEMBERS, FOF, Catalogue, Hosts
from ....store.formats.halos.opening import open_catalogue
from ....store.formats.snapshots.particles import open_snapshot
from ....store.snapshot import IdIndex, Snapshot, pieces, take
from ...pipeline.context import Context
from ..boxes.labels import count_members, label_particles
from ..simulation.overdensity import over_mean

if TYPE_CHECKING:
    from ..arguments import ReadCatalogue

MAX_SHARED = 0.01  # of the members: a finder's processes may each claim a particle on their border
MIN_EVEN_IDS = 40  # fewer could all be even by chance
MASS_TOLERANCE = 1.2  # a factor: more than groups differ in their share of baryons, and less than 1 / h


def run(arguments: "ReadCatalogue[Path]", out: Path, context: Context) -> None:
    """Labels particles from a user's catalogue."""
    initial = Snapshot.load(arguments.initial)
    box = initial.box
    catalogue = open_catalogue(arguments.catalogue_parts[0])
    final = open_snapshot(arguments.final_parts[0], arguments.units) if catalogue.needs_snapshot else None
    hosts = catalogue.hosts(final)
    definition = arguments.mass_definition
    if definition.startswith("vir") and not catalogue.names_masses:
        _require_virial(catalogue, hosts.overdensity, box.omega_m, arguments.redshift)
    halo_of, members = _match_members(catalogue, hosts, initial)
    if definition == BY_MEMBERS:
        masses = members * box.particle_mass
    else:
        if catalogue.particle_mass is None:
            _require_same_particles(catalogue, hosts.masses[FOF].sum() / members.sum(), box, arguments.dark_mass)
        masses = hosts.masses[definition]
    least_mass = (arguments.min_members - 0.5) * box.particle_mass
    label_particles(initial, halo_of, members, masses, hosts.positions_in(box.size), least_mass).save(out)


def _match_members(catalogue: Catalogue, hosts: Hosts, initial: Snapshot) -> tuple[np.ndarray, np.ndarray]:
    """Each particle's host (N,), or −1 for none, and the number of particles in each host."""
    index = IdIndex(initial.ids)
    halo_of = np.full(initial.box.n_particles, -1, np.int32)
    listed = unknown = 0
    is_doubled = _has_doubled_ids(hosts, initial)
    for ids, host in hosts.members():
        rows = index.rows(ids // 2 if is_doubled else ids)
        is_known = rows >= 0
        unknown += np.count_nonzero(~is_known)
        if unknown > hosts.listed_baryons:
            raise InputError(
                f"{catalogue.name} does not match its initial snapshot, which has no particle {ids[rows.argmin()]}."
            )
        halo_of[rows[is_known]] = host[is_known]
        listed += np.count_nonzero(is_known)
    if not listed:
        raise InputError(f"{catalogue.name} does not match its initial snapshot: they share no particle IDs.")
    members = count_members(halo_of, len(hosts))
    repeated = listed - members.sum()
    if repeated > MAX_SHARED * listed:
        raise InputError(f"{catalogue.name} is corrupt: it lists {repeated:,} particles twice.")
    return halo_of, members


def _has_doubled_ids(hosts: Hosts, initial: Snapshot) -> bool:
    """SWIFT doubles the dark matter's IDs when it splits off gas. Then no member has an odd one."""
    listed = largest = 0
    for ids, _ in hosts.members():
        if (ids % 2).any():
            return False
        listed += len(ids)
        largest = max(largest, ids.max(initial=0))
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
