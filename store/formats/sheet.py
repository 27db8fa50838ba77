"""A user's table of the one-dimensional sheet at one time."""

from pathlib import Path

import numpy as np

from ...specs.errors import InputError
from .table import read_table

MAX_GAP = 1 / 16


def read_sheet(path: Path, tau: float) -> np.ndarray:
    """q, ζ and ζ′, (3, N), with q increasing in [−½, ½). Of a table with several times, the rows at `tau`."""
    table = read_table(path, "zeta")
    rows = np.stack([table.numbers(table.require(name)) for name in ("q", "zeta", "dzeta_dtau")])
    if (column := table.find("tau")) is not None:
        times = table.numbers(column)
        rows = rows[:, np.isclose(times, tau, rtol=1e-6, atol=0)]
        if not rows.size:
            listed = ", ".join(f"{time:g}" for time in np.unique(times)[:10])
            raise InputError(f"{path} has no rows at time.start, {tau:g}. Its times are {listed}.")
    if np.ptp(rows[0]) > 1 + 1e-9:
        raise InputError(f"{path}: q spans {np.ptp(rows[0]):g}, but the box has length 1.")
    rows[0] -= np.floor(rows[0] + 0.5 + 1e-12)
    rows = rows[:, np.argsort(rows[0], kind="stable")]
    repeated = np.diff(rows[0]) < 1e-9
    scale = abs(rows[1:]).max(axis=1, keepdims=True)
    if (differing := repeated & (abs(np.diff(rows[1:])) > 1e-4 * scale).any(axis=0)).any():
        q = rows[0, np.argmax(differing)]
        raise InputError(f"{path} gives two different states at q = {q:g}. The box is periodic, with length 1.")
    rows = rows[:, np.append(True, ~repeated)]
    gaps = np.diff(rows[0], append=rows[0, 0] + 1)
    if gaps.max() > MAX_GAP + 1e-9:
        raise InputError(
            f"{path} must cover the box, but has a gap of {gaps.max():.3g} after q = {rows[0, gaps.argmax()]:g}."
        )
    if not np.ptp(rows[1:], axis=1).any():
        raise InputError(f"{path} describes a uniform sheet, which does not collapse.")
    return rows
