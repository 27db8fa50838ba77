"""A wide catalogue, cut round each of many centres as it is read."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ..table import choose_source
from ..tables.columns import Table
from ..tables.pieces import Source, source_of
from . import questions
from .catalogue import (
    MIN_GALAXIES,
    Catalogue,
    about_measurements,
    about_repeats,
    ask,
    calibrated,
    has_galaxies,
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

    All questions are asked before the first is given. Of a row that lies in no circle, only the position is checked.
    """
    source = choose_source(path, settings.label, lambda table: has_galaxies(table, settings))
    return _cut(source, settings, circles, needs_redshifts)


def cut_table(
    table: Table, settings: Settings, circles: Sequence[Circle], needs_redshifts: bool = False
) -> Iterator[Cutout]:
    """As `read_cutouts`, for a table in memory."""
    return _cut(source_of(table), settings, circles, needs_redshifts)


def _cut(source: Source, settings: Settings, circles: Sequence[Circle], needs_redshifts: bool) -> Iterator[Cutout]:
    layout = Layout.of(source.outline, settings, needs_redshifts)
    outline = layout.labelled(source.outline)
    suspects = [column for column in layout.questioned if questions.may_matter(outline.name(column))]
    nearby = gather(source, layout, circles, {*layout.roles.values(), *layout.selecting, *suspects})
    table = nearby.table
    asked, unused = list(nearby.about_angles), []
    if len(table.places):  # over all fields at once, since a flag may differ only between them
        asked += about_measurements(table, layout)
        unused += questions.about_unused(table, layout.roles, layout.questioned, settings)
    index = SkyIndex(*positions(table, layout))
    if asked:
        ask(outline, layout, [*asked, *unused])
    for circle in circles:
        field = _field(table, index, circle)
        if len(field.places) >= MIN_GALAXIES and (asked := _about_field(field, source, layout, circle)):
            ask(field, layout, [*asked, *unused])
    ask(outline, layout, unused)

    for circle, rows in zip(circles, nearby.rows, strict=True):
        field = _field(table, index, circle)
        count = len(field.places)
        catalogue = calibrated(field, layout, *positions(field, layout), rows) if count >= MIN_GALAXIES else None
        yield Cutout(circle, count, catalogue)


def _field(table: Table, index: SkyIndex, circle: Circle) -> Table:
    """The circle's rows. Their messages name it."""
    return replace(table.rows(index.within(circle)), path=Path(f"{table.path} near {circle.name}"))


def _about_field(field: Table, source: Source, layout: Layout, circle: Circle) -> list[str]:
    """A pile that biases one field may be a tiny share of all."""
    asked = list(about_measurements(field, layout))
    if any(about_repeats(field, layout, *positions(field, layout))):
        # A column that was left unread may tell the copies apart.
        whole = gather(source, layout, [circle], range(len(field.columns))).table
        asked += about_repeats(whole, layout, *positions(whole, layout))
    return asked
