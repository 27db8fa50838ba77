"""The distribution of the sources' redshifts, n(z)."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..table import read_table


@dataclass(frozen=True)
class Distribution:
    """The mean of any f(z) is `shares @ f(redshifts)`. The bins' widths are in the shares already."""

    redshifts: np.ndarray  # rising, and none negative
    shares: np.ndarray  # of the galaxies at each; they add up to 1


def read_distribution(path: Path) -> Distribution:
    table = read_table(path)
    *edges, counts = (table.numbers(column, None) for column in range(len(table.columns)))
    redshifts = np.mean(edges, axis=0)
    shares = counts * np.gradient(redshifts)
    return Distribution(redshifts, shares / shares.sum())
