"""One halo's mass, from the galaxies round it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import logsumexp

from ....specs.errors import InputError
from ....specs.lensing import Distribution
from ....specs.units import PRIOR_SIGMAS
from ....store.formats.shear.catalogue import MIN_GALAXIES
from ..assumptions import Weighing
from ..inference.edges import edges_met
from ..sky import MAX_RADIUS
from .centres import trial_centres
from .distances import redshift_at
from .field import Field
from .nfw import overdensity, redefined
from .posterior import COARSE, Fit, Grid, HaloPriors, fitted_grid, log_likelihood_ratio
from .rings import Averager, Rings, dilution, ring_edges, shape_noise
from .structure import structure_covariance

TEMPLATE = (np.array([5e14]), np.array([4.0]))  # M200c and c of the filter for the S/N, which no fit can inflate
INNER_RINGS = 6  # that are added for a trial centre, which may have galaxies close to it
MAX_GAP = np.radians(190)  # a centre that sees no galaxy over a wider angle is outside the catalogue


class Unweighable(InputError):
    """Its text says why, as a clause."""


@dataclass(frozen=True)
class Masses:
    """Samples of a posterior, with what else is reported of it."""

    redshift: float
    m200c: np.ndarray
    concentration: np.ndarray
    mass: np.ndarray  # in the definition that was asked for, as is the next
    mass_concentration: np.ndarray
    centre_share: float  # of the variance of the mass
    fit: Fit
    n_galaxies: int
    at_prior_edge: list[str]


@dataclass(frozen=True)
class Weighed:
    masses: Masses
    centres: np.ndarray  # of each sample: x + iy in arcsec from the field's centre
    trials: np.ndarray  # of each sample: the number of its trial
    place: complex  # the centre of `rings`
    edges: np.ndarray  # arcsec
    rings: Rings
    structure: np.ndarray  # the rings' covariance from large-scale structure
    critical_density: float  # for β = 1
    mpc_per_arcsec: float


@dataclass(frozen=True)
class Trial:
    """One possible centre, with the shapes that are left once any other halos' shear is taken out."""

    centre: complex
    shapes: np.ndarray


@dataclass(frozen=True)
class _Compressed:
    matrix: np.ndarray
    tangential: np.ndarray
    precision: np.ndarray

    def ratios(self, at_nodes: np.ndarray) -> np.ndarray:
        return log_likelihood_ratio(at_nodes @ self.matrix.T, self.tangential, self.precision)


def require_inside(field: Field) -> None:
    angles = np.sort(np.angle(field.places))
    if np.diff(angles, append=angles[0] + 2 * np.pi).max() > MAX_GAP:
        nearest = abs(field.places).min() / 60
        raise Unweighable(f"its centre lies outside the catalogue, {nearest:.1f}′ from the nearest galaxy")


def used_galaxies(field: Field, weighing: Weighing) -> Field:
    """Those behind the cluster and between the radii."""
    inner, outer = weighing.radii.in_arcsec(field.mpc_per_arcsec)
    radii = abs(field.places)
    is_between = (inner <= radii) & (radii <= outer)
    is_used = is_between & (field.efficiencies > 0)
    if outer > MAX_RADIUS * 3600:
        raise Unweighable(f"its outer radius is {outer / 3600:.1f}°, and `radii` may reach only {MAX_RADIUS:g}°")
    if is_between.sum() < MIN_GALAXIES:
        raise Unweighable(
            f"it needs {MIN_GALAXIES} galaxies within its `radii`, {inner / 60:.3g}′ to {outer / 60:.3g}′, and has "
            f"{is_between.sum()}; the farthest is at {radii.max() / 60:.3g}′"
        )
    if is_used.sum() < MIN_GALAXIES:
        highest = redshift_at(field.distances[:, field.chances > 0].max(), field.omega_m)
        raise Unweighable(
            f"it needs {MIN_GALAXIES} galaxies behind its redshift of {field.cluster.redshift:g}, and has "
            f"{is_used.sum()}; their highest redshift is {highest:.3g}"
        )
    return field.only(is_used).calibrated()


