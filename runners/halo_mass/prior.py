"""What the training labels say without any input: the model's starting point, and its no-skill baseline."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .bins import MassBins


@dataclass(frozen=True)
class Prior:
    """The lists have one value for each class of MassBins."""

    probability: list[float]  # of a particle
    halos_per_mass: list[float]  # turns the particles' mass, in Msun/h, into a count of halos
    log_mass: list[float]  # the particles' mean
    sample_mean: float  # this and the next two are of the scored particles' log mass
    sample_min: float
    sample_max: float


@dataclass(frozen=True)
class Census:
    """The halos of a box, or of the part of it that is learned from."""

    log_mass: np.ndarray
    members: np.ndarray
    n_particles: int  # those in no halo too
    particle_mass: float


def class_of(log_mass: np.ndarray, bins: MassBins) -> np.ndarray:
    return np.searchsorted(np.array(bins.edges[:-1], np.float32), log_mass, side="right")


def in_sample(log_mass: np.ndarray, bins: MassBins) -> np.ndarray:
    classes = class_of(log_mass, bins)
    return (bins.sample_classes.start <= classes) & (classes < bins.sample_classes.stop) & ~np.isnan(log_mass)


def measure_prior(boxes: Sequence[Census], bins: MassBins) -> Prior:
    values = np.concatenate([box.log_mass for box in boxes]).astype(np.float32)
    members = np.concatenate([box.members for box in boxes])
    member_mass = np.concatenate([box.members * box.particle_mass for box in boxes])
    scored = in_sample(values, bins)
    classes = class_of(values, bins)
    values = values.astype(float)
    if len(set(values[scored])) < 2:
        raise ValueError(
            f"the training boxes hold too few halos with {bins.sample_low:.2f} < log M < {bins.sample_high:.2f} "
            "to learn from: widen `sample`, or use more or larger boxes"
        )
    halos, particles, mass, log_masses = (
        np.bincount(classes, weight, bins.classes)[1:] for weight in (None, members, member_mass, members * values)
    )
    total = sum(box.n_particles for box in boxes)
    centres = np.array(bins.centres)
    # The values of a bin that holds no halo.
    halos_per_mass = 10**-centres
    mean = centres.copy()
    return Prior(
        probability=[float(1 - particles.sum() / total), *(particles / total).tolist()],
        halos_per_mass=[0.0, *np.divide(halos, mass, out=halos_per_mass, where=halos > 0).tolist()],
        log_mass=[0.0, *np.divide(log_masses, particles, out=mean, where=halos > 0).tolist()],
        sample_mean=float(np.average(values[scored], weights=members[scored])),
        sample_min=float(values[scored].min()),
        sample_max=float(values[scored].max()),
    )
