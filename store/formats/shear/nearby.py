"""The rows of a wide catalogue that lie near some centres, gathered piece by piece."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..table import read_pieces
from ..tables.columns import Table
from ..tables.pieces import Source
from . import questions
from .catalogue import MIN_GALAXIES, kept_rows
from .circles import Circle, SkyIndex
from .layout import Layout

LEAST_JOINED = 2**18  # rows


@dataclass(frozen=True)
class Nearby:
    table: Table  # the rows that meet `where` and have weight
    rows: list[int]  # in each circle, kept or not
    about_angles: list[str]  # the questions of their unit, which only the whole file can raise


def gather(source: Source, layout: Layout, circles: Sequence[Circle], columns: Collection[int]) -> Nearby:
    """Only `columns` are read. Angles written as h:m:s or d:m:s become degrees."""
    ra_column, dec_column = layout.roles["ra"], layout.roles["dec"]
    sexagesimal: set[int] = set()
    rows = np.zeros(len(circles), int)
    pieces, all_ra, all_dec = [], [], []
    for piece in map(layout.labelled, read_pieces(source, columns)):
        sexagesimal |= {column for column in (ra_column, dec_column) if piece.is_sexagesimal(column)}
        for column in sexagesimal:
            piece = piece.with_degrees(column, "hourangle" if column == ra_column else "deg")
        piece = _with_numbers(piece, layout.roles.values())
        ra, dec = (piece.converted(column, "deg") for column in (ra_column, dec_column))
        is_wanted = ~((abs(ra) <= 360) & (abs(dec) <= 90))  # a faulty position may be anywhere
        placed = np.flatnonzero(~is_wanted)
        index = SkyIndex(ra[placed], dec[placed])
        for number, inside in enumerate(map(index.within, circles)):
            is_wanted[placed[inside]] = True
            rows[number] += len(inside)
        pieces.append(_compact(piece.rows(is_wanted), set(columns) - set(layout.roles.values())))
        # The system takes back the memory of a few large arrays, but not that of many small ones.
        if sum(len(later.places) for later in pieces[1:]) > max(LEAST_JOINED, len(pieces[0].places) // 8):
            pieces = [_joined(pieces)]
        all_ra.append(ra[placed].astype(np.float32))
        all_dec.append(dec[placed].astype(np.float32))
    table = _joined(pieces)
    asked = _about_angles(table, layout, np.concatenate(all_ra), np.concatenate(all_dec), circles)
    # A condition that leaves none of many rows is a mistake. Of a few, it is chance.
    return Nearby(_kept(table, layout, may_be_empty=rows.sum() < MIN_GALAXIES), rows.tolist(), asked)


def _kept(table: Table, layout: Layout, may_be_empty: bool) -> Table:
    """It empties the table as it goes. A condition may read a column as text or as numbers, so it sees all pieces."""
    weights = [column for role, column in layout.roles.items() if role == "weight"]
    places = kept_rows(table.only([*layout.selecting, *weights]), layout, may_be_empty).places
    rows = np.searchsorted(table.places, places)
    return replace(table, columns=[table.columns.pop(0)[rows] for _ in range(len(table.columns))], places=places)


def _with_numbers(piece: Table, columns: Collection[int]) -> Table:
    cells = [piece.values(column) if column in columns else cells for column, cells in enumerate(piece.columns)]
    return replace(piece, columns=cells)


def _compact(piece: Table, columns: Collection[int]) -> Table:
    """Flags take one byte a row, and each label is held once."""
    compact = list(piece.columns)
    for column in columns:
        cells = compact[column]
        if cells.ndim == 1 and cells.dtype.kind in "OU":
            distinct, places = piece.distinct(column)
            compact[column] = distinct.columns[column].astype(object)[places]
        elif cells.dtype.kind in "iuf" and ((cells >= -127) & (cells <= 127) & (cells == cells.round())).all():
            compact[column] = cells.astype(np.int8)
    return replace(piece, columns=compact)


def _joined(pieces: list[Table]) -> Table:
    """It empties the pieces as it goes, so that only one column is ever held twice."""
    columns = [np.concatenate([piece.columns.pop(0) for piece in pieces]) for _ in range(len(pieces[0].columns))]
    return replace(pieces[-1], columns=columns, places=np.concatenate([piece.places for piece in pieces]))


def _about_angles(
    table: Table, layout: Layout, ra: np.ndarray, dec: np.ndarray, circles: Sequence[Circle]
) -> list[str]:
    """Besides the usual questions: would another unit put galaxies round more of the centres?"""
    if not len(ra):
        return []
    if asked := list(questions.about_angles(table, layout.roles, ra, dec)):
        return asked
    if table.unit(layout.roles["ra"]) or abs(ra).max() > 24:
        return []
    readings = {"{ra: hourangle}": (15 * ra, dec)}
    if abs(ra).max() <= 6.3 and abs(dec).max() <= 1.58 and not table.unit(layout.roles["dec"]):
        readings["{ra: rad, dec: rad}"] = (np.degrees(ra), np.degrees(dec))
    as_degrees = _covered(ra, dec, circles)
    counts = {units: _covered(*positions, circles) for units, positions in readings.items()}
    best = max(counts, key=lambda units: counts[units])
    if counts[best] <= as_degrees:
        return []
    return [
        f"As degrees, the positions put galaxies round {as_degrees:,} of the centres, and in another unit round "
        f"{counts[best]:,}. Give their unit, as with `units: {best}`, or deg if that is right."
    ]


def _covered(ra: np.ndarray, dec: np.ndarray, circles: Sequence[Circle]) -> int:
    index = SkyIndex(ra, dec)
    return sum(len(index.within(circle)) > 0 for circle in circles)
