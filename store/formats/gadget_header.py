"""The headers and block layout of a Gadget format 1 snapshot, whole or split. It reads no particles."""

import math
import re
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from ...specs.errors import InputError
from ...specs.units import CRITICAL_DENSITY
from ..box import Box

HEADER = struct.Struct("<I6I6d2d2i6I2i4d2i6I64xI")
DARK_MATTER = 1  # Gadget's particle type
MASS_UNIT = 1e10  # Msun/h
LENGTH_UNITS = {"kpc/h": 1e-3, "Mpc/h": 1.0}
# The particles may leave out the baryons' or neutrinos' share of Ω_m. The two units differ by 1e9.
MATTER_SHARE = (0.5, 1.1)


@dataclass(frozen=True)
class Header:
    """What all the parts of a snapshot share."""

    total: int
    parts: int
    mass: float
    a: float
    redshift: float
    size: float
    omega_m: float
    h: float


@dataclass(frozen=True)
class Block:
    offset: int  # of the first dark-matter particle
    width: int  # bytes a number


@dataclass(frozen=True)
class Part:
    path: Path
    header: Header
    count: int
    positions: Block
    velocities: Block
    ids: Block


@dataclass(frozen=True)
class Layout:
    name: Path  # without a part's number
    box: Box
    length_unit: str
    parts: list[Part]


def read_layout(path: Path) -> Layout:
    """`path` is a whole snapshot, any one of its parts, or the name that its parts share."""
    first = _read_part(path if path.exists() else _any_part(path))
    header, name, parts = first.header, first.path, [first]
    numbered = re.fullmatch(r"(.+)\.\d+", first.path.name)
    if header.parts > 1:
        if not numbered:
            raise InputError(f"{path} is one of {header.parts} parts, but its name does not end in a part number.")
        name = first.path.with_name(numbered[1])
        parts = [_matching_part(Path(f"{name}.{number}"), first) for number in range(header.parts)]
    found = sum(part.count for part in parts)
    if found != header.total:
        raise InputError(
            f"{name} holds {found:,} particles, but its header says {header.total:,}: a part is missing or mismatched."
        )
    unit = _length_unit(header, name)
    box = Box(
        header.size * LENGTH_UNITS[unit],
        found,
        header.mass * MASS_UNIT,
        header.redshift,
        header.omega_m,
        header.h,
    )
    return Layout(name, box, unit, parts)


def _any_part(name: Path) -> Path:
    pattern = re.compile(re.escape(name.name) + r"\.\d+")
    parts = sorted(path for path in name.parent.glob("*") if pattern.fullmatch(path.name))
    if not parts:
        raise InputError(f"{name} is missing: there is no such file, and no {name.name}.0 of a split snapshot.")
    return parts[0]


def _matching_part(path: Path, first: Part) -> Part:
    if not path.exists():
        raise InputError(f"{path} is missing: the snapshot is split into {first.header.parts} parts.")
    part = _read_part(path)
    if part.header != first.header:
        differing = [name for name, value in vars(part.header).items() if value != getattr(first.header, name)]
        raise InputError(f"{path} does not match {first.path.name}: their headers differ in {', '.join(differing)}.")
    return part


def _read_part(path: Path) -> Part:
    try:
        with path.open("rb") as file:
            header, counts = _read_header(file, path)
            blocks = [
                _read_block(file, path, name, counts, numbers)
                for name, numbers in (("position", 3), ("velocity", 3), ("ID", 1))
            ]
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None
    return Part(path, header, counts[DARK_MATTER], *blocks)


def _read_header(file: BinaryIO, path: Path) -> tuple[Header, tuple[int, ...]]:
    raw = file.read(HEADER.size)
    if not raw:
        raise InputError(f"{path} is truncated: it is empty.")
    if raw[:4] != struct.pack("<I", 256):
        known = {b"\x89HDF": "HDF5", b"\x08\0\0\0": "Gadget format 2", b"\0\0\x01\0": "big-endian"}.get(raw[:4])
        found = f"it is {known}, which dmreg does not read" if known else "it does not start with a 256-byte header"
        raise InputError(f"{path} is not a little-endian Gadget format 1 snapshot: {found}.")
    if len(raw) < HEADER.size:
        raise InputError(f"{path} is truncated: it ends inside its header.")
    fields = HEADER.unpack(raw)[1:]
    counts, mass, (a, redshift) = fields[:6], fields[6 + DARK_MATTER], fields[12:14]
    total = fields[16 + DARK_MATTER] + (fields[30 + DARK_MATTER] << 32)
    parts, size, omega_m, _, h = fields[23:28]
    if total == 0:
        raise InputError(f"{path} holds no dark matter (particles of type {DARK_MATTER}).")
    for name, value in {
        "particle mass": mass,
        "scale factor": a,
        "box size": size,
        "Ω_m": omega_m,
        "h": h,
    }.items():
        if not 1e-30 < value < 1e30:
            raise InputError(f"{path}: the header's {name} is {value}, and must be a positive number.")
    if not math.isclose(a * (1 + redshift), 1, rel_tol=1e-3):
        raise InputError(f"{path}: the header's redshift, {redshift}, does not match its scale factor, {a}.")
    return Header(total, parts, mass, a, redshift, size, omega_m, h), counts


def _read_block(file: BinaryIO, path: Path, name: str, counts: tuple[int, ...], numbers: int) -> Block:
    """Steps over one Fortran record, which holds `numbers` values for each particle."""
    start, values = file.tell() + 4, sum(counts) * numbers
    opening = file.read(4)
    # The marker has 32 bits, and wraps round in a block of over 4 GB.
    width = next((width for width in (4, 8) if opening == struct.pack("<I", values * width % 2**32)), None)
    if width is None and len(opening) == 4:
        raise InputError(f"{path} is corrupt: its {name} block does not fit the header's {sum(counts):,} particles.")
    file.seek(start + values * (width or 4))
    closing = file.read(4)
    if width is None or len(closing) < 4:
        raise InputError(f"{path} is truncated: it ends after {path.stat().st_size:,} bytes, in its {name} block.")
    if closing != opening:
        raise InputError(f"{path} is corrupt: the markers around its {name} block differ.")
    return Block(start + sum(counts[:DARK_MATTER]) * numbers * width, width)


def _length_unit(header: Header, path: Path) -> str:
    """The header names no units, but only one of them makes m N = Ω_m ρ_crit L³."""
    for name, unit in LENGTH_UNITS.items():
        matter = header.omega_m * CRITICAL_DENSITY * (header.size * unit) ** 3
        if MATTER_SHARE[0] < header.mass * MASS_UNIT * header.total / matter < MATTER_SHARE[1]:
            return name
    raise InputError(
        f"{path}: its units cannot be told. With lengths in kpc/h or Mpc/h and masses in 1e10 Msun/h, "
        f"{header.total:,} particles of mass {header.mass:g} do not give Ω_m = {header.omega_m:g} "
        f"in a box of {header.size:g}."
    )
