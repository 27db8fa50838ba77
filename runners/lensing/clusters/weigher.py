"""The part of a model that weighs clusters. It lies beside the part that finds halos."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from pydantic import TypeAdapter

from ....specs import lensing
from ....store.formats.shear.clusters import Cluster
from ....store.formats.shear.redshifts import Distribution
from ..assumptions import Priors, Weighing
from .field import Field, Galaxies
from .posterior import HaloPriors
from .weighing import Balance

FILE = "weigher.json"
# Shear grows about as √M, so this is nearly even in what is measured, and its edges hardly matter. At S/N 6, one that
# is even in M makes masses 6% too high on average, and one that is even in ln M makes them 6% too low.
DEFAULT_M200C = lensing.Distribution(root_uniform=[1e11, 1e16])
DEFAULT_CONCENTRATION = lensing.Distribution(log_uniform=[1, 30])


@dataclass(frozen=True)
class Sources:
    """The redshifts that all galaxies share."""

    redshifts: list[float]
    shares: list[float]

    @classmethod
    def at(cls, redshift: float) -> "Sources":
        return cls([redshift], [1.0])


@dataclass(frozen=True)
class Known:
    """A cluster whose centre the model's own run was given."""

    cluster: Cluster
    fingerprint: str  # of the galaxies round it


@dataclass(frozen=True)
class Weigher:
    weighing: Weighing
    given_priors: Priors
    omega_m: float
    seed: int
    sources: Sources | None  # None if each galaxy has its own z, or if no redshifts were given
    power: list[list[float]] | None  # as `nonlinear_power` gives it; None leaves out large-scale structure
    known: list[Known] = field(default_factory=list)
    is_sample: bool = False

    def priors(self, is_main: bool = True) -> HaloPriors:
        given = self.given_priors.distributions
        m200c = given.get("main_m200" if is_main else "sub_m200", DEFAULT_M200C)
        return HaloPriors(m200c, given.get("concentration", DEFAULT_CONCENTRATION))

    @property
    def spectrum(self) -> np.ndarray | None:
        return None if self.power is None else np.array(self.power)

    def field(self, cluster: Cluster, galaxies: Galaxies, convention: str) -> Field:
        sources = self.sources and Distribution(np.array(self.sources.redshifts), np.array(self.sources.shares))
        return Field.of(cluster, galaxies, sources, convention, self.omega_m)

    def balance(self, used: Field, is_main: bool = True) -> Balance:
        return Balance(used, self.weighing, self.priors(is_main), self.spectrum)

    def rng(self) -> np.random.Generator:
        """A new one for each cluster, so that its company changes nothing."""
        return np.random.default_rng(self.seed)

    def save(self, folder: Path) -> None:
        (folder / FILE).write_bytes(TypeAdapter(Weigher).dump_json(self))

    @classmethod
    def load(cls, folder: Path) -> "Weigher | None":
        """None for a model that cannot give masses of a catalogue."""
        path = folder / FILE
        return TypeAdapter(cls).validate_json(path.read_bytes()) if path.exists() else None
