"""What every snapshot format says of itself, and how that becomes a box in dmreg's units."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ...specs.errors import InputError
from ...specs.units import CRITICAL_DENSITY
from ..box import Box

DARK_MATTER = 1  # Gadget's particle type
GADGET_MASS_UNIT = 1e10  # Msun/h
GADGET_LENGTH_UNITS = (1e-3, 1.0)  # kpc/h and Mpc/h
# The least share of Ω_m in dark matter, by whether there is gas and whether the units are stated. Where they are
# not, the bound must also catch lengths without h, which make the share h² times as large.
LEAST_SHARE = {(False, False): 0.75, (False, True): 0.5, (True, False): 0.5, (True, True): 0.2}
MOST_SHARE = 1.1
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

    def filled_from(self, other: "Units") -> "Units":
        return replace(other, **{name: value for name, value in vars(self).items() if value is not None})


@dataclass(frozen=True)
class Header:
    """What all the parts of a snapshot share, as stored."""

    format: str
    total: int  # modulo 2³²: the high words are junk in some real files
    parts: int
    redshift: float
    size: float
    units: Units
    has_gas: bool
    is_swift: bool = False  # its units have no h, and its velocities no √a


@dataclass(frozen=True)
class Part:
    path: Path
    header: Header
    count: int  # of dark matter
    mass: float | None  # of its first particle
    blocks: frozenset[str]  # of positions, velocities, ids and masses
    read: Callable[[str, slice], np.ndarray]  # rows of a block


def require_sane(part: Part, scale_factor: float | None) -> Part:
    header = part.header
    if header.total == 0 and part.count == 0:
        raise InputError(f"{part.path} holds no dark matter (particles of type {DARK_MATTER}).")
    numbers = {"particle mass": part.mass, "1 + z": 1 + header.redshift, "box size": header.size}
    for name, value in (numbers | vars(header.units)).items():
        if value is not None and not 1e-30 < value < 1e30:
            raise InputError(f"{part.path}: the header's {name} is {value}, and must be a positive number.")
    if scale_factor is not None and not math.isclose(scale_factor * (1 + header.redshift), 1, rel_tol=1e-3):
        raise InputError(
            f"{part.path}: the header's redshift, {header.redshift}, does not match its scale factor, {scale_factor}."
        )
    return part


def resolve_units(header: Header, count: int, mass: float | None, given: Units, name: Path) -> tuple[Box, Units]:
    """Where no unit is stated, only one of Gadget's two makes m N = Ω_m ρ_crit L³."""
    units = header.units.filled_from(given)
    if missing := ["h"] * (header.is_swift and not units.h) + ["omega_m"] * (mass is None and not units.omega_m):
        raise InputError(
            f"{name} holds {count:,} particles at z = {header.redshift:g}, but states no {' and no '.join(missing)}, "
            f"so its units cannot be told. {HOW_TO_GIVE.format(' and '.join(missing))}"
        )
    with_h = units.h if header.is_swift and units.h else 1
    mass_unit = (units.mass_unit or GADGET_MASS_UNIT) * with_h
    if mass is None and units.length_unit is None:
        raise InputError(f"{name} states neither masses nor units. {HOW_TO_GIVE.format('length_unit')}")
    for length_unit in [units.length_unit * with_h] if units.length_unit else GADGET_LENGTH_UNITS:
        size = header.size * length_unit
        per_omega = CRITICAL_DENSITY * size**3 / count
        particle_mass = mass * mass_unit if mass else (units.omega_m or 0) * per_omega
        found = particle_mass / per_omega
        shares = LEAST_SHARE[header.has_gas, units.length_unit is not None], MOST_SHARE
        low, high = (share * units.omega_m for share in shares) if units.omega_m else POSSIBLE_OMEGA_M
        if low < found < high:
            redshift = 0.0 if abs(header.redshift) < 1e-12 else header.redshift
            box = Box(size, count, particle_mass, redshift, units.omega_m or found, units.h)
            return box, Units(length_unit, mass_unit, units.velocity_unit or 1.0, box.omega_m, box.h)
    tried = f"units of {units.length_unit:g} Mpc/h" if units.length_unit else "kpc/h or Mpc/h"
    wanted = f"Ω_m = {units.omega_m:g}" if units.omega_m else "a possible Ω_m"
    raise InputError(
        f"{name}: its units cannot be told, or it is a zoom simulation. With lengths in {tried} and masses in "
        f"{mass_unit:g} Msun/h, {count:,} particles of mass {mass:g} in a box of {header.size:g} do not give {wanted}. "
        + HOW_TO_GIVE.format("length_unit and mass_unit")
    )
