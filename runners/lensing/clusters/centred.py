"""Clusters whose centres are given: one, or a sample with its stack."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ....specs.errors import InputError
from ....store.formats.shear.catalogue import MIN_GALAXIES
from ....store.formats.shear.circles import Circle
from ....store.formats.shear.clusters import Cluster
from ..assumptions import Radii
from ..maps import check_convention, filtered
from ..sky import ARCSEC, CONVENTIONS, MAX_RADIUS, on_plane
from .distances import mpc_per_arcsec
from .field import Galaxies
from .rings import ring_edges
from .stack import Layer, stacked
from .tables import Tables, centred_tables, stack_tables
from .weigher import Weigher
from .weighing import Unweighable, require_inside, used_galaxies

DETECTED = 4.0  # the S/N at a given centre, where noise has only one try
LISTED_REASONS = 3


@dataclass(frozen=True)
class Target:
    """A cluster, with the galaxies that were cut out round it."""

    cluster: Cluster
    galaxies: Galaxies | None
    lack: str = f"fewer than {MIN_GALAXIES} galaxies lie round its centre"  # the reason, if there are none

    @property
    def fingerprint(self) -> str:
        """Knows the galaxies by where they are, in any order."""
        if self.galaxies is None:
            return ""
        places = [self.galaxies.columns["ra"] % 360, self.galaxies.columns["dec"]]
        return hashlib.sha256(np.sort(np.round(np.multiply(places, 3600)).astype(np.int64)).tobytes()).hexdigest()[:16]


def circle_round(cluster: Cluster, radii: Radii, omega_m: float) -> Circle:
    _, outer = radii.in_arcsec(mpc_per_arcsec(cluster.redshift, omega_m))
    return Circle(cluster.name, cluster.ra, cluster.dec, min(outer / 3600, MAX_RADIUS))


def check_signs(name: str, targets: Iterable[Target], stated: str) -> None:
    """Raises a Question if the clusters together show shear round their centres only under another convention."""
    signals = dict.fromkeys(CONVENTIONS, 0.0)
    variance = 1e-300
    for target in targets:
        if target.galaxies is None:
            continue
        cluster = target.cluster
        columns = target.galaxies.columns
        weights = columns["weight"] / columns["weight"].mean()
        if "z" in columns:
            weights = np.where(columns["z"] > cluster.redshift, weights, 0)
        for convention, opposite in (("west_north", "north_east"), ("east_north", "north_west")):
            places, shapes = on_plane((cluster.ra, cluster.dec), columns, convention)
            signal, own_variance = filtered(places / ARCSEC, shapes, weights)
            signals[convention] += signal
            signals[opposite] -= signal
            variance += own_variance / 2  # it is the same under both
    check_convention(
        name, {convention: signal / variance**0.5 for convention, signal in signals.items()}, stated, DETECTED
    )


def weigh_targets(
    weigher: Weigher,
    clusters: Sequence[Cluster],
    targets: Iterable[Target],
    convention: str,
    on_cluster: Callable[[int], None] = lambda done: None,
) -> Tables:
    """`targets` are among `clusters`. They come one at a time, so that a sample's galaxies never fill the memory."""
    weighing = weigher.weighing
    stack_edges = _stack_edges(weigher, clusters)
    parts = []
    layers = []
    rows = []
    for target in targets:
        cluster = target.cluster
        row = {"sky": cluster.name, "ra": cluster.ra, "dec": cluster.dec, "redshift": cluster.redshift}
        try:
            if target.galaxies is None:
                raise Unweighable(target.lack)
            field = weigher.field(cluster, target.galaxies, convention)
            require_inside(field)
            used = used_galaxies(field, weighing)
            balance = weigher.balance(used)
        except Unweighable as reason:
            rows.append(row | {"n_galaxies": 0, "n_halos": 0, "not_weighed": str(reason)})
        else:
            sigma = weighing.centre_sigma
            weighed = balance.near_centre(sigma, weigher.rng()) if sigma else balance.at_centre(weigher.rng())
            parts.append(centred_tables(cluster, weighed, weighing.mass_definition))
            rows.append(row | {"n_galaxies": len(field.places), "n_halos": 1, "not_weighed": ""})
            if weigher.is_sample:
                layers.append(Layer.of(used, stack_edges, weighing, weigher.spectrum))
        on_cluster(len(rows))
    if not parts:
        reasons = [f"{row['sky']} cannot be weighed: {row['not_weighed']}." for row in rows[:LISTED_REASONS]]
        more = [f"Nor can the other {len(rows) - LISTED_REASONS}."] if len(rows) > LISTED_REASONS else []
        raise InputError(" ".join([*reasons, *more]))
    tables = {name: pd.concat([part[name] for part in parts], ignore_index=True) for name in parts[0]}
    tables["skies"] = pd.DataFrame(rows)
    if layers:
        stack = stacked(layers, stack_edges, weighing, weigher.priors(), weigher.rng())
        tables |= stack_tables(stack, weighing.mass_definition)
    return tables


def _stack_edges(weigher: Weigher, clusters: Sequence[Cluster]) -> np.ndarray:
    """In Mpc/h, over all that any cluster's radii cover."""
    weighing = weigher.weighing
    if weighing.radii.unit == "Mpc/h":
        return ring_edges(weighing.radii.inner, weighing.radii.outer)
    scales = [mpc_per_arcsec(cluster.redshift, weigher.omega_m) for cluster in clusters]
    radii = [np.multiply(weighing.radii.in_arcsec(scale), scale) for scale in scales]
    return ring_edges(np.min(radii), np.max(radii))
