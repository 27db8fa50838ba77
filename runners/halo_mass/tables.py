"""The tables of a run: the halo mass function, and the accuracy in each mass bin."""

import numpy as np
import pandas as pd
from scipy.special import chdtri

from .bins import MassBins
from .model import Design
from .prior import class_of

PAPERS_LIMIT = 13.0  # log M, up to which arXiv:2112.14743 trusts its mass function
FINE_STEP = 0.005  # dex: predictions are counted in such steps
VIOLIN_STEPS = 10  # that a violin joins
PERCENTILES = {"p16": 16, "p25": 25, "median": 50, "p75": 75, "p84": 84}


def hmf_table(design: Design, volume: float, mass: float, predicted: np.ndarray, **others: np.ndarray) -> pd.DataFrame:
    """Halo counts in `volume` (Mpc/h)³, as `n_pred`, `n_prior` and `n_` each of `others`, with their densities.

    `mass` is that of all the particles. An error is the Poisson scatter, √n, of a count about its expectation.
    """
    edges = np.array(design.bins.edges)
    prior = design.prior
    no_input = mass * (np.array(prior.probability) * prior.halos_per_mass)[1:]
    counts = {"pred": predicted, "prior": no_input} | others
    columns = {"log_mass_low": edges[:-1], "log_mass_high": edges[1:]}
    for name, count in counts.items():
        columns[f"n_{name}"] = count
        if name in ("true", "pred"):
            columns[f"n_{name}_error"] = np.sqrt(count)
    columns |= {f"dn_dlog10m_{name}": count / volume / np.diff(edges) for name, count in counts.items()}
    # The bins run on to the mass of a whole box. Keep them as far as any halo has been seen.
    return pd.DataFrame(columns)[: np.flatnonzero(no_input + others.get("true", 0))[-1] + 1]


def deviation(hmf: pd.DataFrame, name: str) -> pd.Series:
    """(expected − true) / √expected. No less than one halo's scatter, or an empty bin would decide a χ²."""
    return (hmf[f"n_{name}"] - hmf["n_true"]) / np.sqrt(hmf[f"n_{name}"].clip(lower=1))


def hmf_fit_table(hmf: pd.DataFrame) -> pd.DataFrame:
    """Pearson's χ² of each prediction, over the bins centred below the paper's limit and over all."""
    rows = [
        {
            "prediction": name,
            "log_mass_high": part["log_mass_high"].iloc[-1],
            "bins": len(part),
            "chi2": float((deviation(part, name) ** 2).sum()),
            "chi2_95": chdtri(len(part), 0.05),
        }
        for part in (hmf[hmf["log_mass_low"] + hmf["log_mass_high"] < 2 * PAPERS_LIMIT], hmf)
        for name in ("pred", "prior")
        if len(part)
    ]
    return pd.DataFrame(rows).drop_duplicates(ignore_index=True)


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
