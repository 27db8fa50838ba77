"""From a difference and its interval to a verdict, and to what would settle one that is inconclusive."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

from scipy.special import chdtri

from ..pipeline.kind import Criterion
from .answer import Advice, Comparison, Limit, Verdict
from .arms import known
from .checks import Outcome
from .intervals import UNKNOWN_LUCK, Estimate, Luck, among, half_width

# The multiples of the present repeats and test data that are tried.
MULTIPLES = (1, 1.3, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 10, 15, 20, 30, 50, 100, 300, 1000)
OFTEN = 0.25  # a probability
SAFETY = 0.8  # of the widest interval that would settle it, since the difference will move too

Compared = TypeVar("Compared", bound=Comparison)


def verdict(difference: Estimate, criterion: Criterion, skills: Sequence[Outcome]) -> Verdict:
    """`skills` are those of the two arms. Against the model that ignores its input, there are none to ask for."""
    if skills and all(skill is Outcome.FAILED for skill in skills):
        return Verdict.NO_SKILL
    if not _can_be_judged(skills) or math.isnan(difference.low):
        return Verdict.INCONCLUSIVE
    least_gain, most_gain = sorted([criterion.gain(difference.low), criterion.gain(difference.high)])
    if -criterion.margin <= least_gain and most_gain <= criterion.margin:
        return Verdict.EQUIVALENT
    if least_gain > 0:
        return Verdict.BETTER
    if most_gain < 0:
        return Verdict.WORSE
    return Verdict.INCONCLUSIVE


def decided(
    comparison: Compared, alone: Estimate, criterion: Criterion, skills: Sequence[Outcome], together: int
) -> Compared:
    """With its numbers and its verdict, as one of `together` intervals that must all hold."""
    difference = among(alone, together)
    note = None
    if difference.seeds is UNKNOWN_LUCK:
        note = "One seed gives no interval: set repeats to 3 or more."
    elif math.isnan(difference.low):
        note = "Too few test units for an interval."
    found = verdict(difference, criterion, skills)
    lacks_precision = found is Verdict.INCONCLUSIVE and _can_be_judged(skills)
    return replace(
        comparison,
        difference=known(difference.value),
        low=known(difference.low),
        high=known(difference.high),
        verdict=found,
        note=note,
        advice=advise(difference, criterion.margin, together) if lacks_precision else None,
    )


def _can_be_judged(skills: Sequence[Outcome]) -> bool:
    return not skills or Outcome.HELD in skills


def advise(difference: Estimate, margin: float, together: int) -> Advice | None:
    """The least of both that gives a verdict if the difference stays where it is. None without an interval."""
    reach = float(difference.high - difference.value)
    if not reach > 0:
        return None
    size = abs(float(difference.value))
    # A verdict needs an interval that excludes zero, or one that lies inside the margin.
    wanted = SAFETY * max(size, margin - size)
    repeats = difference.seeds.count
    more_repeats = [round(repeats * multiple) for multiple in MULTIPLES] if difference.seeds.variance else [repeats]
    more_data = MULTIPLES if difference.units.variance else (1,)
    widths = {(n, factor): _width(difference, n, factor, together) for n in more_repeats for factor in more_data}
    enough = [choice for choice, width in widths.items() if width <= wanted and choice != (repeats, 1)]
    chosen = min(enough, key=lambda choice: choice[0] / repeats + choice[1], default=max(widths))
    with_repeats_alone = widths[more_repeats[-1], 1]
    with_data_alone = widths[repeats, more_data[-1]]
    return Advice(
        limited_by=Limit.SEEDS if with_repeats_alone < with_data_alone else Limit.TEST_DATA,
        repeats=chosen[0],
        test_data_factor=chosen[1],
        half_width=widths[chosen],
        settles=bool(enough),
        least_with_repeats_alone=min(with_repeats_alone, reach) if difference.seeds.variance else None,
        least_with_test_data_alone=min(with_data_alone, reach) if difference.units.variance else None,
    )


def _width(difference: Estimate, repeats: int, factor: float, together: int) -> float:
    """The half-width to expect with `repeats` in all, and `factor` times the test data.

    The part of the luck that belongs to one seed on one unit is in both variances, and falls with either.
    """
    seeds, units = difference.seeds, difference.units
    fewer = seeds.count / repeats
    shared = min(float(units.shared_variance), float(units.variance))
    of_seeds = _of_seeds_alone(seeds, shared) * fewer + shared * fewer / factor
    of_units = (float(units.variance) - shared) / factor + shared * fewer / factor
    return float(half_width(Luck(of_seeds, repeats), Luck(of_units, round(units.count * factor)), together))


def _of_seeds_alone(seeds: Luck, shared: float) -> float:
    """Zero, if the shared luck alone would often scatter the seeds this much."""
    freedom = seeds.degrees_of_freedom
    if seeds.variance <= shared * chdtri(freedom, OFTEN) / freedom:
        return 0
    return _likeliest(seeds) - shared


def _likeliest(luck: Luck) -> float:
    """A variance from a few values falls short more often than not. This is as likely too high as too low."""
    freedom = luck.degrees_of_freedom
    return float(luck.variance * freedom / chdtri(freedom, 0.5))
