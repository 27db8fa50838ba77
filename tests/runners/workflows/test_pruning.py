import math

import numpy as np
import pytest

from dmreg.runners.workflows.search.pruning import Pruning

STEPS = 20


def stop_of(curve, rivals):
    """The step at which it stops, and what it recorded."""
    pruning = Pruning(rivals, "loss", STEPS)
    stop = next((step for step, value in enumerate(curve, 1) if pruning(step, {"loss": value})), STEPS)
    return stop, pruning.values


def test_a_slow_starter_that_ends_best_is_seldom_stopped_and_hopeless_trials_are():
    rng = np.random.default_rng(0)
    progress = np.arange(1, STEPS + 1) / STEPS
    lost, trailed, saved = [], [], []
    for _ in range(300):
        # The lower a sound trial ends, the higher it starts, so all their curves cross. A quarter are not sound.
        capacity = rng.uniform(size=(12, 1))
        floors = (1 - 0.2 * capacity) * rng.choice([1, 1, 1, 2], (12, 1))
        curves = floors * np.exp((0.2 + 1.2 * capacity) * (1 - progress) ** 2 + rng.normal(0, 0.03, (12, STEPS)))
        rivals, stops = [], []
        for curve in curves:
            stop, values = stop_of(curve, rivals)
            stops.append(stop)
            if stop == STEPS:
                rivals.append(values)
        best = floors.argmin()
        lost.append(stops[best] < STEPS)
        trailed.append(curves[best, 5] > 1.1 * curves[:, 5].min())
        saved.append(1 - np.mean(stops) / STEPS)
    assert np.mean(trailed) > 0.9
    assert np.mean(lost) < 0.05
    assert np.mean(saved) > 0.08


@pytest.mark.parametrize(
    ("curve", "rivals", "expected"),
    [
        ([2] * STEPS, [1] * 4, 6),
        ([2] * STEPS, [1] * 3, STEPS),
        ([1.3] * STEPS, [1] * 4, STEPS),
        (np.geomspace(8, 1, STEPS), [1] * 4, STEPS),
        (np.geomspace(1, 1e300, STEPS), [1] * 4, 6),
        ([math.nan] * STEPS, [1] * 4, STEPS),
        ([2] * STEPS, [0] * 4, STEPS),
        ([-3] * STEPS, [-1] * 4, STEPS),
    ],
    ids=["far behind", "too few rivals", "near", "catching up", "diverging", "no number", "zero", "negative"],
)
def test_where_a_trial_stops(curve, rivals, expected):
    assert stop_of(curve, [dict.fromkeys(range(10), value) for value in rivals])[0] == expected
