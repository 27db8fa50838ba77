"""What the training labels say without any input: the model's starting point, and its no-skill baseline."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from .bins import MassBins


@dataclass(frozen=True)
class Prior:
    """The lists have one value for each class of MassBins."""

    probability: list[float]  # of a particle
    halos_per_particle: list[float]  # turns a count of particles into one of halos
    log_mass: list[float]  # the particles' mean
    sample_mean: float  # this and the next two are of the scored particles' log mass
    sample_min: float
    sample_max: float


def class_of(log_mass: np.ndarray, bins: MassBins) -> np.ndarray:
    return np.searchsorted(np.array(bins.edges[:-1], np.float32), log_mass, side="right")


def in_sample(log_mass: np.ndarray, bins: MassBins) -> np.ndarray:
    classes = class_of(log_mass, bins)
    return (bins.sample_classes.start <= classes) & (classes < bins.sample_classes.stop) & ~np.isnan(log_mass)


def measure_prior(labels: Iterable[np.ndarray], bins: MassBins, particle_mass: float) -> Prior:
    """From the log masses of each training box's particles."""
    distinct = [np.unique(box, return_counts=True) for box in labels]
    values, counts = (np.concatenate(column) for column in zip(*distinct, strict=True))
    scored, classes, values = in_sample(values, bins), class_of(values, bins), values.astype(float)
    if len(set(values[scored])) < 2:
        raise ValueError(
            f"the training boxes hold too few halos with {bins.sample_low:.2f} < log M < {bins.sample_high:.2f} "
            "to learn from: widen `sample`, or use more or larger boxes"
        )
    particles = np.bincount(classes, counts, bins.classes)
    centres = np.append(0, np.convolve(bins.edges, [0.5, 0.5], "valid"))

    def class_mean(of_value: np.ndarray, if_empty: np.ndarray) -> list[float]:
        totals = np.bincount(classes, counts * of_value, bins.classes)
        return np.where(particles > 0, totals / np.maximum(particles, 1), if_empty).tolist()

    halos_per_particle = class_mean(particle_mass / 10**values, particle_mass / 10**centres)
    return Prior(
        probability=(particles / particles.sum()).tolist(),
        halos_per_particle=[0.0, *halos_per_particle[1:]],
        log_mass=class_mean(values, centres),
        sample_mean=float(np.average(values[scored], weights=counts[scored])),
        sample_min=float(values[scored].min()),
        sample_max=float(values[scored].max()),
    )
