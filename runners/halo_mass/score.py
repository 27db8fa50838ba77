"""Metrics, and the contrast between two arms."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ..analysis.intervals import estimate
from ..pipeline.evaluation import SAMPLE, Evaluation, Rows
from .tables.rows import Sample


def score(rows: Rows) -> dict[str, float]:
    """The metrics of one sample."""
    match _sample_of(rows)[:1].tolist():
        case [Sample.BOXES]:
            return _mass_function_score(rows)
        case [Sample.HALOS]:
            return _catalogue_score(rows)
        case _:
            return _particle_score(rows)


def particle_rows(rows: Rows) -> Rows:
    kept = _sample_of(rows) == Sample.PARTICLES
    return {name: column[kept] for name, column in rows.items()}


def _sample_of(rows: Rows) -> np.ndarray:
    """The rows of older runs are all of particles."""
    return rows[SAMPLE] if SAMPLE in rows else np.full(len(rows["unit"]), Sample.PARTICLES)


def _particle_score(rows: Rows) -> dict[str, float]:
    """The mean squared error of log10 M over particles, in dex², and R² = 1 − MSE / variance of the truth."""
    count = rows["count"].sum()
    if count == 0:
        return {"mse": np.nan, "r2": np.nan}
    mse = rows["squared_error"].sum() / count
    variance = rows["true_squared"].sum() / count - (rows["true"].sum() / count) ** 2
    return {"mse": mse, "r2": 1 - mse / variance if variance > 1e-10 else np.nan}


def _mass_function_score(rows: Rows) -> dict[str, float]:
    bins = rows["bins"].sum()
    return {"hmf_chi2": rows["chi2"].sum() / bins} if bins else {}


def _catalogue_score(rows: Rows) -> dict[str, float]:
    """Each is left out where there are too few large halos to define it."""
    true, found, predicted = (rows[name].sum() for name in ("completeness_out_of", "found", "purity_out_of"))
    metrics = {}
    if true:
        metrics["completeness"] = found / true
    if predicted:
        metrics["purity"] = rows["real"].sum() / predicted
    if found > 1:
        squares = rows["squared_error"].sum() - rows["error"].sum() ** 2 / found
        metrics["mass_scatter"] = np.sqrt(max(squares, 0) / (found - 1))
    return metrics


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

    sides = ([particle_rows(repeat.rows) for repeat in side] for side in (baseline, arm))
    d = estimate(lambda a, b: mse_by_bin(a) / mse_by_bin(b) - 1, *sides)
    low = np.maximum(d.low, -1)  # a ratio of errors is not negative
    return {"d": bins[:shared].assign(d=d.value, d_low=low, d_high=d.high).dropna(subset="d")}
