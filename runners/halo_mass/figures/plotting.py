"""What the figures of `halo_mass` share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ...pipeline.evaluation import Evaluation
from ...reporting.charts import ArmName, new_figure, plain

MASS = r"$\log_{10} M$ [$M_\odot/h$]"
TRUE_MASS = f"true {MASS}"
DENSITY = r"$dn / d\log_{10} M$ [$(h/\mathrm{Mpc})^3$]"
EDGES = ["log_mass_low", "log_mass_high"]

# Hues are the arms', so conditions differ in their dashes, markers and shades of grey.
DASHES = ("-", "--", ":", "-.", (0, (6, 1.5, 1, 1.5, 1, 1.5)))
SHAPES = "osD^v<>"
GREYS = ("black", "0.45", "0.65")

Tables = Mapping[str, pd.DataFrame]  # by their names
ByArm = Mapping[ArmName, pd.DataFrame]


@dataclass(frozen=True)
class Boxes:
    """A table that describes the test boxes of one condition."""

    table: pd.DataFrame
    condition: str
    condition_number: int
    arm: ArmName | None  # None where all the arms have these boxes

    @property
    def line(self) -> dict[str, Any]:
        number = self.condition_number
        return {
            "color": self.arm.colour if self.arm else GREYS[number % len(GREYS)],
            "linestyle": DASHES[number % len(DASHES)],
            "label": plain(", ".join(filter(None, [self.arm, self.condition])) or "test boxes"),
        }

    @property
    def points(self) -> dict[str, Any]:
        return self.line | {"linestyle": "", "marker": SHAPES[self.condition_number % len(SHAPES)]}


def mean_table(repeats: Sequence[Evaluation], name: str) -> pd.DataFrame:
    tables = pd.concat([repeat.tables[name] for repeat in repeats])
    return with_centres(tables.groupby(EDGES, as_index=False).mean())


def with_centres(table: pd.DataFrame) -> pd.DataFrame:
    return table.assign(centre=table[EDGES].mean(axis=1))


def panels(heights: Sequence[float] = (2.9,)) -> tuple[Figure, Sequence[Axes]]:
    """Panels one above another, with their heights in inches."""
    figure = new_figure(0.8 + sum(heights))
    found = figure.subplots(len(heights), sharex=True, squeeze=False, height_ratios=heights)
    found[-1, 0].locator_params(axis="x", nbins=6, steps=[1, 2, 5, 10])
    return figure, list(found[:, 0])


def dodge(number: int, count: int) -> float:
    """Keeps the arms' error bars apart."""
    return min(0.03, 0.12 / count) * (number - (count - 1) / 2)
