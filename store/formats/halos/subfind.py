"""The FoF and Subfind catalogues of Gadget and AREPO, in HDF5. A group is a host, and holds its subhalos."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from ....specs.errors import InputError
from ...snapshot import pieces
from ..snapshots.gadget_hdf5 import attribute, gadget_units, open_hdf5, read_ids, required_attribute
from ..snapshots.header import DARK_MATTER, GADGET_MASS_UNIT
from ..snapshots.particles import SnapshotFile
from ..snapshots.parts import all_parts, shared_name
from .catalogue import FOF, FOF_MEMBERSHIP, Catalogue, Hosts, in_runs

MASSES = {
    FOF: "GroupMass",
    "vir": "Group_M_TopHat200",
    "200m": "Group_M_Mean200",
    "200c": "Group_M_Crit200",
    "500c": "Group_M_Crit500",
}
REQUIRED = ("GroupLenType", MASSES[FOF], "GroupPos")
CHECKED_GROUPS = 20
DEFAULT_MIN_MEMBERS = 32  # of both codes


def is_subfind(path: Path) -> bool:
    with open_hdf5(path) as file:
        return attribute(file, "Ngroups_Total") is not None and attribute(file, "NumPart_ThisFile") is None


def open_subfind(path: Path) -> Catalogue:
    with open_hdf5(path) as file:
        count, parts = (int(required_attribute(file, name)) for name in ("Ngroups_Total", "NumFiles"))
        stored_size = attribute(file, "BoxSize")
        redshift = attribute(file, "Redshift")
        units = gadget_units(file)
        least = int(attribute(file, "FOF_GROUP_MIN_LEN", ("Config",)) or DEFAULT_MIN_MEMBERS)
    paths = all_parts(path, parts)
    found = 0
    definitions = tuple(MASSES)
    lists_ids = False
    name = shared_name(path) if parts > 1 else path
    for part in paths:
        with open_hdf5(part) as file:
            if (attribute(file, "Redshift"), attribute(file, "Ngroups_Total")) != (redshift, count):
                raise InputError(f"{part} does not match {path.name}: they are of different snapshots.")
            lists_ids = lists_ids or ("IDs/ID" in file and len(file["IDs/ID"]) > 0)
            if attribute(file, "Ngroups_ThisFile"):
                if missing := [name for name in REQUIRED if f"Group/{name}" not in file]:
                    raise InputError(f"{part} has no Group/{missing[0]}, which dmreg needs.")
                found += len(file["Group/GroupLenType"])
                definitions = tuple(mass for mass in definitions if MASSES[mass] in file["Group"])
    if found != count:
        raise InputError(f"{name} is corrupt: it holds {found:,} groups, but its header says {count:,}.")
    redshift = 0.0 if redshift and abs(redshift) < 1e-12 else redshift
    # Without units, the box size is of no use. The snapshot then has the last word.
    size = stored_size * units.length_unit if stored_size and units.length_unit else float("nan")
    hosts = partial(_read_hosts, paths, definitions, units.mass_unit, stored_size, lists_ids)
    return Catalogue(
        name,
        "FoF/Subfind",
        paths,
        count,
        size,
        redshift,
        None,
        least,
        definitions,
        not lists_ids,
        hosts,
        FOF_MEMBERSHIP,
    )


def _read_hosts(
    paths: list[Path],
    definitions: tuple[str, ...],
    mass_unit: float | None,
    stored_size: float | None,
    lists_ids: bool,
    snapshot: SnapshotFile | None,
) -> Hosts:
    """Gadget-3 lists its members of all types. Later codes put the groups first in the snapshot, in their order."""
    unit = mass_unit or (snapshot and snapshot.units.mass_unit) or GADGET_MASS_UNIT
    lengths = [np.zeros(0, np.int64)]
    masses = [np.zeros((len(definitions), 0))]
    centres = [np.zeros((0, 3))]
    baryons = 0
    for path in paths:
        with open_hdf5(path) as file:
            if attribute(file, "Ngroups_ThisFile"):
                by_type = file["Group/GroupLenType"][:].astype(np.int64)
                lengths.append(by_type.sum(axis=1) if lists_ids else by_type[:, DARK_MATTER])
                baryons += int(lengths[-1].sum() - by_type[:, DARK_MATTER].sum())
                columns = [file["Group"][MASSES[name]][:] for name in definitions]
                masses.append(unit * np.array(columns, float).reshape(len(columns), len(by_type)))
                centres.append(file["Group/GroupPos"][:].reshape(len(by_type), 3))
                if not (np.isfinite(masses[-1]).all() and np.isfinite(centres[-1]).all() and (by_type >= 0).all()):
                    raise InputError(f"{path} is corrupt: its groups hold impossible numbers.")
    length = np.concatenate(lengths)
    positions = np.concatenate(centres)
    by_definition = dict(zip(definitions, np.hstack(masses), strict=True))
    if snapshot and not lists_ids:
        if not length[:CHECKED_GROUPS].any():
            raise InputError(
                f"{paths[0]} cannot be matched with {snapshot.name}: its first groups hold no dark matter."
            )
        stored_size = snapshot.stored_size
        if not _holds_groups(snapshot, length, positions[:CHECKED_GROUPS]):
            raise InputError(f"{paths[0]} does not match {snapshot.name}: its groups are not where their members are.")
    if lists_ids:
        ids = partial(_listed_ids, paths)
    elif snapshot:
        ids = snapshot.ids
    else:
        ids = tuple  # the members are unknown
    return Hosts(by_definition, lambda: in_runs(ids(), length, np.arange(len(length))), positions, stored_size, baryons)


def _listed_ids(paths: list[Path]) -> Iterator[np.ndarray]:
    for path in paths:
        with open_hdf5(path) as file:
            for rows in pieces(len(file["IDs/ID"]) if "IDs/ID" in file else 0):
                yield read_ids(file["IDs/ID"], rows)


def _holds_groups(snapshot: SnapshotFile, lengths: np.ndarray, centres: np.ndarray) -> bool:
    """Whether most of the first groups' middle members lie nearer their centres than they can have started."""
    if lengths.sum(dtype=float) > snapshot.box.n_particles:
        return False
    size = snapshot.stored_size
    starts = np.cumsum(lengths) - lengths
    is_near = [
        np.linalg.norm((snapshot.stored_position(start + length // 2) - centre + size / 2) % size - size / 2)
        < 0.62 * size * (length / snapshot.box.n_particles) ** (1 / 3)
        for start, length, centre in zip(starts.tolist(), lengths.tolist(), centres, strict=False)
        if length
    ]
    return 2 * sum(is_near) >= len(is_near)
