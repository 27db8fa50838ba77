"""An evaluation may hold several samples, each with units of its own. Each metric comes from one of them alone.

A kind's `score` is only ever given the rows of one sample, and this module is the one place that resamples it.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from ..pipeline.evaluation import OUT_OF, SAMPLE, Rows
from .intervals import Estimate, Luck, Statistic, among, estimate

Score = Callable[[Rows], Mapping[str, float]]


def samples_of(rows: Rows) -> list[Rows]:
    """In the order of their numbers. Rows without the column are one sample."""
    if SAMPLE not in rows or not len(rows[SAMPLE]):
        return [rows]
    chosen = (rows[SAMPLE] == number for number in np.unique(rows[SAMPLE]))
    return [{name: column[is_in] for name, column in rows.items()} for is_in in chosen]


def metrics_of(rows: Rows, score: Score) -> dict[str, float]:
    """Those of every sample."""
    metrics: dict[str, float] = {}
    for sample in samples_of(rows):
        found = score(sample)
        if twice := [name for name in found if name in metrics]:
            raise ValueError(f"`score` gives {', '.join(twice)} for two samples, but a metric must come from one")
        metrics |= {name: float(value) for name, value in found.items()}
    return metrics


def common_metrics(side: Sequence[Rows], score: Score) -> list[str]:
    """Those that the rows of every seed give. A mean over the other seeds alone would be biased."""
    first, *others = (metrics_of(rows, score) for rows in side)
    return [name for name in first if all(name in other for other in others)]


def rows_for(metric: str, rows: Rows, score: Score) -> Rows:
    """The sample that gives this metric."""
    for sample in samples_of(rows):
        if metric in score(sample):
            return sample
    raise KeyError(f"these rows give no {metric}")


def estimate_metrics(side: Sequence[Rows], score: Score, seeds_vary: bool = True) -> dict[str, Estimate]:
    """Each of the common metrics, as its mean over the seeds."""
    common = common_metrics(side, score)
    estimates = {}
    for sample in samples_of(side[0]):
        if names := [name for name in score(sample) if name in common]:
            of_sample = [rows_for(names[0], rows, score) for rows in side]
            mean = estimate(partial(_values, names, score), of_sample, seeds_vary=seeds_vary)
            for place, name in enumerate(names):
                estimates[name] = _with_rare_events(name, _part(mean, place), of_sample)
    return estimates


def estimate_difference(
    metric: str, score: Score, side: Sequence[Rows], other: Sequence[Rows], seeds_vary: bool = True
) -> Estimate:
    """`side` less `other`, which must both have the metric."""
    sides = [[rows_for(metric, rows, score) for rows in one] for one in (side, other)]
    difference = estimate(difference_in(metric, score), *sides, seeds_vary=seeds_vary)
    return _with_rare_events(metric, difference, [rows for one in sides for rows in one])


def _part(found: Estimate, place: int) -> Estimate:
    """One number of a statistic that gives several."""

    def luck(whole: Luck) -> Luck:
        return Luck(np.broadcast_to(whole.variance, found.value.shape)[place], whole.count)

    return Estimate(found.value[place], found.low[place], found.high[place], luck(found.seeds), luck(found.units))


def _with_rare_events(metric: str, found: Estimate, every: Sequence[Rows]) -> Estimate:
    """A resample cannot show what the test data never held. So a share of n things is known to no better than 3 / n."""
    column = OUT_OF.format(metric)
    if not all(column in rows for rows in every):
        return found
    least_variance = (1.5 / min(rows[column].sum() for rows in every)) ** 2
    if not found.units.variance < least_variance:
        return found
    return among(replace(found, units=replace(found.units, variance=least_variance)), 1)


def difference_in(metric: str, score: Score) -> Statistic:
    def difference(rows: Rows, other: Rows) -> float:
        return _values([metric], score, rows)[0] - _values([metric], score, other)[0]

    return difference


def _values(names: Sequence[str], score: Score, rows: Rows) -> list[float]:
    """A resample may miss all the rows that define a metric."""
    found = score(rows)
    return [found.get(name, math.nan) for name in names]
