"""One HDF5 file of a snapshot, as Gadget, AREPO and SWIFT write them."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ...specs.errors import InputError
from .header import DARK_MATTER, Header, Part, Units, require_sane

MAGIC = b"\x89HDF"
GROUP = f"PartType{DARK_MATTER}"
DATASETS = {"positions": "Coordinates", "velocities": "Velocities", "ids": "ParticleIDs", "masses": "Masses"}
MPC, SOLAR_MASS, KM = 3.085678e24, 1.989e33, 1e5  # in cm and g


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


def gadget_units(file: Any) -> Units:
    length, mass, velocity = (
        _in_units_of(attribute(file, name), unit)
        for name, unit in (("UnitLength_in_cm", MPC), ("UnitMass_in_g", SOLAR_MASS), ("UnitVelocity_in_cm_per_s", KM))
    )
    h, hubble = attribute(file, "HubbleParam") or None, attribute(file, "Hubble")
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
        length, mass, h = length * rest, mass * rest, h * rest
    return Units(length, mass, velocity, attribute(file, "Omega0") or None, h)


def read_part(path: Path) -> Part:
    with open_hdf5(path) as file:
        stored = file["Header"].attrs
        if "NumPart_ThisFile" not in stored:
            raise InputError(f"{path} is not a snapshot: its header counts no particles. Is it a halo catalogue?")
        count, total = (int(stored[name][DARK_MATTER]) for name in ("NumPart_ThisFile", "NumPart_Total"))
        if np.ptp(stored["BoxSize"]):
            raise InputError(f"{path}: its box is not a cube.")
        is_swift = attribute(file, "Unit length in cgs (U_L)") is not None
        blocks = frozenset(name for name, dataset in DATASETS.items() if count and f"{GROUP}/{dataset}" in file)
        for name in blocks | ({"positions", "velocities"} if count else set()):
            dataset = file[GROUP][DATASETS[name]]
            if dataset.is_virtual:
                raise InputError(f"{path} only points at its parts. Name one of them, such as {path.stem}.0.hdf5.")
            if dataset.shape != ((count,) if name in ("ids", "masses") else (count, 3)):
                raise InputError(f"{path} is corrupt: its {name} do not fit the header's {count:,} particles.")
        mass = float(stored["MassTable"][DARK_MATTER]) if "MassTable" in stored else 0
        mass = float(file[GROUP]["Masses"][0]) if "masses" in blocks else mass or None
        parts, redshift, size = (
            float(np.ravel(stored[name])[0]) for name in ("NumFilesPerSnapshot", "Redshift", "BoxSize")
        )
        units = _swift_units(file) if is_swift else gadget_units(file)
        name = "SWIFT HDF5" if is_swift else "Gadget or AREPO HDF5"
        header = Header(
            name, total % 2**32, int(parts), redshift, size, units, bool(stored["NumPart_Total"][0]), is_swift
        )
        scale_factor = attribute(file, "Scale-factor" if is_swift else "Time")
    return require_sane(Part(path, header, count, mass, blocks, partial(_read, path)), scale_factor)


def _read(path: Path, name: str, rows: slice) -> np.ndarray:
    with open_hdf5(path) as file:
        return file[GROUP][DATASETS[name]][rows]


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
