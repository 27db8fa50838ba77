"""When to give a trial up. benchmarks/pruning.py measures how often that costs a study its best trial."""

import math
from collections.abc import Mapping, Sequence

PLACES = 10  # trials are compared at equal fractions of their training
WARM_UP_PLACES = 3
LEAST_RIVALS = 4
# A curve is a noisy guide to the objective: a best trial's has been 30% above another's.
HOPELESS_RATIO = 1.35

Curve = Mapping[int, float]  # by place


class Pruning:
    """Hears a fit's curve, live or from the cache. Stops it if it is far behind the leader, and is not catching up.

    Optuna's pruners rank trials, and so stop one that trails by noise alone. They also judge a trial by its best value
    so far, which does not suit a curve that can only grow.
    """

    def __init__(self, rivals: Sequence[Curve], metric: str, steps: int) -> None:
        self.rivals = rivals  # the curves of trials that finished
        self.metric = metric
        self.steps = steps
        self.values: dict[int, float] = {}

    def __call__(self, step: int, metrics: Mapping[str, float]) -> bool:
        place = PLACES * step // self.steps
        if self.metric not in metrics or place in self.values or place >= PLACES:
            return False
        self.values[place] = metrics[self.metric]
        if place < WARM_UP_PLACES or sum(place in rival for rival in self.rivals) < LEAST_RIVALS:
            return False
        return self.is_hopeless(place)

    def is_hopeless(self, place: int) -> bool:
        ratios = self._ratios_to_the_leader()
        if place not in ratios or len(ratios) < 2:
            return False
        before = list(ratios)[-2]
        shrinkage = min(1, ratios[place] / ratios[before])
        at_the_end = ratios[place] * shrinkage ** ((PLACES - place) / (place - before))
        return at_the_end > HOPELESS_RATIO

    def _ratios_to_the_leader(self) -> dict[int, float]:
        """At each place, the leader is the rival with the lowest value. Only finite, positive values have a ratio."""
        ratios = {}
        for place, value in self.values.items():
            others = [rival[place] for rival in self.rivals if place in rival]
            if others and all(0 < one < math.inf for one in [value, *others]):
                ratios[place] = value / min(others)
        return ratios
