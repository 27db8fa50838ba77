"""Whether a recomputed number or table agrees with the logged one."""

import math

import numpy as np
import pandas as pd

from .checks import Check, Outcome

TOLERANCE = 1e-6  # relative
NEGLIGIBLE = 1e-12  # of a column's largest value: below it, a number that should be 0 is only rounding


def numbers_agree(logged: float, found: float | None) -> bool:
    return found is not None and math.isclose(logged, found, rel_tol=TOLERANCE, abs_tol=NEGLIGIBLE)


def table_agreement(name: str, logged: pd.DataFrame, found: pd.DataFrame | None) -> Check:
    """Every logged column must agree. A column that a later version adds is no difference."""
    if found is None:
        return Check(name, Outcome.FAILED, "it is no longer made")
    if len(found) != len(logged):
        return Check(name, Outcome.FAILED, f"it had {len(logged):,} rows, and has {len(found):,}")
    if gone := [str(column) for column in logged if column not in found]:
        return Check(name, Outcome.FAILED, f"it lacks {', '.join(gone)}")
    differing = {column: _differing_rows(logged[column], found[column]) for column in logged}
    changes = [
        f"{column} {_shown(logged[column].iloc[rows[0]])} → {_shown(found[column].iloc[rows[0]])}"
        for column, rows in differing.items()
        if len(rows)
    ]
    if changes:
        return Check(name, Outcome.FAILED, ", ".join(changes))
    return Check(name, Outcome.HELD, f"all {logged.size:,} cells")


def _differing_rows(logged: pd.Series, found: pd.Series) -> np.ndarray:
    if not all(pd.api.types.is_float_dtype(column) for column in (logged, found)):
        return np.flatnonzero(logged.map(str).to_numpy() != found.map(str).to_numpy())
    before, now = logged.to_numpy(float), found.to_numpy(float)
    largest = np.abs(before[np.isfinite(before)]).max(initial=0)
    return np.flatnonzero(~np.isclose(now, before, rtol=TOLERANCE, atol=NEGLIGIBLE * largest, equal_nan=True))


def _shown(cell: object) -> str:
    return f"{cell:.7g}" if isinstance(cell, float | np.floating) else str(cell)
