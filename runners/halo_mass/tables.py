"""The tables of a run: the halo mass function, and the accuracy in each mass bin."""

import numpy as np
import pandas as pd

from .bins import MassBins
from .model import Design
from .prior import class_of


def hmf_table(
    design: Design, volume: float, n_particles: int, predicted: np.ndarray, **others: np.ndarray
) -> pd.DataFrame:
    """Halo counts in `volume` (Mpc/h)³, as `n_pred`, `n_prior` and `n_` each of `others`, with their densities.

    An error is the Poisson scatter, √n, of a count about its expectation.
    """
    edges, prior = np.array(design.bins.edges), design.prior
    no_input = n_particles * (np.array(prior.probability) * prior.halos_per_particle)[1:]
    counts = {"pred": predicted, "prior": no_input} | others
    table = pd.DataFrame({"log_mass_low": edges[:-1], "log_mass_high": edges[1:]})
    for name, count in counts.items():
        table[f"n_{name}"] = count
        if name in ("true", "pred"):
            table[f"n_{name}_error"] = np.sqrt(count)
    for name, count in counts.items():
        table[f"dn_dlog10m_{name}"] = count / volume / np.diff(edges)
    # The bins run on to the mass of a whole box. Keep them as far as any halo has been seen.
    return table[: np.flatnonzero(no_input + others.get("true", 0))[-1] + 1]


def accuracy_table(bins: MassBins, true: np.ndarray, predicted: np.ndarray, no_input: float) -> pd.DataFrame:
    """For the scored particles, by the bin of their true log mass. `no_input` is the prior's prediction."""
    classes, rows = class_of(true, bins), []
    for number in np.flatnonzero(np.bincount(classes)):
        truth, guess = true[classes == number].astype(float), predicted[classes == number].astype(float)
        mse = np.mean((guess - truth) ** 2)
        low, median, high = np.percentile(guess, [16, 50, 84])
        rows.append(
            {
                "log_mass_low": bins.edges[number - 1],
                "log_mass_high": bins.edges[number],
                "n_particles": len(truth),
                "true_mean": truth.mean(),
                "pred_mean": guess.mean(),
                "pred_p16": low,
                "pred_median": median,
                "pred_p84": high,
                "mse": mse,
                "mse_prior": np.mean((no_input - truth) ** 2),
                "r2": 1 - mse / truth.var() if np.ptp(truth) > 0 else np.nan,
                # arXiv:2112.14743 measures the spread about the mean prediction instead.
                "r2_paper": 1 - mse / np.mean((truth - guess.mean()) ** 2),
            }
        )
    return pd.DataFrame(rows)
