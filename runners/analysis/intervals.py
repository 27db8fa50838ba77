"""95% intervals that count both the luck of the test data and the luck of the seed.

A *unit* is a part of the test data that is independent of the others, such as a spatial block or a sky. A *side* is
one of the things that a statistic compares, such as an arm, and has one set of rows for each seed.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import stdtrit

from ..pipeline.evaluation import SAMPLE, WHOLE, Rows

ERROR_RATE = 0.05
RESAMPLES = 400
LEAST_DEFINED_SHARE = 0.95  # of the resamples. One may miss a rare class of rows, but if many do, the data are too few

Statistic = Callable[..., Any]  # from one seed's rows of each side to a number, or to an array of them


@dataclass(frozen=True)
class Luck:
    """One source of error in an estimate."""

    variance: Any
    count: int  # of the seeds or the units
    shared_variance: Any = 0.0  # of the units' luck, the part that differs from seed to seed

    @property
    def degrees_of_freedom(self) -> int:
        return max(self.count - 1, 1)


NO_LUCK = Luck(0.0, 1)
UNKNOWN_LUCK = Luck(np.nan, 1)


@dataclass(frozen=True)
class Estimate:
    """Numbers, or arrays for a statistic that is an array. A bound that cannot be known is NaN."""

    value: Any
    low: Any
    high: Any
    seeds: Luck = NO_LUCK
    units: Luck = NO_LUCK


def estimate(statistic: Statistic, *sides: Sequence[Rows], seeds_vary: bool = True, together: int = 1) -> Estimate:
    """The mean of `statistic` over seeds, with its interval.

    With `seeds_vary` false, the interval is about these very fits, and leaves out the luck of the seed. `together` is
    the number of intervals, this one among them, that must all hold at once.
    """
    if any(len(np.unique(rows.get(SAMPLE, ()))) > 1 for side in sides for rows in side):
        raise ValueError("the units of several samples cannot be resampled as one: choose with `samples.rows_for`")
    per_seed = np.array([statistic(*rows) for rows in zip(*sides, strict=True)], dtype=float)
    value = per_seed.mean(axis=0)
    seeds = _luck_of_seeds(per_seed) if seeds_vary else Luck(0.0, len(per_seed))
    units = UNKNOWN_LUCK if seeds is UNKNOWN_LUCK else _luck_of_units(statistic, sides)
    return among(Estimate(value, np.nan, np.nan, seeds, units), together)


def among(found: Estimate, together: int) -> Estimate:
    """With the interval that it has as one of `together` that must all hold at once."""
    reach = half_width(found.seeds, found.units, together)
    return replace(found, low=found.value - reach, high=found.value + reach)


def half_width(seeds: Luck, units: Luck, together: int) -> Any:
    """Of an interval that holds with probability 1 − 0.05 / `together`, so that all hold at 95% (Bonferroni).

    A lone interval is Student's t with Welch's degrees of freedom. That approximation fails in the far tails which
    several intervals need, so there each variance keeps its own t (Banerjee 1961): √(t₁² v₁ + t₂² v₂).
    """
    quantile = 1 - ERROR_RATE / (2 * together)
    sources = (seeds, units)
    if together > 1:
        return np.sqrt(sum(stdtrit(luck.degrees_of_freedom, quantile) ** 2 * luck.variance for luck in sources))
    variance = np.asarray(seeds.variance + units.variance)
    with np.errstate(divide="ignore", invalid="ignore"):
        degrees_of_freedom = variance**2 / sum(luck.variance**2 / luck.degrees_of_freedom for luck in sources)
    return np.where(variance == 0, 0, stdtrit(degrees_of_freedom, quantile) * np.sqrt(variance))


def _luck_of_seeds(per_seed: np.ndarray) -> Luck:
    count = len(per_seed)
    if count < 2:
        return UNKNOWN_LUCK
    return Luck(per_seed.var(axis=0, ddof=1) / count, count)


def _luck_of_units(statistic: Statistic, sides: Sequence[Sequence[Rows]]) -> Luck:
    """By a bootstrap, which draws the same units for every seed and side."""
    units = np.unique(np.concatenate([rows["unit"] for side in sides for rows in side]))
    count = len(units)
    if units.tolist() == [WHOLE]:
        return NO_LUCK
    if count < 2:
        return UNKNOWN_LUCK
    draws = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), RESAMPLES)
    with np.errstate(divide="ignore", invalid="ignore"):
        per_seed = np.array([_resampled(statistic, rows, units, draws) for rows in zip(*sides, strict=True)])
        resampled = per_seed.mean(axis=0)
        variance = _finite_variance(resampled)
        shared = np.mean([_finite_variance(one - resampled) for one in per_seed], axis=0) / max(len(per_seed) - 1, 1)
    is_known = np.isfinite(resampled).mean(axis=0) > LEAST_DEFINED_SHARE
    # A bootstrap's variance falls short by the factor (n − 1) / n.
    return Luck(np.where(is_known, variance, np.nan) * count / (count - 1), count, shared * count / (count - 1))


def _finite_variance(values: np.ndarray) -> Any:
    return np.ma.filled(np.ma.masked_invalid(values).var(axis=0, ddof=1), np.nan)


def _resampled(statistic: Statistic, sides: Sequence[Rows], units: np.ndarray, draws: np.ndarray) -> list[Any]:
    """One seed's statistic under each draw, which says how many times each of `units` is taken."""
    unit_numbers = [np.searchsorted(units, rows["unit"]) for rows in sides]
    values = []
    for times_taken in draws:
        drawn = [_repeated(rows, times_taken[numbers]) for rows, numbers in zip(sides, unit_numbers, strict=True)]
        values.append(statistic(*drawn))
    return values


def _repeated(rows: Rows, times: np.ndarray) -> Rows:
    chosen = np.arange(len(times)).repeat(times)
    return {name: column.take(chosen, axis=0) for name, column in rows.items()}
