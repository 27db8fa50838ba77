"""95% intervals that count both the luck of the test data and the luck of the seed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import stdtrit

from .evaluation import WHOLE, Rows

RESAMPLES = 400


@dataclass(frozen=True)
class Estimate:
    """Numbers, or arrays for a statistic that is an array. A bound that cannot be known is NaN."""

    value: Any
    low: Any
    high: Any


def estimate(statistic: Callable[..., Any], *sides: Sequence[Rows], seeds_vary: bool = True) -> Estimate:
    """The mean over seeds of `statistic`, which takes one seed's rows from each of `sides`.

    Its variance is that between seeds plus that from a bootstrap of the units, which draws the same units for
    every seed and side. The interval is Student's t, with Welch's degrees of freedom. With `seeds_vary` false,
    it is about these very fits, and leaves the seeds' variance out.
    """
    per_seed = np.array([statistic(*rows) for rows in zip(*sides, strict=True)], dtype=float)
    value, n_seeds = per_seed.mean(axis=0), len(per_seed)
    units = np.unique(np.concatenate([rows["unit"] for side in sides for rows in side]))
    is_whole = units.tolist() == [WHOLE]
    if (len(units) < 2 and not is_whole) or (seeds_vary and n_seeds < 2):
        return Estimate(value, value * np.nan, value * np.nan)
    if is_whole:
        half_width = stdtrit(n_seeds - 1, 0.975) * per_seed.std(axis=0, ddof=1) / np.sqrt(n_seeds) if seeds_vary else 0
        return Estimate(value, value - half_width, value + half_width)

    places = [[np.searchsorted(units, rows["unit"]).tobytes() for rows in side] for side in sides]
    distinct = {place: np.frombuffer(place, np.intp) for side in places for place in side}
    draws = np.random.default_rng(0).multinomial(len(units), np.full(len(units), 1 / len(units)), RESAMPLES)

    def resample(times: np.ndarray) -> list[Any]:
        # Seeds and sides mostly have their units in the same rows, which are then chosen once.
        chosen = {place: np.arange(len(unit)).repeat(times[unit]) for place, unit in distinct.items()}
        drawn = (
            [
                {name: column.take(chosen[place], 0) for name, column in rows.items()}
                for rows, place in zip(*side, strict=True)
            ]
            for side in zip(sides, places, strict=True)
        )
        return [statistic(*seed) for seed in zip(*drawn, strict=True)]

    with np.errstate(divide="ignore", invalid="ignore"):
        resampled = np.array([resample(times) for times in draws]).mean(axis=1)
        # A resample may miss a rare class of rows. If many do, the data are too few for an interval.
        defined = np.isfinite(resampled)
        unit_variance = np.ma.filled(np.ma.masked_invalid(resampled).var(axis=0, ddof=1), np.nan)
        unit_variance = np.where(defined.mean(axis=0) > 0.95, unit_variance, np.nan) * len(units) / (len(units) - 1)
        seed_variance = per_seed.var(axis=0, ddof=1) / n_seeds if seeds_vary else 0.0
        variance = unit_variance + seed_variance
        freedom = variance**2 / (unit_variance**2 / (len(units) - 1) + seed_variance**2 / max(n_seeds - 1, 1))
        half_width = np.where(variance == 0, 0, stdtrit(freedom, 0.975) * np.sqrt(variance))
    return Estimate(value, value - half_width, value + half_width)
