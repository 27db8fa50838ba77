"""The distribution of the sources' redshifts, n(z)."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ....specs.errors import InputError
from ..table import read_table
from ..tables.columns import Table, plain_name

MIDDLE = ("z", "redshift", "z_mid", "z_centre", "z_center", "z_cen", "z_phot", "z_source", "zs")
LOW = ("z_low", "z_lo", "z_min", "z_left", "z_lower", "bin_start", "bin_low")
HIGH = ("z_high", "z_hi", "z_max", "z_right", "z_upper", "bin_end", "bin_high")
COUNTS = re.compile(r"counts?|number|ngal\w*|fraction|frac|share|weights?")
DENSITY = re.compile(r"density|dndz|pdf|[np](of)?z")
NO_COUNTS = re.compile(r"|index|unnamed\d*|\w*(err|error|sigma|std)")  # a row's number, or the error of n
MAX_REDSHIFT = 20  # a grid may run past every galaxy
MAX_STEP = 0.02  # a wider bin is divided, since lensing changes across it
EVEN = 0.05  # steps that differ by a smaller share are equal, but for rounding
FORMS = "It needs the columns z and n, or z_low, z_high and n."


@dataclass(frozen=True)
class Distribution:
    """The mean of any f(z) is `shares @ f(redshifts)`. The bins' widths are in the shares already."""

    redshifts: np.ndarray  # rising, and none negative
    shares: np.ndarray  # of the galaxies at each; they add up to 1


@dataclass(frozen=True)
class _Columns:
    low: int | None
    middle: int | None
    high: int | None
    n: int


def read_distribution(path: Path) -> Distribution:
    """From a table of z and n(z), or of each bin's two edges and n. The scale of n does not matter."""
    table = read_table(path, *MIDDLE, *LOW)
    columns = _find_columns(table)
    table = _rising(table, next(column for column in (columns.low, columns.middle) if column is not None))
    n = table.numbers(columns.n, None)
    table.refuse(n < 0, f"{table.name(columns.n)} is negative")
    if not n.any():
        raise InputError(f"{path}: {table.name(columns.n)} is 0 at every redshift.")
    name = plain_name(re.sub(r"\(z\)", "z", table.name(columns.n)))
    if columns.middle is not None and (columns.low is None or columns.high is None):
        redshifts = _redshifts(table, columns.middle)
        shares = n if COUNTS.fullmatch(name) or len(n) == 1 else n * np.gradient(redshifts)
        return Distribution(redshifts, shares / shares.sum())
    low, high = _edges(table, columns)
    widths = high - low
    if DENSITY.fullmatch(name):
        n = n * widths
    elif not COUNTS.fullmatch(name) and np.ptp(widths) > EVEN * widths.mean():
        raise InputError(
            f"{path} has bins of several widths, so it matters what {table.name(columns.n)} is. In the header, name it "
            "count if it is each bin's number of galaxies, or density if it is their number per unit of redshift."
        )
    parts = np.ceil(widths / MAX_STEP - 1e-6).clip(1).astype(int)
    redshifts = [low[row] + widths[row] * (np.arange(count) + 0.5) / count for row, count in enumerate(parts)]
    return Distribution(np.concatenate(redshifts), np.repeat(n / n.sum() / parts, parts))


def _find_columns(table: Table) -> _Columns:
    """By their names, or else by their order."""
    low, middle, high = (table.find(*aliases) for aliases in (LOW, MIDDLE, HIGH))
    unnamed = [column for column in range(len(table.columns)) if column not in (low, middle, high)]
    others = [column for column in unnamed if _may_be_counts(table, column)]
    if low is None and middle is None and others:
        if len(others) > 2 and _are_edges(table.values(others[0]), table.values(others[1])):
            low, high, *others = others
        else:
            middle, *others = others
    if not others:
        raise InputError(f"{table.path} is no distribution of redshifts. {table.contents}. {FORMS}")
    if len(others) > 1:
        raise InputError(
            f"{table.path} has several columns that may be n(z): {', '.join(map(table.name, others))}. "
            f"Save the one that describes these galaxies, or their weighted sum. {FORMS}"
        )
    return _Columns(low, middle, high, others[0])


def _may_be_counts(table: Table, column: int) -> bool:
    return not NO_COUNTS.fullmatch(plain_name(table.name(column))) and not np.isnan(table.values(column)).all()


def _are_edges(low: np.ndarray, high: np.ndarray) -> bool:
    """Whether each bin ends where the next starts."""
    low, high = np.sort(low), np.sort(high)
    return bool((high > low).all() and (abs(high[:-1] - low[1:]) <= EVEN * (high - low)[1:]).all())


def _redshifts(table: Table, column: int) -> np.ndarray:
    redshifts = table.numbers(column)
    is_bad = (redshifts < 0) | (redshifts > MAX_REDSHIFT)
    table.refuse(is_bad, f"{table.name(column)} is no redshift between 0 and {MAX_REDSHIFT}")
    return redshifts


def _rising(table: Table, column: int) -> Table:
    redshifts = _redshifts(table, column)
    if redshifts[0] > redshifts[-1]:
        table, redshifts = table.rows(np.arange(len(redshifts))[::-1]), redshifts[::-1]
    is_bad = np.diff(redshifts, prepend=-1) <= 0
    table.refuse(is_bad, f"{table.name(column)}, the redshift, is repeated or out of order")
    return table


def _edges(table: Table, columns: _Columns) -> tuple[np.ndarray, np.ndarray]:
    assert columns.low is not None
    low = _redshifts(table, columns.low)
    if columns.high is None:
        if len(low) == 1:
            raise InputError(f"{table.path} has one bin, with no upper edge. {FORMS}")
        return low, np.append(low[1:], 2 * low[-1] - low[-2])
    high = _redshifts(table, columns.high)
    table.refuse(high <= low, "a bin's upper edge is not above its lower")
    table.refuse(np.append(False, high[:-1] - low[1:] > EVEN * (high - low)[1:]), "a bin overlaps the one before")
    return low, high
