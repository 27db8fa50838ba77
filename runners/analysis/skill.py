"""Skill: whether a model beats one that ignores its input."""

import math
from collections.abc import Callable, Mapping, Sequence

from ..pipeline.evaluation import Evaluation, Rows
from ..pipeline.kind import Criterion
from .checks import Outcome
from .intervals import Statistic, estimate

Score = Callable[[Rows], Mapping[str, float]]


def difference_in(metric: str, score: Score) -> Statistic:
    def difference(rows: Rows, other: Rows) -> float:
        return score(rows)[metric] - score(other)[metric]

    return difference


def skill_of(repeats: Sequence[Evaluation], score: Score, criterion: Criterion) -> Outcome:
    """Whether these very fits lead by more than the luck of the data, which a single unit cannot show."""
    if criterion.metric not in score(repeats[0].rows):
        return _stated_skill(repeats)
    lead = estimate(
        difference_in(criterion.metric, score),
        [repeat.rows for repeat in repeats],
        [repeat.baseline for repeat in repeats],
        seeds_vary=False,
    )
    if math.isnan(lead.low):
        return Outcome.UNCHECKED
    return Outcome.of(min(criterion.gain(lead.low), criterion.gain(lead.high)) > 0)


def _stated_skill(repeats: Sequence[Evaluation]) -> Outcome:
    """Without truth, it is for the kind to say."""
    stated = {Outcome.of(repeat.has_skill) for repeat in repeats}
    if Outcome.FAILED in stated:
        return Outcome.FAILED
    return Outcome.UNCHECKED if Outcome.UNCHECKED in stated else Outcome.HELD
