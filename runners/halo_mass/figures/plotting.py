"""What the figures of `halo_mass` share."""

from collections.abc import Mapping, Sequence

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ...pipeline.evaluation import Evaluation

MASS = r"$\log_{10} M$ [$M_\odot/h$]"
TRUE_MASS = f"true {MASS}"
DENSITY = r"$dn / d\log_{10} M$ [$(h/\mathrm{Mpc})^3$]"
EDGES = ["log_mass_low", "log_mass_high"]

Tables = Mapping[str, pd.DataFrame]  # by the label of an arm or a condition


def mean_table(repeats: Sequence[Evaluation], name: str) -> pd.DataFrame:
    tables = pd.concat([repeat.tables[name] for repeat in repeats])
    return with_centres(tables.groupby(EDGES, as_index=False).mean())


def with_centres(table: pd.DataFrame) -> pd.DataFrame:
    return table.assign(centre=table[EDGES].mean(axis=1))


def panels(*heights: float) -> tuple[Figure, Sequence[Axes]]:
    figure = Figure(figsize=(5.6, 4.8))
    margins = {"left": 0.15, "right": 0.97, "top": 0.92, "bottom": 0.11, "hspace": 0.1}
    found = figure.subplots(len(heights), sharex=True, squeeze=False, height_ratios=heights, gridspec_kw=margins)
    return figure, list(found[:, 0])


def dodge(number: int, count: int) -> float:
    """Keeps the arms' error bars apart."""
    return min(0.03, 0.12 / count) * (number - (count - 1) / 2)
