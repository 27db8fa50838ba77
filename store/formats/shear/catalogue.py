"""From a user's table to calibrated shears."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ....specs.conditions import Condition
from ....specs.errors import InputError
from ..table import choose_table
from ..tables.columns import Question, Table
from ..tables.selection import select
from . import questions
from .roles import find_roles, is_named_as_shear, named_table
from .settings import Settings

MIN_GALAXIES = 20
CALIBRATION_RANGE = (0.05, 20)


@dataclass(frozen=True)
class Catalogue:
    galaxies: dict[str, np.ndarray]  # ra and dec in degrees, the reduced shear g1 and g2, and a positive weight
    rows: int  # in the table, kept or not
    used: dict[str, str]  # the column of each role, and of the response
    selected_by: list[str]
    unused: list[str]
    shapes: str | None
    calibration: float  # the shapes were divided by it

    @property
    def summary(self) -> str:
        used = [name if name == role else f"{name} as {role}" for role, name in self.used.items()]
        used += [f"{name} to choose rows" for name in self.selected_by]
        text = f"Kept {len(self.galaxies['ra']):,} of {self.rows:,} rows. Columns used: {', '.join(used)}. "
        text += f"Left unused: {', '.join(self.unused) or 'none'}."
        if self.calibration != 1:
            text += f" The shapes were divided by {self.calibration:.4g} to give shear."
        return text


def open_table(path: Path, settings: Settings) -> Table:
    """The table of a file that holds the galaxies."""

    def has_galaxies(table: Table) -> bool:
        try:
            find_roles(table, settings)
        except InputError:
            return False
        return True

    return choose_table(path, None if settings.table is None else str(settings.table), has_galaxies)


def catalogue_of(table: Table, settings: Settings, needs_shear: bool = True) -> Catalogue:
    """It asks all its questions at once. Without `needs_shear`, shapes of an unknown kind are left as they are."""
    table = named_table(table, settings.columns)
    roles = find_roles(table, settings)
    if isinstance(settings.response, str):
        roles["response"] = table.require(settings.response)
    if unknown := set(settings.units) - {"ra", "dec"}:
        raise InputError(
            f"`units` names {', '.join(sorted(unknown))}, but a catalogue takes units only for ra and dec."
        )
    table = table.with_units({roles[role]: unit for role, unit in settings.units.items()})
    conditions = [Condition.parse(written) for written in settings.where]
    kept = _weighted_rows(select(table, conditions), roles)
    selecting = list(dict.fromkeys(table.require(condition.column) for condition in conditions))
    unused = [column for column in range(len(table.names)) if column not in (*roles.values(), *selecting)]
    ignored = {column for name in settings.ignore for column in _columns_named(table, name)}
    if both := ignored & set(roles.values()):
        raise InputError(f"{table.path}: {table.name(min(both))} is both used and in `ignore`.")

    ra, dec = kept.degrees(roles["ra"], "hourangle"), kept.degrees(roles["dec"], "deg")
    kept.refuse(abs(dec) > 90, "dec is beyond ±90 degrees")
    kept.refuse(abs(ra) > 360, "ra is beyond 360 degrees")
    shapes = settings.shapes
    if shapes is None and all(is_named_as_shear(table.name(roles[role])) for role in ("g1", "g2")):
        shapes = "shear"
    asked = list(_about_galaxies(kept, roles, ra, dec, unused, shapes, settings))
    asked += questions.about_unused(kept, roles, [column for column in unused if column not in ignored], settings)
    if shapes is None and (needs_shear or asked):
        asked.insert(0, questions.about_shapes(table, roles))
    if asked:
        raise Question("\n  ".join([f"{table.path} leaves open what would bias a mass. Under `skies`:", *asked]))

    weight = kept.numbers(roles["weight"], None) if "weight" in roles else np.ones(len(ra))
    first, second = kept.numbers(roles["g1"]), kept.numbers(roles["g2"])
    calibration = _calibration(kept, roles, first**2 + second**2, weight, shapes, settings.response)
    return Catalogue(
        {"ra": ra, "dec": dec, "g1": first / calibration, "g2": second / calibration, "weight": weight},
        len(table.places),
        {role: table.name(column) for role, column in roles.items()},
        [table.name(column) for column in selecting],
        [table.name(column) for column in unused],
        shapes,
        calibration,
    )


def _columns_named(table: Table, name: str) -> list[int]:
    """A vector's name stands for all its components."""
    components = [column for column, other in enumerate(table.names) if other.startswith(f"{name}[")]
    return components or [table.require(name)]


def _weighted_rows(table: Table, roles: Mapping[str, int]) -> Table:
    """A row of weight 0 may hold anything."""
    if "weight" in roles:
        name, weight = table.name(roles["weight"]), table.values(roles["weight"])
        for bad, fault in ((~np.isfinite(weight), "not a finite number"), (weight < 0, "negative")):
            if bad.any():
                raise Question(
                    f"{table.path}: {name} is {fault} in {table.located(bad)}. "
                    f"Mend them, or leave them out with `where: [{questions.quoted(f'{name} > 0')}]`."
                )
        table = table.rows(weight > 0)
    if len(table.places) < MIN_GALAXIES:
        raise InputError(f"{table.path} has {len(table.places)} galaxies with weight, and needs {MIN_GALAXIES}.")
    return table


def _about_galaxies(
    table: Table,
    roles: Mapping[str, int],
    ra: np.ndarray,
    dec: np.ndarray,
    unused: list[int],
    shapes: str | None,
    settings: Settings,
) -> Iterator[str]:
    for role in ("g1", "g2"):
        yield from questions.about_values(table, roles[role], questions.MAX_SHAPE[shapes or "shear"], settings)
    if "m" in roles:
        yield from questions.about_values(table, roles["m"], questions.MAX_BIAS, settings, may_pile=True)
    if "response" in roles:
        yield from questions.about_values(table, roles["response"], np.inf, settings, may_pile=True)
        yield from questions.about_responses(table, roles["response"], settings)
    if about_angles := list(questions.about_angles(table, roles, ra, dec)):
        yield from about_angles  # until that is settled, no separation is known
        return
    galaxies = np.stack([ra, dec, table.values(roles["g1"]), table.values(roles["g2"])], axis=1)
    yield from questions.about_repeats(table, galaxies, unused, settings)


def _calibration(
    table: Table,
    roles: Mapping[str, int],
    squared_shapes: np.ndarray,
    weight: np.ndarray,
    shapes: str | None,
    given_response: float | str | None,
) -> float:
    """⟨shape⟩ / g = ⟨response⟩ (1 + ⟨m⟩), in weighted means: one galaxy's values are too noisy to divide by.

    The response of distortions is 2R, with R = 1 − ⟨|e|²⟩/2 (Bernstein and Jarvis 2002).
    """
    if isinstance(given_response, str):
        response = np.average(table.numbers(roles["response"]), weights=weight)
    elif given_response is not None:
        response = given_response
    elif shapes == "distortion":
        response = 2 - np.average(squared_shapes, weights=weight)
    else:
        response = 1
    bias = np.average(table.numbers(roles["m"]), weights=weight) if "m" in roles else 0
    least, most = CALIBRATION_RANGE
    if not (least <= response <= most and abs(bias) < 0.6):
        raise InputError(
            f"{table.path}: the mean response is {response:.3g} and the mean m is {bias:.3g}. A response lies between "
            f"{least:g} and {most:g}, and m near 0, since ⟨shape⟩ = response × (1 + m) × g."
        )
    return float(response * (1 + bias))
