"""A wide catalogue, cut round each of many centres as it is read."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from .catalogue import MIN_GALAXIES, Catalogue, catalogue_of, kept_rows, open_table, positions
from .layout import Layout
from .settings import Settings


@dataclass(frozen=True)
class Circle:
    name: str  # for messages
    ra: float  # degrees
    dec: float  # degrees
    radius: float  # degrees


@dataclass(frozen=True)
class Cutout:
    circle: Circle
    n_galaxies: int
    catalogue: Catalogue | None  # None if there are fewer than MIN_GALAXIES


def read_cutouts(
    path: Path, settings: Settings, circles: Sequence[Circle], needs_redshifts: bool = False
) -> Iterator[Cutout]:
    """One for each circle, in order. Each is checked and calibrated as if it were a file of its own."""
    table = open_table(path, settings)
    layout = Layout.of(table, settings, needs_redshifts)
    table = kept_rows(layout.labelled(table), layout)
    ra, dec = np.radians(positions(table, layout))
    for circle in circles:
        ra0, dec0 = np.radians([circle.ra, circle.dec])
        cosine = np.sin(dec) * np.sin(dec0) + np.cos(dec) * np.cos(dec0) * np.cos(ra - ra0)
        rows = table.rows(cosine >= np.cos(np.radians(circle.radius)))
        count = len(rows.places)
        yield Cutout(
            circle, count, catalogue_of(rows, settings, True, needs_redshifts) if count >= MIN_GALAXIES else None
        )
