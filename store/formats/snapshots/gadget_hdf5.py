"""One HDF5 file of a snapshot, as Gadget, AREPO and SWIFT write them."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ....specs.errors import InputError
from .header import DARK_MATTER, GAS, SAMPLED_MASSES, Header, Part, Species, Units, lacks, require_sane, stated_redshift

MAGIC = b"\x89HDF"
# The second names are EAGLE's.
DATASETS = {
    "positions": ("Coordinates",),
    "velocities": ("Velocities", "Velocity"),
    "ids": ("ParticleIDs",),
    "masses": ("Masses", "Mass"),
}
MASS_TABLES = ("MassTable", "InitialMassTable")  # SWIFT leaves the first at 0
MPC = 3.085678e24  # cm
KM = 1e5  # cm
SOLAR_MASS = 1.989e33  # g


@contextmanager
def open_hdf5(path: Path) -> Iterator[Any]:
    """A missing or misshapen item, here or in the caller's block, becomes a message."""
    import h5py
    import hdf5plugin  # noqa: F401 (registers Blosc, which Quijote's files need)

    try:
        # Inputs may lie on a file system that cannot lock.
        with h5py.File(path, "r", locking=False) as file:
            yield file
    except (OSError, RuntimeError, KeyError, IndexError, ValueError, TypeError, ArithmeticError) as error:
        raise InputError(f"{path} is truncated, corrupt, or not in a layout that dmreg reads: {error}") from None


def attribute(file: Any, name: str, groups: tuple[str, ...] = ("Header", "Parameters", "Units")) -> float | None:
    """Codes differ in where they keep a number, and in whether it is an array of one."""
    found = (file[group].attrs[name] for group in groups if group in file and name in file[group].attrs)
    return next((float(np.ravel(value)[0]) for value in found), None)


def required_attribute(file: Any, name: str) -> float:
    if (value := attribute(file, name)) is None:
        raise InputError(f"{file.filename} has no {name} in its header, which dmreg needs.")
    return value


def read_ids(dataset: Any, rows: slice) -> np.ndarray:
    """HDF5 widens them, since they may be of a width that numpy lacks, such as 48 bits."""
    from h5py import h5t

    stored = dataset.id.get_type()
    is_unsigned = stored.get_class() == h5t.INTEGER and stored.get_sign() == h5t.SGN_NONE
    ids = np.empty(rows.stop - rows.start, np.uint64 if is_unsigned else np.int64)
    dataset.read_direct(ids, rows)
    return ids.view(np.int64)


def gadget_units(file: Any) -> Units:
    length, mass, velocity = (
        _in_units_of(attribute(file, name), unit)
        for name, unit in (("UnitLength_in_cm", MPC), ("UnitMass_in_g", SOLAR_MASS), ("UnitVelocity_in_cm_per_s", KM))
    )
    h = attribute(file, "HubbleParam") or None
    hubble = attribute(file, "Hubble")
    # Gadget-4 can run without h in its units. Then HubbleParam is 1, and Hubble holds H0.
    if (
        h
        and hubble
        and length
        and mass
        and velocity
        and not math.isclose(hubble * velocity / length, 100, rel_tol=1e-3)
    ):
        rest = hubble * velocity / length / 100
        length = length * rest
        mass = mass * rest
        h = h * rest
    return Units(length, mass, velocity, attribute(file, "Omega0") or None, h)


