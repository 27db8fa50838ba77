"""A trained network in the form that answers queries fastest.

Training needs each layer's features, nearly all of which are zero. With the weights fixed, a spline is just a table of
cubic pieces. Here a jet also has derivatives in q. Each of its arrays has the points on its last axis, or one number
there if that holds for them all.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from .networks import BASES, Layer, Network, SplineLayer, silu_derivatives

VALUES_PER_PASS = 2**15  # in each array of the widest layer: larger passes fall out of the cache

Curves = list[np.ndarray]  # f, f′ and f″


class Jet(NamedTuple):
    """Here q is the network's scaled input."""

    value: np.ndarray
    d_tau: np.ndarray
    d_tau_tau: np.ndarray
    d_q: np.ndarray
    d_q_tau: np.ndarray

    def through(self, curves: Curves) -> "Jet":
        """The jet of f(x), by the chain rule."""
        value, slope, curvature = curves
        bend = curvature * self.d_tau
        return Jet(
            value,
            slope * self.d_tau,
            slope * self.d_tau_tau + bend * self.d_tau,
            slope * self.d_q,
            slope * self.d_q_tau + bend * self.d_q,
        )


class FrozenNetwork:
    def __init__(self, network: Network) -> None:
        self.layers = [_Splines(layer) if isinstance(layer, SplineLayer) else _Dense(layer) for layer in network.layers]
        self.points_per_pass = max(1, VALUES_PER_PASS // max(layer.values_per_point for layer in self.layers))

    def __call__(self, place: np.ndarray, time: np.ndarray, pace: float) -> np.ndarray:
        """A Jet's rows, (5, points), at the scaled q and τ. Either may be of length 1. `pace` is d(time)/dτ."""
        (count,) = np.broadcast_shapes(place.shape, time.shape)
        outputs = np.empty((len(Jet._fields), count))
        first, *later = self.layers
        for start in range(0, count, self.points_per_pass):
            rows = slice(start, start + self.points_per_pass)
            jet = first.of_inputs(part(place, rows), part(time, rows), pace)
            for layer in later:
                jet = layer(jet)
            for output, values in zip(outputs, jet, strict=True):
                output[rows] = values[0]
        return outputs


def part(values: np.ndarray, rows: slice | np.ndarray) -> np.ndarray:
    """A single value stands for every row."""
    return values if len(values) == 1 else values[rows]


class _Edges:
    """The curves from some inputs of a spline layer, which have one grid, to all of its outputs."""

    def __init__(self, layer: SplineLayer, units: slice) -> None:
        weight = layer.weight.detach().numpy()
        offsets = layer.offsets[units].numpy()
        self.is_periodic = layer.hidden
        self.is_linear = layer.base == "linear"
        self.intervals = int(layer.intervals[units.start])
        self.scale = float(layer.scale[units.start])
        self.base_weight = weight[units].T[..., None]
        self.first_pieces = self.intervals * np.arange(len(offsets))[:, None]
        alive = (np.arange(4)[:, None] + np.arange(self.intervals)) % int(layer.sizes[units.start])
        coefficients = weight.T[:, offsets[:, None] + alive[:, None]].reshape(weight.shape[1], 4, -1)
        # For each derivative: (powers of the place within an interval, outputs, inputs × intervals).
        self.pieces = [
            np.ascontiguousarray((bases[: 4 - order] @ coefficients).swapaxes(0, 1)) * self.scale**order
            for order, bases in enumerate(BASES.numpy())
        ]

    def __call__(self, x: np.ndarray) -> Curves:
        """From (inputs, points) to (outputs, inputs, points)."""
        place = x * self.scale + self.intervals / 2
        first = np.floor(place)
        if not self.is_periodic:
            first = first.clip(0, self.intervals - 1)
        within = place - first
        if self.is_periodic:
            first -= self.intervals * np.floor(first / self.intervals)  # several times as fast as %
        piece = first.astype(np.intp) + self.first_pieces
        derivatives = [_horner(pieces.take(piece, axis=2, mode="clip"), within) for pieces in self.pieces]
        base = (x, 1.0) if self.is_linear else silu_derivatives(x, expit(x))
        for derivative, of_base in zip(derivatives, base, strict=False):
            derivative += self.base_weight * of_base
        return derivatives


def _horner(coefficients: np.ndarray, x: np.ndarray) -> np.ndarray:
    """It overwrites the coefficients, whose lowest power is first."""
    value = coefficients[-1]
    for coefficient in coefficients[-2::-1]:
        value *= x
        value += coefficient
    return value


class _Splines:
    def __init__(self, layer: SplineLayer) -> None:
        # Hidden units share one grid, while q and τ each have their own.
        groups = [slice(0, len(layer.intervals))] if layer.hidden else [slice(0, 1), slice(1, 2)]
        self.edges = [_Edges(layer, units) for units in groups]
        self.values_per_point = max(edges.base_weight.size for edges in self.edges)

    def of_inputs(self, place: np.ndarray, time: np.ndarray, pace: float) -> Jet:
        of_q = [curve[:, 0] for curve in self.edges[0](place[None])]
        of_tau = [curve[:, 0] for curve in self.edges[1](time[None])]
        return Jet(of_q[0] + of_tau[0], pace * of_tau[1], pace**2 * of_tau[2], of_q[1], np.zeros(1))

    def __call__(self, jet: Jet) -> Jet:
        return Jet(*(values.sum(axis=1) for values in jet.through(self.edges[0](jet.value))))


class _Dense:
    def __init__(self, layer: Layer) -> None:
        weight = layer.weight.detach().numpy().T
        self.weight = np.ascontiguousarray(weight[:, :-1])
        self.bias = weight[:, -1:]
        self.values_per_point = len(weight)

    def of_inputs(self, place: np.ndarray, time: np.ndarray, pace: float) -> Jet:
        of_q, of_tau = self.weight.T[..., None]
        return Jet(self.bias + of_tau * time + of_q * place, pace * of_tau, np.zeros(1), of_q, np.zeros(1))

    def __call__(self, jet: Jet) -> Jet:
        value = np.tanh(jet.value)
        slope = 1 - value * value
        outputs = [self.weight @ values for values in jet.through([value, slope, -2 * value * slope])]
        outputs[0] += self.bias
        return Jet(*outputs)
