"""The Dark Worlds metric: F / 1000 + G."""

from collections.abc import Mapping
from itertools import permutations

import numpy as np

from ...store.formats.dark_worlds import Truth

Rows = Mapping[str, np.ndarray]


def best_order(places: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """For `places` (n, 2), the order (…, n) of `candidates` (…, n, 2) that has the least total distance from them."""
    orders = np.array(list(permutations(range(len(places)))), int)
    gaps = candidates[..., None, :, :] - places[:, None]
    distances = np.hypot(gaps[..., 0], gaps[..., 1])
    return orders[distances[..., np.arange(len(places)), orders].sum(axis=-1).argmin(axis=-1)]


def direction(vectors: np.ndarray) -> np.ndarray:
    return np.arctan2(vectors[..., 1], vectors[..., 0])


def halo_rows(predictions: Mapping[str, np.ndarray], truths: Mapping[str, Truth]) -> Rows:
    """A row for each true halo, against a sky's first predictions. `matched` is the index of its prediction."""
    rows = []
    for unit, (sky, truth) in enumerate(truths.items()):
        if count := len(truth.halos):
            order = best_order(truth.halos, predictions[sky][:count])
            miss = predictions[sky][order] - truth.halos
            angle = direction(miss)
            if count > 1:
                angle -= direction(truth.halos - truth.reference)
            rows += zip([unit] * count, order, np.hypot(*miss.T), angle, strict=True)
    unit, matched, distance, angle = np.array(rows).reshape(-1, 4).T
    return {"unit": unit.astype(int), "matched": matched.astype(int), "distance": distance, "angle": angle}


def score(rows: Rows) -> dict[str, float]:
    """F is the mean distance in px, and G the length of the mean direction of the misses. No truth gives neither."""
    if not len(rows["unit"]):
        return {}
    mean_distance = float(rows["distance"].mean())
    bias = float(abs(np.exp(1j * rows["angle"]).mean()))
    return {"F": mean_distance, "G": bias, "metric": mean_distance / 1000 + bias}
