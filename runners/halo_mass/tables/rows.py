"""The sums from which every metric is made."""

from enum import IntEnum

import numpy as np


class Sample(IntEnum):
    """What a row sums over."""

    PARTICLES = 0  # of one block and mass bin
    BOXES = 1  # the mass bins of one box
    HALOS = 2  # the large halos of one block


def summed_rows(
    unit: np.ndarray, mass_bin: np.ndarray, true: np.ndarray, predicted: np.ndarray
) -> dict[str, np.ndarray]:
    """Particles' log masses, summed for each unit and mass bin: all that the metrics need."""
    n_bins = int(mass_bin.max(initial=0)) + 1
    cell = unit.astype(np.int64) * n_bins + mass_bin
    count = np.bincount(cell)
    true = true.astype(float)
    filled = np.flatnonzero(count)
    sums = {"true": true, "true_squared": true**2, "squared_error": (predicted - true) ** 2}
    return {"unit": filled // n_bins, "mass_bin": filled % n_bins, "count": count[filled]} | {
        name: np.bincount(cell, values)[filled] for name, values in sums.items()
    }
