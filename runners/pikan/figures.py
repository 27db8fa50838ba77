"""The figures of one run, or of several arms. They show each arm's first repeat."""

from collections.abc import Mapping, Sequence

import pandas as pd

from ..pipeline.evaluation import Evaluation
from ..reporting.charts import ArmName, Chart
from .multidim import figures as multidim
from .onedim import figures as onedim


def figures(arms: Mapping[ArmName, Sequence[Evaluation]], contrasts: Mapping[str, pd.DataFrame]) -> dict[str, Chart]:
    """An arm in another number of dimensions than the first is left out."""
    by_arm = {arm: repeats[0].tables for arm, repeats in arms.items()}
    first = next(iter(by_arm.values()))
    alike = {arm: tables for arm, tables in by_arm.items() if _coordinates(tables) == _coordinates(first)}
    tables = {name: {arm: own[name] for arm, own in alike.items()} for name in first}
    return onedim.figures(tables) if _coordinates(first) == ["q"] else multidim.figures(tables)


def _coordinates(tables: Mapping[str, pd.DataFrame]) -> list[str]:
    return [name for name in tables["solution"].columns if name.startswith("q")]
