"""What every snapshot format says of itself, and how that becomes a box in dmreg's units."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from ....specs.errors import InputError
from ....specs.units import CRITICAL_DENSITY
from ...box import Box
from ...snapshot import pieces

GAS, DARK_MATTER = 0, 1  # Gadget's particle types
GADGET_MASS_UNIT = 1e10  # Msun/h
GADGET_LENGTH_UNITS = (1e-3, 1.0)  # kpc/h and Mpc/h
# The least share of Ω_m in dark matter, by whether there is gas and whether the units are stated. Where they are
# not, the bound must also catch lengths without h, which make the share h² times as large.
LEAST_SHARE = {(False, False): 0.75, (False, True): 0.5, (True, False): 0.5, (True, True): 0.2}
MOST_SHARE = 1.1
LEAST_TOTAL_SHARE = 0.9  # of Ω_m, in particles of all kinds
# Stars and neutrinos weigh about what dark matter does. The particles around a zoom weigh eight times that or more.
HEAVIEST_COMPANION = 4
SAMPLED_MASSES = 4096
POSSIBLE_OMEGA_M = (0.05, 1.1)
HOW_TO_GIVE = "Give {} in the spec's simulation.units, or as options of `dmreg inspect` or params of `dmreg predict`."


@dataclass(frozen=True)
class Units:
    """None is unknown. A user's fill the gaps in a file's own."""

    length_unit: float | None = None  # in comoving Mpc/h
    mass_unit: float | None = None  # in Msun/h
    velocity_unit: float | None = None  # in km/s
    omega_m: float | None = None
    h: float | None = None
    redshift: float | None = field(default=None, kw_only=True)
    box_size: float | None = None  # in comoving Mpc/h

    def filled_from(self, other: "Units") -> "Units":
        return replace(other, **{name: value for name, value in vars(self).items() if value is not None})


@dataclass(frozen=True)
class Header:
    """What all the parts of a snapshot share, as stored."""

    format: str
    total: int  # modulo 2³²: the high words are junk in some real files
    parts: int
    redshift: float | None  # None where the file does not say
    size: float | None
    units: Units
    has_gas: bool
    is_swift: bool = False  # its units have no h, and its velocities no √a
    baryons: float | None = None  # Ω_b


@dataclass(frozen=True)
class Species:
    """The particles of one type other than dark matter, in one part."""

    type: int
    count: int
    mass: float  # their mean, or that of the first few; 0 if the file does not say


@dataclass(frozen=True)
class Part:
    path: Path
    header: Header
    count: int  # of dark matter
    mass: float | None  # of its first particle
    blocks: frozenset[str]  # of positions, velocities, ids and masses
    read: Callable[[str, slice], np.ndarray]  # rows of a block
    others: tuple[Species, ...] = ()


def require_sane(part: Part, scale_factor: float | None) -> Part:
    header = part.header
    if header.total == 0 and part.count == 0:
        raise InputError(f"{part.path} holds no dark matter (particles of type {DARK_MATTER}).")
    numbers = {"particle mass": part.mass, "1 + z": 1 + (header.redshift or 0), "box size": header.size}
    for name, value in (numbers | vars(header.units)).items():
        if value is not None and not 1e-30 < value < 1e30:
            raise InputError(f"{part.path}: the header's {name} is {value}, and must be a positive number.")
    if scale_factor and not math.isclose(scale_factor * (1 + (header.redshift or 0)), 1, rel_tol=1e-3):
        raise InputError(
            f"{part.path}: the header's redshift, {header.redshift}, does not match its scale factor, {scale_factor}."
        )
    return part


def stated_redshift(redshift: float | None, scale_factor: float | None) -> float | None:
    """Writers of initial conditions may fill in only one of the two, and leave the other out or at 0."""
    if redshift is None and scale_factor:
        return 1 / scale_factor - 1
    if redshift == 0 and scale_factor == 0:
        return None
    return redshift


def lacks(path: Path, field: str) -> InputError:
    return InputError(f"{path} holds no {field} for its dark matter, and dmreg needs them.")


def resolve_units(parts: list[Part], given: Units, name: Path) -> tuple[Box, Units]:
    """Where no unit is stated, only one of Gadget's two makes m N = Ω_m ρ_crit L³."""
    header = parts[0].header
    count = sum(part.count for part in parts)
    mass = next(part.mass for part in parts if part.count)
    others = [species for part in parts for species in part.others]
    units = header.units.filled_from(given)
    redshift = _redshift(header, given, name)
    missing = []
    if header.is_swift and not units.h:
        missing.append("h")
    if mass is None and not units.omega_m:
        missing.append("omega_m")
    if missing:
        raise InputError(
            f"{name} holds {count:,} particles at z = {redshift:g}, but states no {' and no '.join(missing)}, "
            f"so its units cannot be told. {HOW_TO_GIVE.format(' and '.join(missing))}"
        )
    with_h = units.h if header.is_swift and units.h else 1
    mass_unit = (units.mass_unit or GADGET_MASS_UNIT) * with_h
    length_units = [units.length_unit * with_h] if units.length_unit else GADGET_LENGTH_UNITS
    if header.size is None:
        length_units = [_unit_that_fills(parts, units.box_size, length_units, name)]
    elif mass is None and units.length_unit is None:
        raise InputError(f"{name} states neither masses nor units. {HOW_TO_GIVE.format('length_unit')}")
    for length_unit in length_units:
        size = header.size * length_unit if header.size else units.box_size or 0
        per_omega = CRITICAL_DENSITY * size**3 / count
        particle_mass = mass * mass_unit if mass else _dark_omega(header, others, units, name) * per_omega
        found = particle_mass / per_omega
        in_all = found + mass_unit * _companions_mass(others, particle_mass / mass_unit) / (count * per_omega)
        if _fits(found, in_all, header, units):
            box = Box(size, count, particle_mass, redshift, units.omega_m or in_all, units.h)
            return box, Units(length_unit, mass_unit, units.velocity_unit or 1.0, box.omega_m, box.h)
    tried = f"units of {units.length_unit:g} Mpc/h" if units.length_unit else "kpc/h or Mpc/h"
    wanted = f"Ω_m = {units.omega_m:g}" if units.omega_m else "a possible Ω_m"
    raise InputError(
        f"{name}: its units cannot be told, or it is a zoom simulation. With lengths in {tried} and masses in "
        f"{mass_unit:g} Msun/h, {count:,} particles of mass {mass or 0:g} in a box of "
        f"{header.size or units.box_size:g} do not give {wanted}. " + HOW_TO_GIVE.format("length_unit and mass_unit")
    )


