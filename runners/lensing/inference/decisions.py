"""From posterior samples of positions, (samples, halos, 2), to the positions that are reported."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize

from ..score import best_order, direction

STARTS = 4
ROUNDS = 8
SEARCH_SAMPLES = 250
METRIC_SAMPLES = 500


def matched(places: np.ndarray, samples: np.ndarray) -> np.ndarray:
    """Samples (samples, halos, values), whose first two values are a position, in the order of `places`."""
    if not len(places):
        return samples
    return np.take_along_axis(samples, best_order(places, samples[..., :2])[..., None], axis=1)


def _settle(places: np.ndarray, samples: np.ndarray) -> tuple[float, np.ndarray]:
    """Matches the halos and moves each toward its geometric median (Weiszfeld), by turns."""
    cost = 0.0
    for _ in range(ROUNDS):
        ordered = matched(places, samples) @ [1, 1j]
        centres = places @ [1, 1j]
        for _ in range(5):
            weights = 1 / (abs(ordered - centres) + 1e-3)
            centres = (weights * ordered).sum(axis=0) / weights.sum(axis=0)
        cost = float(abs(ordered - centres).mean())
        places = np.stack([np.real(centres), np.imag(centres)], axis=1)
    return cost, places


def least_distance(samples: np.ndarray) -> np.ndarray:
    """The positions of least expected distance. The one that is most often the main halo comes first."""
    if samples.shape[1] == 0 or len(samples) == 1:
        return samples[0]
    few = samples[:: max(1, len(samples) // SEARCH_SAMPLES)]
    starts = [samples.mean(axis=0), *few[:: len(few) // STARTS + 1]][: STARTS * samples.shape[1] - 3]
    _, best = min((_settle(start, few) for start in starts), key=lambda found: found[0])
    _, places = _settle(best, samples)
    return places[np.argsort(best_order(places, samples).mean(axis=0), kind="stable")]


def least_metric(places: Sequence[np.ndarray], samples: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Moves all skies' `places` together to the least expected F / 1000 + G. A sample is x, y and a mass.

    It cancels G by shifting halos on purpose, so it suits the competition and not science.
    """
    truths, turns = [], []
    for start, drawn in zip(places, samples, strict=True):
        if len(start):
            drawn = matched(start, drawn[np.linspace(0, len(drawn) - 1, METRIC_SAMPLES).astype(int)])
            positions = drawn[..., :2]
            masses = drawn[..., 2:]
            centre = np.sum(positions * masses, axis=1, keepdims=True) / masses.sum(axis=1, keepdims=True)
            truths.append(positions @ [1, 1j])
            # A miss's angle counts from the line to the centre of mass, or for a lone halo from the x axis.
            angles = direction(positions - centre) if len(start) > 1 else np.zeros(positions.shape[:2])
            turns.append(np.exp(-1j * angles))
    if not truths:
        return list(places)
    truth = np.hstack(truths)
    turn = np.hstack(turns)
    start = np.concatenate(places) @ [1, 1j]
    # A direction is softened within a part of the halo's own scatter, or each sample would be a spike.
    spread = np.median(abs(truth - start), axis=0) + 1e-3

    def expected(shifts: np.ndarray) -> tuple[float, np.ndarray]:
        miss = start + spread * shifts.view(complex) - truth
        length = np.sqrt(miss.real**2 + miss.imag**2 + (0.15 * spread) ** 2)
        unit = miss / length
        bias = (turn * unit).sum(axis=1, keepdims=True)
        pull = bias / abs(bias) * turn.conj()
        gradient = unit / 1000 + (pull - unit * (pull.conj() * unit).real) / length
        return float(length.mean(axis=0).sum() / 1000 + abs(bias).mean()), (spread * gradient.mean(axis=0)).view(float)

    best = minimize(expected, np.zeros(2 * len(start)), jac=True, method="L-BFGS-B", options={"maxiter": 60})
    moved = (start + spread * best.x.view(complex)).view(float).reshape(-1, 2)
    return np.split(moved, np.cumsum([len(start) for start in places])[:-1])
