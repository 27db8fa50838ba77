"""A real shear catalogue."""

from collections.abc import Mapping, Sequence

import numpy as np

from ...specs.errors import InputError
from .table import Table, plain_name

ALIASES = {
    "ra": ("ra", "ra_deg", "ALPHA_J2000", "RAJ2000"),
    "dec": ("dec", "dec_deg", "DELTA_J2000", "DEJ2000", "DECJ2000"),
    "g1": ("g1", "gamma1", "e1"),
    "g2": ("g2", "gamma2", "e2"),
    "weight": ("weight", "w", "weights"),
}
MIN_GALAXIES = 20
MAX_SHEAR = 20.0  # noisy estimates can pass 1, but values like 99 are a pipeline's mark for "no measurement"


def catalogue_of(table: Table, columns: Sequence[str] | Mapping[str, str] | None = None) -> dict[str, np.ndarray]:
    """ra and dec in degrees, g1, g2 and weight. `columns` is the spec's field."""
    found = {role: table.numbers(column) for role, column in column_numbers(table, columns).items()}
    weight = found.setdefault("weight", np.ones(len(table.places)))
    table.refuse(abs(found["dec"]) > 90, "dec is beyond ±90 degrees")
    table.refuse(abs(found["ra"]) > 360, "ra is beyond 360 degrees")
    table.refuse(weight < 0, "the weight is negative")
    table.refuse((weight > 0) & (np.hypot(found["g1"], found["g2"]) > MAX_SHEAR), f"the shear is above {MAX_SHEAR:g}")
    if np.count_nonzero(weight) < MIN_GALAXIES:
        raise InputError(f"{table.path} has {np.count_nonzero(weight)} galaxies with weight, and needs {MIN_GALAXIES}.")
    return found


def column_numbers(table: Table, columns: Sequence[str] | Mapping[str, str] | None) -> dict[str, int]:
    """A header that names the columns wins over their order."""
    if isinstance(columns, Mapping):
        wanted = [
            role for role in ALIASES if role in columns or role != "weight" or table.find(*ALIASES[role]) is not None
        ]
        return {role: table.require(*([columns[role]] if role in columns else ALIASES[role])) for role in wanted}
    named = {role: column for role, aliases in ALIASES.items() if (column := table.find(*aliases)) is not None}
    if columns is None:
        if not table.names:
            raise InputError(
                f"{table.path} has no header. Say what its columns are: `columns: [ra, dec, g1, g2, weight]`."
            )
        return named | {role: table.require(*ALIASES[role]) for role in ALIASES if role != "weight"}
    plain = [plain_name(name) for name in columns]
    listed = {
        role: plain.index(name) for role in ALIASES for name in map(plain_name, ALIASES[role][::-1]) if name in plain
    }
    if missing := [role for role in ALIASES if role not in listed and role != "weight"]:
        raise InputError(f"`columns` lacks {', '.join(missing)}. To give a header's own names, write {{ra: NAME, …}}.")
    if set(listed) <= set(named):
        return {role: named[role] for role in listed}
    if len(columns) != len(table.columns):
        raise InputError(f"{table.path} has {len(table.columns)} columns, but `columns` lists {len(columns)}.")
    if clash := [role for role in listed if named.get(role, listed[role]) != listed[role]]:
        raise InputError(f"{table.path}: its header and `columns` disagree on which column is {clash[0]}.")
    return listed
