"""What the figures of every number of dimensions share."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from ..reporting.charts import ArmName, new_figure

MAX_TIMES = 3
REFERENCE = {"color": "0.72", "linewidth": 3.2, "label": "N-body"}

ByArm = Mapping[ArmName, pd.DataFrame]


def panels_of(rows: int, columns: int = 1) -> tuple[Figure, np.ndarray]:
    figure = new_figure(4.6)
    return figure, figure.subplots(rows, columns, sharex="col", squeeze=False)


def shown_times(arms: ByArm) -> list[float]:
    times = next(iter(arms.values()))["tau"].unique()
    return times[np.unique(np.linspace(0, len(times) - 1, MAX_TIMES).round().astype(int))].tolist()


def rows_at(arms: ByArm, tau: float) -> list[tuple[pd.DataFrame, dict[str, Any]]]:
    """Each arm's rows at one time, with its line's style."""
    return [(table[table["tau"] == tau], arm.line) for arm, table in arms.items()]
