"""From a user's table to calibrated shears."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ....specs.errors import InputError
from ..table import choose_table
from ..tables.columns import Question, Table
from ..tables.selection import select
from . import questions
from .layout import Layout
from .roles import find_roles
from .settings import Settings

MIN_GALAXIES = 20
CALIBRATION_RANGE = (0.05, 20)


@dataclass(frozen=True)
class Catalogue:
    """`galaxies` has ra and dec in degrees, the reduced shear g1 and g2, and a positive weight.

    It has z if a column gives redshifts. It has `calibration` if a column gives m or the response: each galaxy's own
    response × (1 + m), over the number that all shapes were divided by. So under any other weights, ⟨g1⟩ is the true
    shear times ⟨calibration⟩. One galaxy's value may be too noisy to divide by.
    """

    galaxies: dict[str, np.ndarray]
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
    return choose_table(path, settings.label, lambda table: has_galaxies(table, settings))


def has_galaxies(table: Table, settings: Settings) -> bool:
    try:
        find_roles(table, settings)
    except InputError:
        return False
    return True


def catalogue_of(
    table: Table, settings: Settings, needs_shear: bool = True, needs_redshifts: bool = False
) -> Catalogue:
    """It asks all its questions at once. Without `needs_shear`, shapes of an unknown kind are left as they are.

    Set `needs_redshifts` if nothing else gives the sources' redshifts. Only then is a z in a *list* of columns used.
    """
    layout = Layout.of(table, settings, needs_redshifts)
    kept = kept_rows(layout.labelled(table), layout)
    if len(kept.places) < MIN_GALAXIES:
        raise InputError(f"{table.path} has {len(kept.places)} galaxies with weight, and needs {MIN_GALAXIES}.")
    ra, dec = positions(kept, layout)
    asked = list(about_measurements(kept, layout))
    # Until the angles' unit is settled, no separation is known.
    asked += list(questions.about_angles(kept, layout.roles, ra, dec)) or about_repeats(kept, layout, ra, dec)
    asked += questions.about_unused(kept, layout.roles, layout.questioned, settings)
    ask(kept, layout, asked, needs_shear)
    return calibrated(kept, layout, ra, dec, len(table.places))


def kept_rows(table: Table, layout: Layout, may_be_empty: bool = False) -> Table:
    """Those that meet `where` and have weight. The others may hold anything."""
    table = select(table, layout.conditions, may_be_empty)
    if "weight" not in layout.roles:
        return table
    name, weight = table.name(layout.roles["weight"]), table.values(layout.roles["weight"])
    for bad, fault in ((~np.isfinite(weight), "not a finite number"), (weight < 0, "negative")):
        if bad.any():
            raise Question(
                f"{table.path}: {name} is {fault} in {table.located(bad)}. "
                f"Mend them, or leave them out with `where: [{questions.quoted(f'{name} > 0')}]`."
            )
    return table.rows(weight > 0)


def positions(table: Table, layout: Layout) -> tuple[np.ndarray, np.ndarray]:
    """ra and dec in degrees."""
    return table.position(layout.roles["ra"], layout.roles["dec"])


def about_measurements(table: Table, layout: Layout) -> Iterator[str]:
    roles, settings = layout.roles, layout.settings
    for role in ("g1", "g2"):
        yield from questions.about_values(table, roles[role], questions.MAX_SHAPE[layout.shapes or "shear"], settings)
    if "m" in roles:
        yield from questions.about_values(table, roles["m"], questions.MAX_BIAS, settings, may_pile=True)
    if "response" in roles:
        yield from questions.about_values(table, roles["response"], np.inf, settings, may_pile=True)
        yield from questions.about_responses(table, roles["response"], settings)
    if "z" in roles:
        yield from questions.about_redshifts(table, roles["z"], settings)


def about_repeats(table: Table, layout: Layout, ra: np.ndarray, dec: np.ndarray) -> Iterator[str]:
    galaxies = np.stack([ra, dec, table.values(layout.roles["g1"]), table.values(layout.roles["g2"])], axis=1)
    return questions.about_repeats(table, galaxies, layout.unused, layout.settings)


def ask(table: Table, layout: Layout, about_rows: Sequence[str], needs_shear: bool = True) -> None:
    """Raises these questions, if there are any, with those that the header leaves open."""
    asked = list(about_rows)
    if layout.lacks_redshifts:
        asked.append(questions.about_missing_redshifts(table, layout.roles, layout.settings))
    if layout.shapes is None and (needs_shear or asked):
        asked.insert(0, questions.about_shapes(table, layout.roles))
    if asked:
        raise Question("\n  ".join([f"{table.path} leaves open what would bias a mass. Under `skies`:", *asked]))


def calibrated(table: Table, layout: Layout, ra: np.ndarray, dec: np.ndarray, rows: int) -> Catalogue:
    """⟨shape⟩ / g = ⟨response⟩ (1 + ⟨m⟩), in weighted means: one galaxy's values are too noisy to divide by."""
    roles = layout.roles
    weight = table.numbers(roles["weight"], None) if "weight" in roles else np.ones(len(ra))
    first, second = table.numbers(roles["g1"]), table.numbers(roles["g2"])
    if "response" in roles:
        responses = table.numbers(roles["response"])
        response = float(np.average(responses, weights=weight))
    else:
        responses = response = _common_response(layout, first**2 + second**2, weight)
    biases = table.numbers(roles["m"]) if "m" in roles else np.zeros(len(ra))
    bias = float(np.average(biases, weights=weight))
    least, most = CALIBRATION_RANGE
    if not (least <= response <= most and abs(bias) < 0.6):
        raise InputError(
            f"{table.path}: the mean response is {response:.3g} and the mean m is {bias:.3g}. A response lies between "
            f"{least:g} and {most:g}, and m near 0, since ⟨shape⟩ = response × (1 + m) × g."
        )
    calibration = response * (1 + bias)
    galaxies = {"ra": ra, "dec": dec, "g1": first / calibration, "g2": second / calibration, "weight": weight}
    if "z" in roles:
        galaxies["z"] = table.numbers(roles["z"])
    if "m" in roles or "response" in roles:
        galaxies["calibration"] = responses * (1 + biases) / calibration
    return Catalogue(
        galaxies,
        rows,
        {role: table.name(column) for role, column in roles.items()},
        [table.name(column) for column in layout.selecting],
        [table.name(column) for column in layout.unused],
        layout.shapes,
        calibration,
    )


def _common_response(layout: Layout, squared_shapes: np.ndarray, weight: np.ndarray) -> float:
    """That of distortions is 2R, with R = 1 − ⟨|e|²⟩/2 (Bernstein and Jarvis 2002)."""
    if layout.settings.response is not None:
        return float(layout.settings.response)
    if layout.shapes == "distortion":
        return float(2 - np.average(squared_shapes, weights=weight))
    return 1.0
