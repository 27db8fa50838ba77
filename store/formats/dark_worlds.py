"""The files of the Observing Dark Worlds competition: skies, halo counts, truth and predictions."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np

from ...specs.errors import InputError
from ...specs.units import MAX_HALOS
from .table import read_table
from .tables.columns import Question, Table

SIDE = 4200.0  # px
Value = TypeVar("Value")


@dataclass(frozen=True)
class Truth:
    halos: np.ndarray  # (halos, 2) px
    reference: np.ndarray  # the centre of mass
    masses: np.ndarray | None = None  # M200c in Msun/h, which the competition's files do not give


def position_columns(table: Table) -> dict[str, int]:
    return {axis: table.require(axis, f"{axis}_px", f"{axis}_arcsec", f"{axis}_arcmin") for axis in "xy"}


def galaxies_of(table: Table, units: Mapping[str, str] | None = None) -> np.ndarray:
    """x and y in px, e1 and e2, (4, galaxies). `units` gives those of x and y, where the table does not."""
    positions = position_columns(table)
    if unknown := set(units or ()) - set(positions):
        raise InputError(f"`units` names {', '.join(sorted(unknown))}, but such a sky takes units only for x and y.")
    table = table.with_units({positions[axis]: unit for axis, unit in (units or {}).items()})
    x, y = (table.numbers(column, "px") for column in positions.values())
    e1, e2 = (table.numbers(table.require(name)) for name in ("e1", "e2"))
    for axis, places in (("x", x), ("y", y)):
        if not table.unit(positions[axis]) and np.ptp(places) < SIDE / 4:
            likely = "arcmin" if np.ptp(places) <= 3 else "arcsec"
            raise Question(
                f"{table.path}: {axis} spans only {np.ptp(places):.4g}, in a field of {SIDE:g} px (3′). "
                f"Give its unit, as with `units: {{x: {likely}, y: {likely}}}`, or px if that is right."
            )
    # A galaxy on the edge may be rounded past it by a conversion.
    x, y = (np.where(np.isclose(places, SIDE, rtol=1e-7), SIDE, places) for places in (x, y))
    table.refuse((np.minimum(x, y) < 0) | (np.maximum(x, y) > SIDE), f"a galaxy is outside the field of {SIDE:g} px")
    table.refuse(np.hypot(e1, e2) > 1.001, "an ellipticity is above 1")
    return np.stack([x, y, e1, e2])


def plain_sky(name: str) -> str:
    """`Training_Sky7`, `sky7` and `7` are all Sky7."""
    numbered = re.fullmatch(r"(?:.*sky)?[ _]?(\d+)", name.strip(), re.IGNORECASE)
    return f"Sky{int(numbered[1])}" if numbered else name.strip()


def for_skies(values: Mapping[str, Value], skies: Iterable[str], path: Path) -> dict[str, Value]:
    skies = list(skies)
    if missing := [sky for sky in skies if sky not in values]:
        listed = ", ".join(missing[:5]) + (", …" if len(missing) > 5 else "")
        raise InputError(f"{path} is missing {len(missing)} of the {len(skies)} skies: {listed}.")
    return {sky: values[sky] for sky in skies}


def read_counts(path: Path) -> dict[str, int]:
    table = read_table(path, "SkyId", "sky")
    return dict(zip(_skies(table), _counts(table).tolist(), strict=True))


def read_truth(path: Path) -> dict[str, Truth]:
    table = read_table(path, "SkyId", "sky")
    counts = _counts(table)
    references = np.stack([table.numbers(table.require(name), "px") for name in ("x_ref", "y_ref")], axis=1)
    rows = zip(_skies(table), _slots(table, counts.max()), counts, references, strict=True)
    return {sky: Truth(slots[:count], reference) for sky, slots, count, reference in rows}


def read_predictions(path: Path) -> dict[str, np.ndarray]:
    """Each sky's positions (slots, 2), from a submission or from dmreg's table of sky, halo, x and y."""
    table = read_table(path, "SkyId", "sky")
    if (halo := table.find("halo")) is None:
        possible = range(1, MAX_HALOS + 1)
        slots = sum(table.find(f"pred_x{slot}", f"halo_x{slot}", f"x{slot}") is not None for slot in possible)
        return dict(zip(_skies(table), _slots(table, max(slots, 1)), strict=True))
    skies = np.array(_skies(table, distinct=False))
    order = np.argsort(table.numbers(halo), kind="stable")
    places = np.stack([table.numbers(table.require(axis), "px") for axis in "xy"], axis=1)[order]
    return {sky: places[skies[order] == sky] for sky in set(skies.tolist())}


def _skies(table: Table, distinct: bool = True) -> list[str]:
    skies = [plain_sky(name) for name in table.texts(table.require("SkyId", "sky"))]
    if distinct:
        repeated = np.ones(len(skies), bool)
        repeated[np.unique(skies, return_index=True)[1]] = False
        table.refuse(repeated, "a sky is listed again")
    return skies


def _counts(table: Table) -> np.ndarray:
    counts = table.numbers(table.require("numberHalos", "halos"))
    table.refuse(~np.isin(counts, range(MAX_HALOS + 1)), f"the number of halos is not 0 to {MAX_HALOS}")
    return counts.astype(int)


def _slots(table: Table, count: int) -> np.ndarray:
    """(skies, count, 2)."""
    names = [f"{axis}{slot + 1}" for slot in range(count) for axis in "xy"]
    columns = [table.numbers(table.require(f"pred_{name}", f"halo_{name}", name), "px") for name in names]
    return np.array(columns).T.reshape(len(table.places), count, 2)
