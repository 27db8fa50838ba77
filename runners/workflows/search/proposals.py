"""What a study tries next. A proposal follows from the finished trials alone, so a killed trial is proposed again."""

from collections.abc import Sequence
from typing import Any

import optuna
from optuna.trial import FrozenTrial

from .space import Space

GUIDED_DRAWS, RANDOM_DRAWS = 3, 30  # to find a point that has not been tried
RANDOM_TRIALS = 6  # before the sampler starts to learn


def propose(
    space: Space, finished: Sequence[FrozenTrial], directions: Sequence[Any], pending: Sequence[dict[str, Any]] = ()
) -> dict[str, Any]:
    """Params for the trial after the `pending` ones, asked of a copy of the study that lives in memory."""
    tried = [space.values(params) for params in [*(trial.params for trial in finished), *pending]]
    draw = 0
    while True:
        seed = hash((space.search.seed, len(tried), draw)) % 2**32
        if draw < GUIDED_DRAWS:
            sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=RANDOM_TRIALS)
        else:
            sampler = optuna.samplers.RandomSampler(seed)
        copy = optuna.create_study(sampler=sampler, directions=directions)
        copy.add_trials(finished)
        params = copy.ask(space.distributions).params
        draw += 1
        if space.values(params) not in tried or draw == GUIDED_DRAWS + RANDOM_DRAWS:
            return params
