"""A sample's mean ΔΣ in common physical radii, and the one NFW halo that fits it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ....specs.units import PRIOR_SIGMAS
from ..assumptions import Weighing
from .centres import gaussian_spiral
from .field import Field
from .nfw import overdensity, redefined
from .posterior import Fit, HaloPriors, fitted_grid, log_likelihood_ratio
from .rings import Averager, Response, Rings, shape_noise
from .weighing import TEMPLATE, Masses, halo_edges, ring_structure

OFFSETS = 24  # over which a centre's prior is averaged


@dataclass(frozen=True)
class Layer:
    """One cluster in the stack's rings, round its given centre."""

    rings: Rings
    mpc_per_arcsec: float
    critical_densities: np.ndarray  # of each ring; 0 if it is empty
    structure: np.ndarray
    response: Response
    matrix: np.ndarray

    @classmethod
    def of(cls, field: Field, edges_in_mpc: np.ndarray, weighing: Weighing, power: np.ndarray | None) -> "Layer":
        """With a prior on the centre, the model is that of halos which miss the given centre as the prior says."""
        edges = edges_in_mpc / field.mpc_per_arcsec
        rings = Rings.of(field, 0, edges, shape_noise(field, edges))
        if sigma := weighing.centre_sigma:
            averager = Averager(field, edges, (edges[0] / 10, edges[-1] + PRIOR_SIGMAS * sigma), weighing.boost)
            matrix = np.mean([averager.matrix(0, halo) for halo in sigma * gaussian_spiral(OFFSETS)], axis=0)
        else:
            averager = Averager(field, edges, (edges[0], edges[-1]), weighing.boost)
            matrix = averager.matrix(0)
        critical = field.critical_density / np.where(rings.counts > 0, rings.efficiencies, np.inf)
        structure = ring_structure(field, edges, weighing, power)
        return cls(rings, field.mpc_per_arcsec, critical, structure, averager.response, matrix)

    @property
    def weights(self) -> np.ndarray:
        """1 / the variance of each ring's ΔΣ from shape noise."""
        return 1 / self.rings.variances / np.where(self.rings.counts > 0, self.critical_densities, 1) ** 2


@dataclass(frozen=True)
class Stack:
    """Of the rings that hold galaxies. Surface densities are in (Msun/h) / (Mpc/h)²."""

    inner: np.ndarray  # Mpc/h, as are the next two
    outer: np.ndarray
    radii: np.ndarray
    n_clusters: np.ndarray
    n_galaxies: np.ndarray
    excess: np.ndarray  # ΔΣ
    cross: np.ndarray
    shape_covariance: np.ndarray
    structure_covariance: np.ndarray
    masses: Masses


def stacked(
    layers: Sequence[Layer], edges: np.ndarray, weighing: Weighing, priors: HaloPriors, rng: np.random.Generator
) -> Stack:
    """The clusters are taken as independent. The model gives them all one M200c and c, each at its own redshift."""
    weights = np.array([layer.weights for layer in layers])
    totals = weights.sum(axis=0)
    filled = totals > 0
    shares = weights[:, filled] / totals[filled]
    # What turns each cluster's mean shapes into its part of the stack's ΔΣ.
    factors = shares * np.array([layer.critical_densities[filled] for layer in layers])
    parts = list(zip(layers, factors, strict=True))

    def models(m200c: np.ndarray, concentration: np.ndarray) -> np.ndarray:
        total = np.zeros((len(m200c), filled.sum()))
        for layer, factor in parts:
            total += layer.response.at_nodes(m200c, concentration) @ layer.matrix[filled].T * factor
        return total

    excess = np.sum([layer.rings.tangential[filled] * factor for layer, factor in parts], axis=0)
    cross = np.sum([layer.rings.cross[filled] * factor for layer, factor in parts], axis=0)
    shape = np.diag(1 / totals[filled])
    structure = np.sum(
        [layer.structure[np.ix_(filled, filled)] * np.outer(factor, factor) for layer, factor in parts], axis=0
    )
    precision = np.linalg.inv(shape + structure)
    grid = fitted_grid(priors, lambda *halos: log_likelihood_ratio(models(*halos), excess, precision))
    profiles = models(*grid.halos)
    m200c, concentration, _ = grid.draw(log_likelihood_ratio(profiles, excess, precision)[:, None], rng)
    redshift = float(np.average([layer.response.redshift for layer in layers], weights=weights.sum(axis=1)))
    density = overdensity(weighing.mass_definition, redshift, layers[0].response.omega_m)
    counts = np.array([layer.rings.counts[filled] for layer in layers])
    masses = Masses(
        redshift,
        m200c,
        concentration,
        *redefined(m200c, concentration, density),
        centre_share=0,
        fit=Fit.of(grid, profiles, models(*TEMPLATE)[0], excess, precision, structure),
        n_galaxies=int(counts.sum()),
        at_prior_edge=halo_edges(priors, m200c, concentration),
    )
    radii = np.sum(shares * [layer.rings.radii[filled] * layer.mpc_per_arcsec for layer in layers], axis=0)
    return Stack(
        edges[:-1][filled],
        edges[1:][filled],
        radii,
        np.count_nonzero(counts, axis=0),
        counts.sum(axis=0),
        excess,
        cross,
        shape,
        structure,
        masses,
    )
