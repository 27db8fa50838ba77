"""Rows, metrics, and the contrast between two arms."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ..analysis.intervals import estimate
from ..pipeline.evaluation import Evaluation, Rows


def summed_rows(unit: np.ndarray, mass_bin: np.ndarray, true: np.ndarray, predicted: np.ndarray) -> Rows:
    """Particles' log masses, summed for each unit and mass bin: all that the metrics need."""
    n_bins = int(mass_bin.max(initial=0)) + 1
    cell = unit.astype(np.int64) * n_bins + mass_bin
    count = np.bincount(cell)
    true = true.astype(float)
    filled = np.flatnonzero(count)
    sums = {"true": true, "true_squared": true**2, "squared_error": (predicted - true) ** 2}
    return {"unit": filled // n_bins, "mass_bin": filled % n_bins, "count": count[filled]} | {
        name: np.bincount(cell, values)[filled] for name, values in sums.items()
    }


def score(rows: Rows) -> dict[str, float]:
    """The mean squared error of log10 M over particles, in dex², and R² = 1 − MSE / variance of the truth."""
    count = rows["count"].sum()
    if count == 0:
        return {"mse": np.nan, "r2": np.nan}
    mse = rows["squared_error"].sum() / count
    variance = rows["true_squared"].sum() / count - (rows["true"].sum() / count) ** 2
    return {"mse": mse, "r2": 1 - mse / variance if variance > 1e-10 else np.nan}


def contrasts(baseline: Sequence[Evaluation], arm: Sequence[Evaluation]) -> dict[str, pd.DataFrame]:
    """d(M) = (MSE of the baseline − MSE of the arm) / MSE of the arm: positive where the arm does better."""
    edges = ["log_mass_low", "log_mass_high"]
    bins = arm[0].tables["hmf"][edges]
    other_bins = baseline[0].tables["hmf"][edges]
    shared = min(len(bins), len(other_bins))
    if not bins[:shared].equals(other_bins[:shared]):
        return {}

    def mse_by_bin(rows: Rows) -> np.ndarray:
        error, count = (np.bincount(rows["mass_bin"], rows[name], shared) for name in ("squared_error", "count"))
        return np.divide(error, count, out=np.full(shared, np.nan), where=count > 0)

    d = estimate(lambda a, b: mse_by_bin(a) / mse_by_bin(b) - 1, [r.rows for r in baseline], [r.rows for r in arm])
    return {"d": bins[:shared].assign(d=d.value, d_low=d.low, d_high=d.high).dropna(subset="d")}
