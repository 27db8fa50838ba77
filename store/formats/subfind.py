"""The FoF and Subfind catalogues of Gadget-4 and AREPO, in HDF5. A group is a host, and holds its subhalos."""

from functools import partial
from pathlib import Path

import numpy as np

from ...specs.errors import InputError
from .catalogue import FOF, Catalogue, Hosts, in_runs
from .gadget_hdf5 import attribute, gadget_units, open_hdf5
from .header import DARK_MATTER, GADGET_MASS_UNIT
from .particles import SnapshotFile
from .parts import all_parts, shared_name

MASSES = {
    FOF: "GroupMass",
    "vir": "Group_M_TopHat200",
    "200m": "Group_M_Mean200",
    "200c": "Group_M_Crit200",
    "500c": "Group_M_Crit500",
}
DEFAULT_MIN_MEMBERS = 32  # of both codes


def is_subfind(path: Path) -> bool:
    with open_hdf5(path) as file:
        return attribute(file, "Ngroups_Total") is not None and attribute(file, "NumPart_ThisFile") is None


def open_subfind(path: Path) -> Catalogue:
    with open_hdf5(path) as file:
        count, parts = (int(np.ravel(file["Header"].attrs[name])[0]) for name in ("Ngroups_Total", "NumFiles"))
        size, redshift = (float(np.ravel(file["Header"].attrs[name])[0]) for name in ("BoxSize", "Redshift"))
        units = gadget_units(file)
        least = int(attribute(file, "FOF_GROUP_MIN_LEN", ("Config",)) or DEFAULT_MIN_MEMBERS)
    paths, found, definitions = all_parts(path, parts), 0, tuple(MASSES)
    name = shared_name(path) if parts > 1 else path
    for part in paths:
        with open_hdf5(part) as file:
            if (attribute(file, "Redshift"), attribute(file, "Ngroups_Total")) != (redshift, count):
                raise InputError(f"{part} does not match {path.name}: they are of different snapshots.")
            if "IDs/ID" in file:
                raise InputError(f"{part} lists its own IDs, as Gadget-3 does, which dmreg does not read.")
            if attribute(file, "Ngroups_ThisFile"):
                found += len(file["Group/GroupLenType"])
                definitions = tuple(mass for mass in definitions if MASSES[mass] in file["Group"])
    if found != count or FOF not in definitions:
        raise InputError(f"{name} is corrupt: it holds {found:,} groups with masses, but its header says {count:,}.")
    redshift = 0.0 if abs(redshift) < 1e-12 else redshift
    # Without units, the box size is of no use. The snapshot then has the last word.
    size = size * units.length_unit if units.length_unit else float("nan")
    hosts = partial(_read_hosts, paths, definitions, units.mass_unit)
    return Catalogue(name, "FoF/Subfind", paths, count, size, redshift, None, least, definitions, True, hosts)


def _read_hosts(
    paths: list[Path], definitions: tuple[str, ...], mass_unit: float | None, snapshot: SnapshotFile | None
) -> Hosts:
    """Groups come first in the snapshot, in their own order."""
    unit = mass_unit or (snapshot and snapshot.units.mass_unit) or GADGET_MASS_UNIT
    lengths, masses = [np.zeros(0, np.int64)], [np.zeros((len(definitions), 0))]
    for path in paths:
        with open_hdf5(path) as file:
            if attribute(file, "Ngroups_ThisFile"):
                lengths.append(file["Group/GroupLenType"][:, DARK_MATTER].astype(np.int64))
                columns = [file["Group"][MASSES[name]][:] for name in definitions]
                masses.append(unit * np.array(columns, float).reshape(len(columns), len(lengths[-1])))
                if not (np.isfinite(masses[-1]).all() and (lengths[-1] >= 0).all()):
                    raise InputError(f"{path} is corrupt: its groups hold impossible numbers.")
    length = np.concatenate(lengths)
    if snapshot and length.sum() > snapshot.box.n_particles:
        raise InputError(f"{paths[0]} does not match {snapshot.name}: its groups hold more particles.")
    return Hosts(
        dict(zip(definitions, np.hstack(masses), strict=True)),
        lambda: in_runs(snapshot.ids() if snapshot else (), length, np.arange(len(length))),
    )
