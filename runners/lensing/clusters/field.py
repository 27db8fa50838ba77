"""The galaxies round one cluster, with what their redshifts say of its lensing."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from ....store.formats.shear.catalogue import Catalogue
from ....store.formats.shear.clusters import Cluster
from ....store.formats.shear.redshifts import Distribution
from ..sky import ARCSEC, on_plane
from .distances import comoving_distance, efficiency, least_critical_density, mpc_per_arcsec

EFFICIENCY_NODES = 7
DISTANCE_BINS = 200


@dataclass(frozen=True)
class Galaxies:
    """A catalogue as it was read."""

    columns: Mapping[str, np.ndarray]  # ra, dec, g1, g2 and weight, and perhaps z and calibration
    distortion_scale: float | None = None  # if the shapes were distortions, what they were divided by

    @classmethod
    def of(cls, catalogue: Catalogue) -> "Galaxies":
        return cls(catalogue.galaxies, catalogue.calibration if catalogue.shapes == "distortion" else None)


@dataclass(frozen=True)
class Field:
    cluster: Cluster
    omega_m: float
    places: np.ndarray  # x + iy, in arcsec west and north of the cluster's centre
    shapes: np.ndarray  # g1 + i g2
    weights: np.ndarray
    calibrations: np.ndarray  # what is left of each galaxy's response × (1 + m)
    # The comoving distances at which a galaxy may be, (N, 1) for its own or (1, K) for all, and the chance of each.
    distances: np.ndarray
    chances: np.ndarray
    efficiencies: np.ndarray  # each galaxy's mean β
    distortion_scale: float | None

    @classmethod
    def of(
        cls, cluster: Cluster, galaxies: Galaxies, sources: Distribution | None, convention: str, omega_m: float
    ) -> "Field":
        """Without `sources`, each galaxy has its own z."""
        columns = galaxies.columns
        places, shapes = on_plane((cluster.ra, cluster.dec), columns, convention)
        redshifts = columns["z"][:, None] if sources is None else sources.redshifts[None]
        chances = np.ones(1) if sources is None else sources.shares
        distances = comoving_distance(redshifts, omega_m)
        ones = np.ones(len(places))
        efficiencies = ones * (efficiency(comoving_distance(cluster.redshift, omega_m), distances) @ chances)
        return cls(
            cluster,
            omega_m,
            places / ARCSEC,
            shapes,
            columns["weight"] / columns["weight"].mean(),
            columns.get("calibration", ones),
            distances,
            chances,
            efficiencies,
            galaxies.distortion_scale,
        )

    @property
    def mpc_per_arcsec(self) -> float:
        return mpc_per_arcsec(self.cluster.redshift, self.omega_m)

    @property
    def critical_density(self) -> float:
        """Σ_crit for β = 1."""
        return least_critical_density(self.cluster.redshift, self.omega_m)

    @property
    def lensing_weights(self) -> np.ndarray:
        """w β, which gives a mean shape its highest S/N."""
        return self.weights * self.efficiencies

    def only(self, kept: np.ndarray) -> "Field":
        return replace(
            self,
            places=self.places[kept],
            shapes=self.shapes[kept],
            weights=self.weights[kept],
            calibrations=self.calibrations[kept],
            distances=self.distances if len(self.distances) == 1 else self.distances[kept],
            efficiencies=self.efficiencies[kept],
        )

    def calibrated(self) -> "Field":
        """A bias may vary with redshift, so its mean is taken with the weights that the signal has."""
        mean = np.average(self.calibrations, weights=self.lensing_weights * self.efficiencies)
        scale = None if self.distortion_scale is None else self.distortion_scale * float(mean)
        return replace(self, shapes=self.shapes / mean, calibrations=self.calibrations / mean, distortion_scale=scale)

    def efficiency_nodes(self) -> tuple[np.ndarray, np.ndarray]:
        """A few β, and (N, nodes) factors such that a galaxy's mean g is Σ factor × g(β).

        g / β is nearly constant, so it is that which is interpolated.
        """
        betas = efficiency(comoving_distance(self.cluster.redshift, self.omega_m), self.distances)
        highest = betas.max()
        lowest = max(betas.min(), 0.05 * highest)
        nodes = np.linspace(lowest, highest, EFFICIENCY_NODES if lowest < 0.999 * highest else 1)
        factors = [
            (np.interp(betas, nodes, is_node) * betas / node) @ self.chances
            for node, is_node in zip(nodes, np.eye(len(nodes)), strict=True)
        ]
        return nodes, np.stack(factors, axis=1) * np.ones((len(self.places), 1))

    def source_distances(self) -> tuple[np.ndarray, np.ndarray]:
        """Comoving distances, and the share of the lensing weight at each."""
        if len(self.distances) == 1:
            return self.distances[0], self.chances
        weights = self.lensing_weights
        shares, edges = np.histogram(self.distances[:, 0], DISTANCE_BINS, weights=weights / weights.sum())
        return (edges[1:] + edges[:-1]) / 2, shares
