"""What the figures share."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import FuncFormatter, Locator, MaxNLocator, NullLocator

from ...pipeline.evaluation import Evaluation
from ...reporting.charts import ArmName

MASS_UNIT = 1e14  # Msun/h
MASS_UNIT_TEX = r"$10^{14}\,h^{-1}M_\odot$"
# The multiples of a power of ten that get a tick, from the finest.
TICK_STEPS = ((1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 7, 8), (1, 1.5, 2, 3, 5, 7), (1, 2, 5), (1, 3), (1,))
MAX_TICKS = 8

Tables = Mapping[str, pd.DataFrame]
Arms = Mapping[ArmName, Tables]
ByArm = Mapping[ArmName, pd.DataFrame]


def first_repeats(arms: Mapping[ArmName, Sequence[Evaluation]]) -> Arms:
    return {arm: repeats[0].tables for arm, repeats in arms.items()}


def table_of(arms: Arms, name: str) -> dict[ArmName, pd.DataFrame]:
    """Of the arms in which it has rows."""
    return {arm: tables[name] for arm, tables in arms.items() if len(tables.get(name, ()))}


def main_halos(tables: ByArm) -> dict[ArmName, pd.DataFrame]:
    """The rows of each sky's first halo, where it has a mass. A run that names no definition gives M200c."""
    found = {}
    for arm, table in tables.items():
        if "m200c" in table:
            main = table[table["halo"] == 1]
            if "mass" not in main:
                main = main.assign(mass=main["m200c"], mass_concentration=main["concentration"])
            found[arm] = main
    return found


def definitions_of(fits: Iterable[pd.DataFrame]) -> set[str]:
    return {name for table in fits for name in table.get("mass_definition", ["200c"])}


def subscript(fits: Iterable[pd.DataFrame]) -> str:
    """The mass definition that all share, if they do."""
    definitions = definitions_of(fits)
    return definitions.pop() if len(definitions) == 1 else ""


def symbol(letter: str, definition: str) -> str:
    return rf"${letter}_\mathrm{{{definition}}}$" if definition else f"${letter}$"


def mass_label(definition: str) -> str:
    return f"{symbol('M', definition)} [{MASS_UNIT_TEX}]"


def on_definitions(fits: ByArm) -> str:
    """A caption's last sentence, where arms define mass differently."""
    if len(definitions_of(fits.values())) < 2:
        return ""
    clauses = [f"{' and '.join(sorted(definitions_of([table])))} for {arm}" for arm, table in fits.items()]
    return f" The mass definition is {', '.join(clauses)}."


class _RoundNumbers(Locator):
    """A few on any logarithmic axis, be it half a decade long or five."""

    def __call__(self) -> Sequence[float]:
        assert self.axis is not None
        return self.tick_values(*self.axis.get_view_interval())

    def tick_values(self, vmin: float, vmax: float) -> Sequence[float]:
        powers = 10 ** np.arange(np.floor(np.log10(vmin)), np.ceil(np.log10(vmax)) + 1)
        ticks = powers
        for steps in TICK_STEPS:
            ticks = np.outer(powers, steps).ravel()
            ticks = ticks[(vmin <= ticks) & (ticks <= vmax)]
            if len(ticks) <= MAX_TICKS:
                break
        return ticks.tolist() if len(ticks) > 2 else _even_ticks(vmin, vmax)


def _even_ticks(low: float, high: float) -> list[float]:
    ticks = np.asarray(MaxNLocator(4).tick_values(low, high))
    return ticks[(low <= ticks) & (ticks <= high)].tolist()


def plain_ticks(axis: Axis) -> None:
    """For a logarithmic axis: 0.5 and 20, which are also quicker to draw than powers of ten."""
    axis.set_major_locator(_RoundNumbers())
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))


def wipe(axes: Axes) -> None:
    """Removes what was drawn, and keeps the axes with their labels."""
    for artist in [*axes.lines, *axes.collections, *axes.texts]:
        artist.remove()
    axes.relim()
