"""What a study tries next. A proposal follows from the finished trials alone, so a killed trial is proposed again."""

import json
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import FrozenTrial, TrialState

from ....specs import Spec
from ....specs.runs import changed, value_at

GUIDED_DRAWS, RANDOM_DRAWS = 3, 30  # to find a point that has not been tried
RANDOM_TRIALS = 6  # before the sampler starts to learn
PROGRESS_STEPS = 10  # pruning compares trials at equal fractions of their training
WARM_UP_STEPS, LEAST_RIVALS, TRAILING = 3, 4, 0.75


class Space:
    def __init__(self, spec: Spec) -> None:
        self.search = spec.search
        self.distributions: dict[str, BaseDistribution] = {}
        self._choices: dict[str, dict[Any, Any]] = {}
        for field, range_ in spec.search.space.items():
            if range_.choices is not None:
                # Optuna stores only plain values, so a list or a mapping goes in as its JSON.
                plain = json.loads(json.dumps(range_.choices))
                labels = [json.dumps(choice) if isinstance(choice, list | dict) else choice for choice in plain]
                self._choices[field] = dict(zip(labels, range_.choices, strict=True))
                self.distributions[field] = CategoricalDistribution(labels)
                continue
            assert range_.low is not None and range_.high is not None
            with warnings.catch_warnings(action="ignore"):  # of a high that is no whole number of steps
                if isinstance(value_at(changed(spec, {field: range_.low}), field), int):
                    found = IntDistribution(int(range_.low), int(range_.high), range_.log, int(range_.step or 1))
                else:
                    found = FloatDistribution(range_.low, range_.high, range_.log, range_.step)
            self.distributions[field] = found

    def values(self, params: dict[str, Any]) -> dict[str, Any]:
        """Optuna's params as the spec's values."""
        return {
            name: self._choices[name][params[name]] if name in self._choices else params[name]
            for name in self.distributions
        }

    def propose(
        self, finished: Sequence[FrozenTrial], directions: Sequence[Any], pending: Sequence[dict[str, Any]] = ()
    ) -> dict[str, Any]:
        """Params for the trial after the `pending` ones, asked of a copy of the study that lives in memory."""
        tried, draw = [*(trial.params for trial in finished), *pending], 0
        while True:
            seed = hash((self.search.seed, len(tried), draw)) % 2**32
            if draw < GUIDED_DRAWS:
                sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=RANDOM_TRIALS)
            else:
                sampler = optuna.samplers.RandomSampler(seed)
            copy = optuna.create_study(sampler=sampler, directions=directions)
            copy.add_trials(finished)
            trial, draw = copy.ask(self.distributions), draw + 1
            if trial.params not in tried or draw == GUIDED_DRAWS + RANDOM_DRAWS:
                return trial.params


class Pruning:
    """Hears a fit's curve, live or from the cache, and says to stop if it is worse than most finished trials' was.

    Optuna's pruners judge a trial by its best value so far, which does not suit a curve that can only grow.
    """

    def __init__(self, finished: Sequence[FrozenTrial], curve: str, steps: int) -> None:
        self.earlier = [trial.intermediate_values for trial in finished if trial.state == TrialState.COMPLETE]
        self.curve, self.steps = curve, steps
        self.values: dict[int, float] = {}

    def __call__(self, step: int, metrics: Mapping[str, float]) -> bool:
        place = PROGRESS_STEPS * step // self.steps
        if self.curve not in metrics or place in self.values or place >= PROGRESS_STEPS:
            return False
        value = self.values[place] = metrics[self.curve]
        others = [values[place] for values in self.earlier if place in values]
        is_ripe = place >= WARM_UP_STEPS and len(others) >= LEAST_RIVALS
        return is_ripe and sum(other < value for other in others) >= TRAILING * len(others)