def _redshift(header: Header, given: Units, name: Path) -> float:
    redshift = given.redshift if header.redshift is None else header.redshift
    if redshift is None:
        raise InputError(
            f"{name} states no redshift. Add `simulation.units.redshift: Z` to the spec, "
            "or give `dmreg predict` the param redshift."
        )
    return 0.0 if abs(redshift) < 1e-12 else redshift


def _fits(dark: float, in_all: float, header: Header, units: Units) -> bool:
    """Whether the density in dark matter, or that in particles of all kinds, is what Ω_m allows."""
    if not units.omega_m:
        return POSSIBLE_OMEGA_M[0] < in_all < POSSIBLE_OMEGA_M[1]
    least = LEAST_SHARE[header.has_gas, units.length_unit is not None]
    return least < dark / units.omega_m < MOST_SHARE or LEAST_TOTAL_SHARE < in_all / units.omega_m < MOST_SHARE


def _companions_mass(others: list[Species], dark_mass: float) -> float:
    """Of the gas, stars and neutrinos, in the file's unit."""
    return sum(one.count * one.mass for one in others if one.type == GAS or one.mass < HEAVIEST_COMPANION * dark_mass)


def _dark_omega(header: Header, others: list[Species], units: Units, name: Path) -> float:
    """The dark matter's part of Ω_m, for a file that gives its particles no mass."""
    omega_m = units.omega_m or 0
    if header.has_gas and header.baryons:
        return omega_m - header.baryons
    if header.has_gas or others:
        raise InputError(
            f"{name} holds no masses for its dark matter, and Ω_m cannot give them, since particles of other types "
            "share it. Use a full snapshot, or put the mass in the header's table of masses."
        )
    return omega_m


def _unit_that_fills(parts: list[Part], size: float | None, length_units: Sequence[float], name: Path) -> float:
    """The length unit in which the particles span a box whose size the user gave."""
    if size is None:
        raise InputError(
            f"{name} states no box size. Add `simulation.units.box_size: SIZE` to the spec, in Mpc/h, or give it to "
            "`dmreg inspect` as --box-size or to `dmreg predict` as the param box_size."
        )
    chunks = (part.read("positions", rows) for part in parts for rows in pieces(part.count))
    span = float(np.ptp([(chunk.min(), chunk.max()) for chunk in chunks]))
    # A lattice stops a spacing short of the box, and displaced particles may not have been wrapped.
    slack = 0.01 + 2 / sum(part.count for part in parts) ** (1 / 3)
    for unit in length_units:
        if abs(span * unit / size - 1) < slack:
            return unit
    raise InputError(
        f"{name} does not fill a box of {size:g} Mpc/h: its stored positions span {span:g}. "
        + HOW_TO_GIVE.format("the right box_size, or a length_unit,")
    )
