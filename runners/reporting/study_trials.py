"""A study's trials as a person reads them."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import pandas as pd

from ...specs.runs import value_label


class Standing(StrEnum):
    BEST = "best"
    PARETO = "Pareto front"
    FINISHED = "finished"
    PRUNED = "pruned"
    FAILED = "failed"


@dataclass(frozen=True)
class Trial:
    number: int
    standing: Standing
    fields: dict[str, Any]  # the value of each searched field
    values: list[float]  # of the objectives; empty unless it finished
    error: str | None


def trials_table(trials: Sequence[Trial], objectives: Sequence[str]) -> pd.DataFrame:
    """It holds no run's ID, so it is the same in every home."""

    def row(trial: Trial) -> dict[str, Any]:
        fields = {
            name: value if isinstance(value, int | float) else value_label(value)
            for name, value in trial.fields.items()
        }
        values = dict(zip(objectives, trial.values or [None] * len(objectives), strict=True))
        return {"trial": trial.number} | fields | values | {"outcome": str(trial.standing), "error": trial.error}

    return pd.DataFrame(map(row, trials))
