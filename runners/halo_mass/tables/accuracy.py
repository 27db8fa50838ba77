"""The accuracy of the particles' predicted masses, in each bin of true mass."""

import numpy as np
import pandas as pd

from ..bins import MassBins
from ..prior import class_of

FINE_STEP = 0.005  # dex: predictions are counted in such steps
VIOLIN_STEPS = 10  # that a violin joins
PERCENTILES = {"p16": 16, "p25": 25, "median": 50, "p75": 75, "p84": 84}


class Tally:
    """The scored particles by the bin of their true log mass, added a chunk at a time."""

    def __init__(self, bins: MassBins) -> None:
        self.bins = bins
        self.steps = np.arange(bins.edges[0] - 2, bins.edges[-1] + 2, FINE_STEP)
        self.counts = np.zeros((bins.classes, len(self.steps) - 1), np.int64)
        self.sums = np.zeros((4, bins.classes))

    def add(self, true: np.ndarray, predicted: np.ndarray) -> None:
        classes = class_of(true, self.bins)
        width = self.counts.shape[1]
        step = ((predicted - self.steps[0]) / FINE_STEP).astype(np.int64).clip(0, width - 1)
        self.counts += np.bincount(classes * width + step, minlength=self.counts.size).reshape(self.counts.shape)
        # About the bin's own edge, so that a variance keeps its digits.
        true, predicted = (values - np.array([0, *self.bins.edges])[classes] for values in (true, predicted))
        self.sums += [
            np.bincount(classes, values, self.bins.classes)
            for values in (true, true**2, predicted, (predicted - true) ** 2)
        ]

    def accuracy(self, no_input: float) -> pd.DataFrame:
        """`no_input` is the prior's prediction."""
        rows = []
        for number in np.flatnonzero(self.counts.any(axis=1)):
            below = np.append(0, np.cumsum(self.counts[number]))
            low = self.bins.edges[number - 1]
            true, true_squared, predicted, mse = self.sums[:, number] / below[-1]
            variance = true_squared - true**2 if true_squared - true**2 > 1e-12 else 0
            rows.append(
                {"log_mass_low": low, "log_mass_high": self.bins.edges[number], "n_particles": below[-1]}
                | {"true_mean": low + true, "pred_mean": low + predicted}
                | {f"pred_{name}": np.interp(p * below[-1] / 100, below, self.steps) for name, p in PERCENTILES.items()}
                | {
                    "mse": mse,
                    "mse_prior": variance + (no_input - low - true) ** 2,
                    "r2": 1 - mse / variance if variance else np.nan,
                    # arXiv:2112.14743 measures the spread about the mean prediction instead.
                    "r2_paper": 1 - mse / (variance + (true - predicted) ** 2),
                }
            )
        return pd.DataFrame(rows)

    def violins(self) -> pd.DataFrame:
        """The number of particles at each predicted log mass."""
        starts = np.arange(0, self.counts.shape[1], VIOLIN_STEPS)
        counts = np.add.reduceat(self.counts, starts, axis=1)
        edges = np.array(self.bins.edges)
        number, step = np.nonzero(counts)
        return pd.DataFrame(
            {
                "log_mass_low": edges[number - 1],
                "log_mass_high": edges[number],
                "log_mass_pred": self.steps[starts[step]] + FINE_STEP * VIOLIN_STEPS / 2,
                "n_particles": counts[number, step],
            }
        )
