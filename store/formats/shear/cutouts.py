"""A wide catalogue, cut round each of many centres as it is read."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..table import choose_source
from ..tables.columns import Table
from ..tables.pieces import Source
from . import questions
from .catalogue import (
    MIN_GALAXIES,
    Catalogue,
    about_measurements,
    about_repeats,
    ask,
    calibrated,
    has_galaxies,
    kept_rows,
    positions,
)
from .circles import Circle, SkyIndex
from .layout import Layout
from .nearby import gather
from .settings import Settings


@dataclass(frozen=True)
class Cutout:
    circle: Circle
    n_galaxies: int  # that meet `where` and have weight
    catalogue: Catalogue | None  # None if they are fewer than MIN_GALAXIES


def read_cutouts(
    path: Path, settings: Settings, circles: Sequence[Circle], needs_redshifts: bool = False
) -> Iterator[Cutout]:
    """One for each circle, in order, calibrated as if it were a file of its own.

    Every check is made before the first is given. Of a row that lies in no circle, only the position is checked.
    """
    source = choose_source(path, settings.label, lambda table: has_galaxies(table, settings))
    return cut_source(source, settings, circles, needs_redshifts)


def cut_source(
    source: Source, settings: Settings, circles: Sequence[Circle], needs_redshifts: bool
) -> Iterator[Cutout]:
    layout = Layout.of(source.outline, settings, needs_redshifts)
    outline = layout.labelled(source.outline)
    suspects = [column for column in layout.questioned if questions.may_matter(outline.name(column))]
    nearby = gather(source, layout, circles, {*layout.roles.values(), *layout.selecting, *suspects})
    table, is_kept = nearby.table, _is_kept(nearby.table, layout)
    ra, dec = (table.converted(layout.roles[role], "deg") for role in ("ra", "dec"))
    index = SkyIndex(ra, dec)
    del ra, dec

    def rows_in(circle: Circle) -> tuple[Table, int]:
        """The kept rows, and the number of all."""
        rows = index.within(circle)
        return _near(table.rows(rows[is_kept[rows]]), circle), len(rows)

    measured, unused = _about_all(table, is_kept, layout)
    if measured or nearby.about_angles:
        ask(outline, layout, [*measured, *nearby.about_angles, *unused])
    for circle in circles:
        field, _ = rows_in(circle)
        if len(field.places) >= MIN_GALAXIES and (asked := _about_field(field, source, layout, circle)):
            ask(field, layout, [*asked, *unused])
    ask(outline, layout, unused)

    for circle in circles:
        field, rows = rows_in(circle)
        count = len(field.places)
        catalogue = calibrated(field, layout, *positions(field, layout), rows) if count >= MIN_GALAXIES else None
        yield Cutout(circle, count, catalogue)


def _near(table: Table, circle: Circle) -> Table:
    """Its messages name the circle."""
    return replace(table, path=Path(f"{table.path} near {circle.name}"))


def _is_kept(table: Table, layout: Layout) -> np.ndarray:
    is_kept = np.zeros(len(table.places), bool)
    if len(table.places):
        deciding = table.only(
            {*layout.selecting, *(column for role, column in layout.roles.items() if role == "weight")}
        )
        is_kept[np.searchsorted(table.places, kept_rows(deciding, layout).places)] = True
    return is_kept


def _about_all(table: Table, is_kept: np.ndarray, layout: Layout) -> tuple[list[str], list[str]]:
    """The questions of the measurements, and of the unused columns. A flag may differ only between fields."""
    if not is_kept.any():
        return [], []
    kept = table if is_kept.all() else table.rows(is_kept)
    positions(kept, layout)
    unused = questions.about_unused(kept, layout.roles, layout.questioned, layout.settings)
    return list(about_measurements(kept, layout)), list(unused)


def _about_field(field: Table, source: Source, layout: Layout, circle: Circle) -> list[str]:
    """A pile that biases one field may be a tiny share of all."""
    asked = list(about_measurements(field, layout))
    if any(about_repeats(field, layout, *positions(field, layout))):
        # A column that was left unread may tell the copies apart.
        whole = kept_rows(gather(source, layout, [circle], range(len(field.columns))).table, layout)
        asked += about_repeats(whole, layout, *positions(whole, layout))
    return asked