def ring_structure(field: Field, edges: np.ndarray, weighing: Weighing, power: np.ndarray | None) -> np.ndarray:
    """Cluster members dilute the shear of large-scale structure as they do the cluster's."""
    if power is None:
        return np.zeros((len(edges) - 1, len(edges) - 1))
    boost = dilution(np.sqrt(edges[1:] * edges[:-1]) * field.mpc_per_arcsec, weighing.boost)
    return structure_covariance(field, edges, power) / np.outer(boost, boost)


class Balance:
    """Weighs a halo near the centre of a field of `used_galaxies`. Every trial centre is judged on those same ones."""

    def __init__(self, field: Field, weighing: Weighing, priors: HaloPriors, power: np.ndarray | None) -> None:
        self._field = field
        self._weighing = weighing
        self._priors = priors
        self._edges = ring_edges(*weighing.radii.in_arcsec(field.mpc_per_arcsec))
        self._noise = shape_noise(field, self._edges)
        if not self._noise > 0:
            raise Unweighable("its galaxies' shapes have no scatter")
        self._structure = ring_structure(field, self._edges, weighing, power)

    def at_centre(self, rng: np.random.Generator) -> Weighed:
        averager = Averager(self._field, self._edges, (self._edges[0], self._edges[-1]), self._weighing.boost)
        trial = Trial(0, self._field.shapes)
        compressed = self._compressed(averager, trial, self._edges, self._structure)
        grid = self._grid(averager, [compressed], np.zeros(1))
        ratios = compressed.ratios(averager.response.at_nodes(*grid.halos))
        return self._weighed(grid, ratios[:, None], np.zeros(1, complex), rng)

    def near_centre(self, sigma: float, rng: np.random.Generator) -> Weighed:
        """Under a Gaussian prior of `sigma` arcsec on each axis."""
        averager, edges, structure = self._widened(PRIOR_SIGMAS * sigma * 2**0.5)
        compressed: list[_Compressed] = []

        def log_evidence(centres: np.ndarray) -> np.ndarray:
            new = [self._compressed(averager, Trial(at, self._field.shapes), edges, structure) for at in centres]
            compressed.extend(new)
            grid = replace(self._grid(averager, new, np.zeros(len(new))), cells=COARSE)
            # Each round has its own grid, whose cells hold another share of the prior.
            return logsumexp(self._ratios(averager, new, *grid.halos), axis=0) + np.log(np.prod(grid.high - grid.low))

        centres, log_weights = trial_centres(sigma, log_evidence)
        grid = self._grid(averager, compressed, log_weights)
        weighed = self._weighed(grid, self._ratios(averager, compressed, *grid.halos) + log_weights, centres, rng)
        prior = Distribution(normal=[0, sigma])
        if any(any(edges_met("", axis, prior)) for axis in (np.real(weighed.centres), np.imag(weighed.centres))):
            weighed.masses.at_prior_edge.append("centre")
        return weighed

    def among(self, trials: Iterable[Trial], reach: float, rng: np.random.Generator) -> Weighed:
        """`trials` are draws from a posterior, so each counts the same. They lie within `reach` arcsec."""
        averager, edges, structure = self._widened(reach)
        pairs = [(trial.centre, self._compressed(averager, trial, edges, structure)) for trial in trials]
        compressed = [one for _, one in pairs]

        def log_likelihood(m200c: np.ndarray, concentration: np.ndarray) -> np.ndarray:
            ratios = self._ratios(averager, compressed, m200c, concentration)
            return np.max(ratios - ratios.max(axis=0), axis=1)

        grid = fitted_grid(self._priors, log_likelihood)
        ratios = self._ratios(averager, compressed, *grid.halos)
        centres = np.array([centre for centre, _ in pairs])
        return self._weighed(grid, ratios - logsumexp(ratios, axis=0), centres, rng, place=0j)

    def _widened(self, reach: float) -> tuple[Averager, np.ndarray, np.ndarray]:
        """For centres up to `reach` arcsec away. Each added ring takes the large-scale structure of the nearest."""
        edges = self._edges
        added = edges[0] * np.exp(-0.4 * np.arange(INNER_RINGS, 0, -1))
        wider = np.concatenate([added, edges, [edges[-1] + reach + 1]])
        nearest = np.clip(np.arange(len(wider) - 1) - INNER_RINGS, 0, len(edges) - 2)
        averager = Averager(self._field, wider, (wider[0], wider[-1]), self._weighing.boost)
        return averager, wider, self._structure[np.ix_(nearest, nearest)]

    def _compressed(self, averager: Averager, trial: Trial, edges: np.ndarray, structure: np.ndarray) -> _Compressed:
        rings = Rings.of(replace(self._field, shapes=trial.shapes), trial.centre, edges, self._noise)
        return _Compressed(averager.matrix(trial.centre), rings.tangential, rings.precision(structure))

    @staticmethod
    def _ratios(
        averager: Averager, compressed: Sequence[_Compressed], m200c: np.ndarray, concentration: np.ndarray
    ) -> np.ndarray:
        """(halos, trials)."""
        at_nodes = averager.response.at_nodes(m200c, concentration)
        return np.stack([one.ratios(at_nodes) for one in compressed], axis=1)

    def _grid(self, averager: Averager, compressed: Sequence[_Compressed], log_weights: np.ndarray) -> Grid:
        def log_likelihood(m200c: np.ndarray, concentration: np.ndarray) -> np.ndarray:
            return np.max(self._ratios(averager, compressed, m200c, concentration) + log_weights, axis=1)

        return fitted_grid(self._priors, log_likelihood)

    def _weighed(
        self,
        grid: Grid,
        log_posterior: np.ndarray,
        centres: np.ndarray,
        rng: np.random.Generator,
        place: complex | None = None,
    ) -> Weighed:
        """The profile is taken at `place`, which is by default the mean centre."""
        field = self._field
        m200c, concentration, trials = grid.draw(log_posterior, rng)
        if place is None:
            place = complex(centres[trials].mean())
        radii = abs(field.places - place)
        reach = (max(radii.min(), 0.01 * self._edges[0]), radii.max())
        averager = Averager(field, self._edges, reach, self._weighing.boost)
        matrix = averager.matrix(place)
        rings = Rings.of(field, place, self._edges, self._noise)
        models = averager.response.at_nodes(*grid.halos) @ matrix.T
        template = matrix @ averager.response.at_nodes(*TEMPLATE)[0]
        fit = Fit.of(grid, models, template, rings.tangential, rings.precision(self._structure), self._structure)
        density = overdensity(self._weighing.mass_definition, field.cluster.redshift, field.omega_m)
        mass, mass_concentration = redefined(m200c, concentration, density)
        masses = Masses(
            field.cluster.redshift,
            m200c,
            concentration,
            mass,
            mass_concentration,
            _centre_share(grid, log_posterior, density),
            fit,
            len(field.places),
            halo_edges(self._priors, m200c, concentration),
        )
        return Weighed(
            masses,
            centres[trials],
            trials,
            place,
            self._edges,
            rings,
            self._structure,
            field.critical_density,
            field.mpc_per_arcsec,
        )


def halo_edges(priors: HaloPriors, m200c: np.ndarray, concentration: np.ndarray) -> list[str]:
    return [*edges_met("m200c", m200c, priors.m200c), *edges_met("concentration", concentration, priors.concentration)]


def _centre_share(grid: Grid, log_posterior: np.ndarray, density: float) -> float:
    """The variance between the trials' mean masses, over the whole variance."""
    if log_posterior.shape[1] == 1 or not grid.priors.free[0]:
        return 0.0
    chances = np.exp(log_posterior - logsumexp(log_posterior))
    masses, _ = redefined(*grid.halos, density)
    departures = masses - chances.sum(axis=1) @ masses
    between = np.sum((departures @ chances) ** 2 / np.maximum(chances.sum(axis=0), 1e-300))
    return float(between / (chances.sum(axis=1) @ departures**2))
