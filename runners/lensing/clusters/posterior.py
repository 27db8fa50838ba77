"""The posterior of mass and concentration, on a grid that closes in on it. Its samples are independent."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from ....specs.lensing import Distribution
from ..inference.priors import quantiles

SAMPLES = 4000
COARSE = (24, 16)  # cells in mass and in concentration, while the posterior is sought
FINE = (64, 40)
DEPTH = 12  # a cell this far below the peak, in ln P, is left out
MAX_ZOOMS = 12


@dataclass(frozen=True)
class HaloPriors:
    m200c: Distribution
    concentration: Distribution

    @property
    def free(self) -> np.ndarray:
        return np.array([self.m200c.fixed is None, self.concentration.fixed is None])


@dataclass(frozen=True)
class Grid:
    """Its cells are even in the priors' quantiles, so each has the same prior probability."""

    priors: HaloPriors
    low: np.ndarray  # the quantile levels of its corners
    high: np.ndarray
    cells: tuple[int, int]

    @property
    def _shape(self) -> np.ndarray:
        return np.where(self.priors.free, self.cells, 1)

    @property
    def _step(self) -> np.ndarray:
        return (self.high - self.low) / self._shape

    @property
    def _indices(self) -> np.ndarray:
        return np.indices(self._shape.tolist()).reshape(2, -1).T

    def _values(self, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        mass, concentration = (self.low + self._step * indices).T
        return quantiles(self.priors.m200c, mass), quantiles(self.priors.concentration, concentration)

    @property
    def halos(self) -> tuple[np.ndarray, np.ndarray]:
        """M200c and c200c at the middle of each cell."""
        return self._values(self._indices + 0.5)

    def round_peak(self, log_posterior: np.ndarray, cells: tuple[int, int]) -> "Grid":
        """The part that matters, with a margin of a cell."""
        kept = self._indices[log_posterior > log_posterior.max() - DEPTH]
        low = np.maximum(self.low + self._step * (kept.min(axis=0) - 1), 0)
        high = np.minimum(self.low + self._step * (kept.max(axis=0) + 2), 1)
        return Grid(self.priors, low, high, cells)

    def draw(self, log_posterior: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Samples of M200c, of c200c, and of the column of `log_posterior`, which is (cells, alternatives).

        They are taken at even steps of probability and then shuffled, so their percentiles have almost no noise.
        """
        cumulative = softmax(log_posterior.T).cumsum()
        levels = (rng.permutation(SAMPLES) + rng.random(SAMPLES)) / SAMPLES * cumulative[-1]
        column, cell = np.divmod(np.searchsorted(cumulative, levels), len(log_posterior))
        return *self._values(self._indices[cell] + rng.random((SAMPLES, 2))), column


def fitted_grid(priors: HaloPriors, log_likelihood: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> Grid:
    """`log_likelihood` takes arrays of M200c and c200c."""
    grid = Grid(priors, np.zeros(2), np.ones(2), COARSE)
    for _ in range(MAX_ZOOMS):
        closer = grid.round_peak(log_likelihood(*grid.halos), COARSE)
        has_settled = np.all(closer.high - closer.low > 0.6 * (grid.high - grid.low))
        grid = closer
        if has_settled:
            break
    return Grid(priors, grid.low, grid.high, FINE)


def log_likelihood_ratio(models: np.ndarray, data: np.ndarray, precision: np.ndarray) -> np.ndarray:
    """Of each of `models` (halos, rings), against no halo. Unlike χ², it can be compared between sets of rings."""
    return np.sum((models @ precision) * (data - models / 2), axis=1)


@dataclass(frozen=True)
class Fit:
    """The best halo for one profile."""

    model: np.ndarray  # of each ring
    chi2: float
    dof: int
    signal_to_noise: float
    structure_share: float  # of the variance of the mass; the rest is shape noise

    @classmethod
    def of(
        cls,
        grid: Grid,
        models: np.ndarray,
        template: np.ndarray,
        data: np.ndarray,
        precision: np.ndarray,
        structure: np.ndarray,
    ) -> "Fit":
        """`models` are the profiles of the grid's halos. The S/N is that of a filter shaped like `template`."""
        ratios = log_likelihood_ratio(models, data, precision)
        model = models[ratios.argmax()]
        chances = softmax(ratios)
        masses, _ = grid.halos
        # The mean mass changes with the data as Cov(M, model) C⁻¹, which carries each source of noise into it.
        with_mass = (chances * (masses - chances @ masses)) @ models
        slope = precision @ with_mass
        variance = slope @ with_mass
        return cls(
            model,
            float((data - model) @ precision @ (data - model)),
            int(np.count_nonzero(precision.diagonal()) - grid.priors.free.sum()),
            float(template @ precision @ data / np.sqrt(template @ precision @ template)),
            float(slope @ structure @ slope / variance) if variance > 0 else 0.0,
        )
