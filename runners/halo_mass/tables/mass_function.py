"""The halo mass function: counts of halos in bins of mass, their errors, and their misfit."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import chdtri

from ..bins import MassBins
from ..coverage import CountErrors, Coverage
from ..prior import class_of

PAPERS_LIMIT = 13.0  # log M, up to which arXiv:2112.14743 trusts its mass function
TYPICAL_HALOS = 5  # a bin's dispersion starts from this many halos that behave as all do together


@dataclass(frozen=True)
class Counts:
    """The halos of a box, or of its slab, in each mass bin."""

    true: np.ndarray
    predicted: np.ndarray
    mass: float  # of all its particles, in Msun/h
    agreeing: np.ndarray | None = None  # a catalogue's halos that match a true one of the same bin


def count_halos(mass: np.ndarray, bins: MassBins) -> np.ndarray:
    """From masses in Msun/h."""
    return np.bincount(halo_classes(mass, bins), minlength=bins.classes)[1:]


def halo_classes(mass: np.ndarray, bins: MassBins) -> np.ndarray:
    return class_of(np.log10(mass).astype(np.float32), bins)


def hmf_table(
    coverage: Coverage, volume: float, mass: float, predicted: np.ndarray, **others: np.ndarray
) -> pd.DataFrame:
    """Halo counts in `volume` (Mpc/h)³, as `n_pred`, `n_prior` and `n_` each of `others`, with their densities.

    `mass` is that of all the particles. A true count's error is Poisson's, √n.
    """
    edges = np.array(coverage.bins.edges)
    no_input = coverage.prior_counts(mass)
    counts = {"pred": predicted, "prior": no_input} | others
    columns = {"log_mass_low": edges[:-1], "log_mass_high": edges[1:]}
    for name, count in counts.items():
        columns[f"n_{name}"] = count
        if name == "true":
            columns["n_true_error"] = np.sqrt(count)
        if name == "pred":
            columns["n_pred_error"] = count_error(coverage, predicted, mass)
    columns |= {f"dn_dlog10m_{name}": count / volume / np.diff(edges) for name, count in counts.items()}
    columns |= {"resolved": coverage.is_resolved, "trained": coverage.is_trained}
    # The bins run on to the mass of a whole box. Keep them as far as any halo has been seen or predicted.
    is_filled = (no_input > 0) | (others.get("true", 0) > 0) | (predicted >= 0.5)
    return pd.DataFrame(columns)[: np.flatnonzero(is_filled)[-1] + 1]


def count_error(coverage: Coverage, predicted: np.ndarray, mass: float) -> np.ndarray:
    """The standard deviation of each true count about the `predicted` one, among particles of this total `mass`."""
    errors = coverage.count_errors
    chance = _chance_variance(coverage, np.array(errors.dispersion), predicted, mass)
    return np.sqrt(chance + (errors.misfit * np.maximum(predicted, coverage.prior_counts(mass))) ** 2)


def _chance_variance(coverage: Coverage, dispersion: np.ndarray, predicted: np.ndarray, mass: float) -> np.ndarray:
    """d (n + 1) (1 + s), where s is the mass of these boxes over that of the training boxes.

    The counts of both scatter by chance, and s scales the training boxes' to these. One halo is added, since a bin
    that was empty there need not be empty here.
    """
    return dispersion * (predicted + 1) * (1 + mass / coverage.learned_mass)


def measure_count_errors(coverage: Coverage, held_out: Sequence[Counts]) -> CountErrors:
    true = np.sum([box.true for box in held_out], axis=0)
    predicted = np.sum([box.predicted for box in held_out], axis=0)
    mass = sum(box.mass for box in held_out)
    dispersion = np.ones(len(true))
    if agreeing := [box.agreeing for box in held_out if box.agreeing is not None]:
        # A halo that both put in one bin adds nothing to the difference. Each of the others adds a variance of one.
        strays = true + predicted - 2 * np.sum(agreeing, axis=0)
        halos = (true + predicted) / 2
        typical = (strays.sum() + 1) / (halos.sum() + 1)
        dispersion = (strays + TYPICAL_HALOS * typical) / (halos + TYPICAL_HALOS)
    chance = _chance_variance(coverage, dispersion, predicted, mass)[coverage.is_trained]
    miss = (predicted - true)[coverage.is_trained]
    scale = np.maximum(predicted, coverage.prior_counts(mass))[coverage.is_trained]
    excess = np.sum(miss**2 / chance - 1) / np.sum(scale**2 / chance)
    return CountErrors(dispersion.tolist(), float(np.sqrt(max(excess, 0))))


def chi2_terms(true: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """(predicted − true)² over their mean, or 0 where both are 0."""
    mean = (predicted + true) / 2
    return np.divide((predicted - true) ** 2, mean, out=np.zeros(mean.shape), where=mean > 0)


def judged_bins(boxes: Sequence[Counts], bins: MassBins) -> np.ndarray:
    """The scored bins in which the boxes hold a true halo each, on average. No model has a say in them."""
    is_scored = np.zeros(bins.classes, bool)
    is_scored[bins.sample_classes] = True
    return is_scored[1:] & (np.mean([box.true for box in boxes], axis=0) >= 1)


def hmf_by_box(coverage: Coverage, boxes: Sequence[Counts], numbers: Sequence[int], n_bins: int) -> pd.DataFrame:
    """The counts behind `hmf_chi2`, in the first `n_bins`."""
    edges = np.array(coverage.bins.edges)
    is_judged = judged_bins(boxes, coverage.bins)
    tables = [
        pd.DataFrame(
            {
                "box": number,
                "log_mass_low": edges[:-1],
                "log_mass_high": edges[1:],
                "n_true": box.true,
                "n_pred": box.predicted,
                "n_pred_error": count_error(coverage, box.predicted, box.mass),
                "n_prior": coverage.prior_counts(box.mass),
                "in_chi2": is_judged,
            }
        )[:n_bins]
        for number, box in zip(numbers, boxes, strict=True)
    ]
    return pd.concat(tables, ignore_index=True)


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
