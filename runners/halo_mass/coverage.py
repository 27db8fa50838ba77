"""What a model's training covered: its boxes, its halos, and how far its counts of halos erred."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...store.box import Box
from .bins import MassBins
from .prior import Prior


@dataclass(frozen=True)
class Span:
    low: float
    high: float

    @classmethod
    def of(cls, values: Sequence[float]) -> "Span":
        return cls(min(values), max(values))


@dataclass(frozen=True)
class TrainingRanges:
    """What the training boxes cover."""

    omega_m: Span
    h: Span | None  # None if none of them states it
    scales: dict[str, Span]  # how much each field of the input varies


@dataclass(frozen=True)
class CountErrors:
    """Measured on data that training held out."""

    dispersion: list[float]  # of each mass bin: a true count's variance about the predicted one, over Poisson's
    misfit: float  # the fraction by which counts erred beyond that


@dataclass(frozen=True)
class Coverage:
    bins: MassBins
    prior: Prior
    box: Box  # the first that it was trained on
    ranges: TrainingRanges
    learned_mass: float  # of all the particles that it learned from, in Msun/h
    heaviest_trained: float  # log M of the heaviest halo among them
    count_errors: CountErrors
    final_redshift: float = 0
    least_resolved: float = 0  # log M below which the built-in force makes too few halos; 0 for a user's boxes

    def prior_counts(self, mass: float) -> np.ndarray:
        """The halos in each bin that the training boxes hold for this much matter, in Msun/h."""
        return mass * (np.array(self.prior.probability) * self.prior.halos_per_mass)[1:]

    def particle_mass_in(self, box: Box) -> float:
        """What a model takes its particles to weigh, in Msun/h. A box's own are lighter where its baryons are gas."""
        return box.particle_mass_like(self.box)

    @property
    def is_trained(self) -> np.ndarray:
        """For each bin, whether training saw a halo in it or above it."""
        return np.array(self.bins.edges[:-1]) < self.heaviest_trained

    @property
    def is_resolved(self) -> np.ndarray:
        return np.array(self.bins.edges[:-1]) > self.least_resolved - 1e-9
