"""Galaxies compressed into rings, and a halo's shear averaged over the same galaxies with the same weights."""

import math
from dataclasses import dataclass

import numpy as np
import scipy.sparse

from ....specs.lensing import Boost
from .field import Field
from .nfw import projected, reduced_shear, surface_densities

RING_WIDTH = 0.3  # in ln R, at most
MIN_RINGS = 4
NODE_STEP = 0.08  # in ln R. Interpolating between nodes errs by about 0.1%


def ring_edges(inner: float, outer: float) -> np.ndarray:
    return np.geomspace(inner, outer, max(MIN_RINGS, math.ceil(math.log(outer / inner) / RING_WIDTH)) + 1)


def ring_of(radii: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """The first ring and the last also take what lies beyond the edges."""
    return np.searchsorted(edges[1:-1], radii, side="right")


def rotated(offsets: np.ndarray, shapes: np.ndarray) -> np.ndarray:
    """The tangential + i × the cross component, about the origin of `offsets`."""
    return -shapes * offsets.conj() ** 2 / (np.real(offsets) ** 2 + np.imag(offsets) ** 2 + 1e-30)


def dilution(radii: np.ndarray, boost: Boost | None) -> np.ndarray:
    """B(R), at physical Mpc/h."""
    if boost is None:
        return np.ones(radii.shape)
    return 1 + boost.amplitude * projected(radii / boost.scale)[0]


@dataclass(frozen=True)
class Rings:
    """Means with the weights w β. A ring with no galaxy has 0 for each, and an infinite variance."""

    counts: np.ndarray
    radii: np.ndarray  # arcsec
    tangential: np.ndarray
    cross: np.ndarray
    efficiencies: np.ndarray  # β
    variances: np.ndarray  # of either component, from shape noise

    @classmethod
    def of(cls, field: Field, centre: complex, edges: np.ndarray, noise: float) -> "Rings":
        """`noise` is the σ of one component of a galaxy of unit weight."""
        offsets = field.places - centre
        radii = abs(offsets)
        ring = ring_of(radii, edges)
        weights = field.lensing_weights
        totals = np.bincount(ring, weights, len(edges) - 1)
        divisors = np.where(totals > 0, totals, 1)

        def mean(values: np.ndarray) -> np.ndarray:
            return np.bincount(ring, weights * values, len(totals)) / divisors

        shapes = rotated(offsets, field.shapes)
        efficiencies = mean(field.efficiencies)
        variances = np.where(totals > 0, noise**2 * efficiencies / divisors, np.inf)
        counts = np.bincount(ring, minlength=len(totals))
        return cls(counts, mean(radii), mean(np.real(shapes)), mean(np.imag(shapes)), efficiencies, variances)

    def precision(self, structure: np.ndarray) -> np.ndarray:
        """The inverse of the covariance of shape noise and `structure`. It is 0 for an empty ring."""
        scale = np.outer(self.variances**-0.5, self.variances**-0.5)
        return scale * np.linalg.inv(np.eye(len(scale)) + scale * structure)


def shape_noise(field: Field, edges: np.ndarray) -> float:
    """The σ of one component at unit weight, from the scatter about each ring's own signal.

    It gives a weighted mean its true error even if the weights are not inverse variances.
    """
    rings = Rings.of(field, 0, edges, noise=1)
    ring = ring_of(abs(field.places), edges)
    signal = rings.tangential[ring] * field.efficiencies / rings.efficiencies[ring]
    squares = abs(rotated(field.places, field.shapes) - signal) ** 2
    weights = field.lensing_weights
    freedom = 2 - np.count_nonzero(rings.counts) / len(ring)  # of each galaxy
    return float(np.sqrt(np.sum(weights**2 * squares) / np.sum(weights * field.efficiencies) / freedom))


@dataclass(frozen=True)
class Response:
    """How a halo shears one field's galaxies, at nodes in radius and in β."""

    redshift: float
    omega_m: float
    critical_density: float  # for β = 1
    radii: np.ndarray  # of the nodes, in physical Mpc/h
    efficiencies: np.ndarray  # of the nodes
    boost: Boost | None
    saturation: float | None  # q of `_distorted`, if the shapes were distortions

    def at_nodes(self, m200c: np.ndarray, concentration: np.ndarray) -> np.ndarray:
        """The mean shape, (halos, nodes): g = βγ / (1 − βκ) / B(R), with γ and κ for β = 1."""
        density, excess = surface_densities(
            self.radii, m200c[:, None], concentration[:, None], self.redshift, self.omega_m
        )
        per_density = self.efficiencies[:, None] / self.critical_density
        shapes = reduced_shear(excess[:, None] * per_density, density[:, None] * per_density)
        if self.saturation is not None:
            shapes = _distorted(shapes, self.saturation)
        return (shapes / dilution(self.radii, self.boost)).reshape(len(m200c), -1)


def _distorted(g: np.ndarray, saturation: float) -> np.ndarray:
    """The mean distortion over 2R, which is (δ / 2)(1 + q δ²) to third order in δ = 2g / (1 + g²)."""
    half = g / (1 + g**2)
    return half * (1 + 4 * saturation * half**2)


def _saturation(field: Field) -> float | None:
    """q = (⟨e²⟩ − ⟨e⁴⟩) / (1 − ⟨e²⟩) for one component e of the unlensed distortions, such as the cross one."""
    if field.distortion_scale is None:
        return None
    squares = np.minimum((np.imag(rotated(field.places, field.shapes)) * field.distortion_scale) ** 2, 1)
    second, fourth = (np.average(moment, weights=field.lensing_weights) for moment in (squares, squares**2))
    return float((second - fourth) / (1 - second))


class Averager:
    """Takes a halo's shear from the nodes of `response` to the means of a field's rings."""

    def __init__(self, field: Field, edges: np.ndarray, reach: tuple[float, float], boost: Boost | None) -> None:
        """`reach` is the least and the greatest distance in arcsec of a galaxy from any halo that will be tried."""
        self._field = field
        self._edges = edges
        self._first = math.log(reach[0])
        self._count = math.ceil(math.log(reach[1] / reach[0]) / NODE_STEP) + 1
        efficiencies, self._factors = field.efficiency_nodes()
        radii = np.exp(self._first + NODE_STEP * np.arange(self._count)) * field.mpc_per_arcsec
        redshift = field.cluster.redshift
        self.response = Response(
            redshift, field.omega_m, field.critical_density, radii, efficiencies, boost, _saturation(field)
        )

    def matrix(self, centre: complex, halo: complex | None = None) -> np.ndarray:
        """(rings, nodes), for rings round `centre` and a halo there or at `halo`."""
        offsets = self._field.places - centre
        radii = abs(offsets)
        ring = ring_of(radii, self._edges)
        rings = len(self._edges) - 1
        weights = self._field.lensing_weights
        weights = weights / np.bincount(ring, weights)[ring]
        if halo is not None:
            from_halo = self._field.places - halo
            radii = abs(from_halo)
            # Only a part of a shear that runs round the halo is tangential about the centre.
            weights = weights * np.real(rotated(offsets, rotated(from_halo.conj(), np.ones(1))))
        steps = np.clip((np.log(radii + 1e-30) - self._first) / NODE_STEP, 0, self._count - 1.000001)
        node = steps.astype(int)
        above = weights * (steps - node)
        cell = ring * self._count + node
        entries = np.stack([weights - above, above], axis=1).ravel()
        cells = np.stack([cell, cell + 1], axis=1).ravel()
        starts = np.arange(0, len(cells) + 1, 2)
        spread = scipy.sparse.csc_array((entries, cells, starts), (rings * self._count, len(ring)))
        return (spread @ self._factors).reshape(rings, self._count, -1).transpose(0, 2, 1).reshape(rings, -1)
