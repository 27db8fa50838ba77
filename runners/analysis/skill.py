"""Skill: whether a model beats one that ignores its input."""

import math
from collections.abc import Sequence

from ..pipeline.evaluation import Evaluation
from ..pipeline.kind import Criterion
from .checks import Outcome
from .samples import Score, common_metrics, estimate_difference


def skill_criterion(repeats: Sequence[Evaluation], score: Score, criteria: Sequence[Criterion]) -> Criterion | None:
    """The first whose metric both the model and the one that ignores its input have."""
    shared = common_metrics([rows for repeat in repeats for rows in (repeat.rows, repeat.baseline)], score)
    return next((criterion for criterion in criteria if criterion.metric in shared), None)


def skill_of(repeats: Sequence[Evaluation], score: Score, *criteria: Criterion) -> Outcome:
    """Whether these very fits lead by more than the luck of the data, which a single unit cannot show."""
    criterion = skill_criterion(repeats, score, criteria)
    if criterion is None:
        return _stated_skill(repeats)
    rows, baseline = [repeat.rows for repeat in repeats], [repeat.baseline for repeat in repeats]
    lead = estimate_difference(criterion.metric, score, rows, baseline, seeds_vary=False)
    if math.isnan(lead.low):
        return Outcome.UNCHECKED
    return Outcome.of(min(criterion.gain(lead.low), criterion.gain(lead.high)) > 0)


def _stated_skill(repeats: Sequence[Evaluation]) -> Outcome:
    """Without truth, it is for the kind to say."""
    stated = {Outcome.of(repeat.has_skill) for repeat in repeats}
    if Outcome.FAILED in stated:
        return Outcome.FAILED
    return Outcome.UNCHECKED if Outcome.UNCHECKED in stated else Outcome.HELD
