"""Which column of a catalogue is which. A name in the spec beats a guess."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from ....specs.errors import InputError
from ..tables.columns import Question, Table, plain_name
from .settings import Settings

ALIASES = {
    "ra": ("ra", "ra_deg", "ALPHA_J2000", "RAJ2000", "_RAJ2000", "RA_ICRS", "i_ra", "coord_ra", "ra_rad"),
    "dec": (
        *("dec", "dec_deg", "DELTA_J2000", "DEJ2000", "DECJ2000", "DE_ICRS", "DEdeg", "decl"),
        *("i_dec", "coord_dec", "dec_rad"),
    ),
    "g1": ("g1", "gamma1", "shear1", "e1"),
    "g2": ("g2", "gamma2", "shear2", "e2"),
    "weight": ("weight", "w", "weights", "ishape_hsm_regauss_derived_shape_weight", "i_hsmshaperegauss_derived_weight"),
}
ROLES = (*ALIASES, "m", "z")  # m and z are never guessed, since a magnitude may have either name
REQUIRED = ("ra", "dec", "g1", "g2")
SHEAR_NAME = re.compile(r"(reduced)?(g|gamma|shear)([12]|\[[01]\])")
FIRST_SHAPE = re.compile(r"(.*[_ ])?(g|e|gamma|shear|ell|ellipticity|eps|epsilon)(_?1|\[0\])", re.IGNORECASE)
NO_GALAXY_SHAPE = re.compile(r"psf|star|err|sig|cov|var|bias", re.IGNORECASE)


def is_named_as_shear(name: str) -> bool:
    return bool(SHEAR_NAME.fullmatch(plain_name(name)))


def named_table(table: Table, columns: Sequence[str] | Mapping[str, str] | None) -> Table:
    """A table with no header takes its names from a list of `columns`."""
    if table.names:
        return table
    if columns is None or isinstance(columns, Mapping):
        raise Question(f"{table.path} has no header. Say what its columns are: `columns: [ra, dec, g1, g2, weight]`.")
    _require_width(table, columns)
    return replace(table, names=list(columns))


def find_roles(table: Table, settings: Settings, needs_redshifts: bool = False) -> dict[str, int]:
    """The column of each role that has one. A list names unused columns too, so its z counts only if it is needed."""
    columns = settings.columns
    if columns is None or isinstance(columns, Mapping):
        roles = _mapped(table, columns or {}, settings.ignore)
    else:
        has_redshifts = needs_redshifts and "z" not in settings.ignore
        roles = _listed(table, columns, [role for role in ROLES if role != "z" or has_redshifts])
    for role, column in roles.items():
        if other := next((other for other in roles if other != role and roles[other] == column), None):
            raise InputError(f"{table.path}: {table.name(column)} cannot be both {role} and {other}.")
    return {role: roles[role] for role in ROLES if role in roles}


def _mapped(table: Table, given: Mapping[str, str], ignored: Sequence[str]) -> dict[str, int]:
    if unknown := [role for role in given if role not in ROLES]:
        raise InputError(f"`columns` has no role {unknown[0]}. Choose from {', '.join(ROLES)}.")
    given = dict(given)
    if "g1" in given and given["g1"] == given.get("g2") and table.find(f"{given['g1']}[0]") is not None:
        given |= {"g1": f"{given['g1']}[0]", "g2": f"{given['g1']}[1]"}
    roles = {role: table.require(name) for role, name in given.items()}
    taken = {*roles.values(), *(table.find(name) for name in ignored)}
    free = replace(table, names=["" if column in taken else name for column, name in enumerate(table.names)])
    if "g1" not in roles and "g2" not in roles:
        roles |= _shape_pair(free)
    for role in ("ra", "dec", "weight"):
        if role not in roles and (column := _guess(free, role)) is not None:
            roles[role] = column
    for role, other in (("g1", "g2"), ("g2", "g1")):
        if role not in roles and other in roles:
            column = free.find(_partner(table.name(roles[other])), *ALIASES[role])
            if column is not None:
                roles[role] = column
    if missing := [role for role in REQUIRED if role not in roles]:
        line = ", ".join(f"{role}: NAME" for role in missing)
        raise Question(
            f"{table.path} has no column that is plainly {' or '.join(missing)}. {table.contents}. "
            f"Name them with `columns: {{{line}}}`."
        )
    return roles


def _guess(table: Table, role: str) -> int | None:
    try:
        return table.find(*ALIASES[role])
    except InputError as error:
        raise Question(f"{error} Choose one with `columns: {{{role}: NAME}}`.") from None


def _partner(name: str) -> str:
    """The name of a shape's other component."""
    if name.endswith("[0]"):
        return name.removesuffix("[0]") + "[1]"
    return re.sub(r"[12](?=\D*$)", lambda digit: "2" if digit[0] == "1" else "1", name)


def _shape_pair(table: Table) -> dict[str, int]:
    """The pair with a usual name, or else the only pair that is named like a galaxy's shape."""
    for first, second in zip(ALIASES["g1"], ALIASES["g2"], strict=True):
        g1, g2 = table.find(first), table.find(second)
        if g1 is not None and g2 is not None:
            return {"g1": g1, "g2": g2}
    firsts = [name for name in table.names if FIRST_SHAPE.fullmatch(name) and not NO_GALAXY_SHAPE.search(name)]
    firsts = [name for name in firsts if _partner(name) in table.names]
    if len(firsts) != 1:
        return {}
    return {"g1": table.names.index(firsts[0]), "g2": table.names.index(_partner(firsts[0]))}


def _listed(table: Table, columns: Sequence[str], roles: Sequence[str]) -> dict[str, int]:
    """A header that names the columns wins over their order."""
    listing = replace(table, names=list(columns))
    listed = {role: listing.find(*ALIASES.get(role, (role,))) for role in roles if role not in ("g1", "g2")}
    listed = {role: column for role, column in listed.items() if column is not None} | _shape_pair(listing)
    if missing := [role for role in REQUIRED if role not in listed]:
        raise InputError(f"`columns` lacks {', '.join(missing)}. To give a header's own names, write {{ra: NAME, …}}.")
    found = {role: table.find(columns[place], *ALIASES.get(role, ())) for role, place in listed.items()}
    named = {role: column for role, column in found.items() if column is not None}
    if len(named) == len(listed):
        return named
    _require_width(table, columns)
    if clash := [role for role in named if named[role] != listed[role]]:
        raise InputError(f"{table.path}: its header and `columns` disagree on which column is {clash[0]}.")
    return listed


def _require_width(table: Table, columns: Sequence[str]) -> None:
    if len(columns) != len(table.columns):
        raise InputError(f"{table.path} has {len(table.columns)} columns, but `columns` lists {len(columns)}.")