def read_part(path: Path) -> Part:
    with open_hdf5(path) as file:
        stored = file["Header"].attrs if "Header" in file else {}
        # A snapshot that is not split needs only one of the two.
        counts = stored.get("NumPart_ThisFile", stored.get("NumPart_Total"))
        if counts is None:
            raise InputError(f"{path} is not a snapshot: its header counts no particles. Is it a halo catalogue?")
        totals = stored.get("NumPart_Total", counts)
        count = int(counts[DARK_MATTER])
        if np.ptp(stored.get("BoxSize", 0)):
            raise InputError(f"{path}: its box is not a cube.")
        blocks = _blocks(file, count, path)
        is_swift = attribute(file, "Unit length in cgs (U_L)") is not None
        scale_factor = attribute(file, "Scale-factor" if is_swift else "Time")
        header = Header(
            format="SWIFT HDF5" if is_swift else "Gadget or AREPO HDF5",
            total=int(totals[DARK_MATTER]) % 2**32,
            parts=int(attribute(file, "NumFilesPerSnapshot", ("Header",)) or 1),
            redshift=stated_redshift(attribute(file, "Redshift"), scale_factor),
            size=attribute(file, "BoxSize") or None,
            units=_swift_units(file) if is_swift else gadget_units(file),
            has_gas=bool(totals[GAS]),
            is_swift=is_swift,
            baryons=attribute(file, "Omega_b", ("Cosmology",)) or attribute(file, "OmegaBaryon") or None,
        )
        mass = _mass(file, DARK_MATTER, rows=1) or None
        others = tuple(
            Species(kind, int(number), _mass(file, kind, SAMPLED_MASSES))
            for kind, number in enumerate(counts)
            if number and kind != DARK_MATTER
        )
    return require_sane(Part(path, header, count, mass, blocks, partial(_read, path), others), scale_factor)


def _dataset(file: Any, block: str, kind: int = DARK_MATTER) -> Any:
    """None if the file has no such block."""
    return next((file[place] for name in DATASETS[block] if (place := f"PartType{kind}/{name}") in file), None)


def _blocks(file: Any, count: int, path: Path) -> frozenset[str]:
    if not count:
        return frozenset()
    found = {name: dataset for name in DATASETS if (dataset := _dataset(file, name)) is not None}
    for name in ("positions", "velocities"):
        if name not in found:
            raise lacks(path, name)
    for name, dataset in found.items():
        if dataset.is_virtual:
            raise InputError(f"{path} only points at its parts. Name one of them, such as {path.stem}.0.hdf5.")
        if dataset.shape != ((count,) if name in ("ids", "masses") else (count, 3)):
            raise InputError(f"{path} is corrupt: its {name} do not fit the header's {count:,} particles.")
    return frozenset(found)


def _mass(file: Any, kind: int, rows: int) -> float:
    """The mean of a type's first rows, or else the header's. It is 0 if the file has neither."""
    dataset = _dataset(file, "masses", kind)
    if dataset is not None and len(dataset):
        return float(dataset[:rows].mean(dtype=float))
    tables = (np.ravel(file["Header"].attrs.get(name, [])) for name in MASS_TABLES)
    return next((float(table[kind]) for table in tables if kind < len(table) and table[kind]), 0)


def _read(path: Path, name: str, rows: slice) -> np.ndarray:
    with open_hdf5(path) as file:
        dataset = _dataset(file, name)
        return read_ids(dataset, rows) if name == "ids" else dataset[rows]


def _swift_units(file: Any) -> Units:
    length, mass, time = (
        attribute(file, f"Unit {name} in cgs (U_{letter})") or math.nan
        for name, letter in (("length", "L"), ("mass", "M"), ("time", "t"))
    )
    omega_m, cdm, baryons, h = (
        attribute(file, name, ("Cosmology",)) for name in ("Omega_m", "Omega_cdm", "Omega_b", "h")
    )
    lengths = _in_units_of(length, MPC), _in_units_of(mass, SOLAR_MASS), _in_units_of(length / time, KM)
    return Units(*lengths, omega_m or (cdm and cdm + (baryons or 0)), h)


def _in_units_of(value: float | None, unit: float) -> float | None:
    """Codes differ in the fourth digit of the Sun's mass, so a near power of ten is meant as one."""
    if value is None or not 0 < value < math.inf:
        return value
    power = 10.0 ** round(math.log10(value / unit))
    return power if math.isclose(value / unit, power, rel_tol=1e-3) else value / unit
