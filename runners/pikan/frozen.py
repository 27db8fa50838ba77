"""A trained network in the form that answers queries fastest.

Training needs each layer's features, nearly all of which are zero. With the weights fixed, a spline is just a table of
cubic pieces. Here a jet is a list: a value, and as many of its derivatives in τ as are wanted. Each has the points on
its last axis, or one number there if that holds for them all.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit

from .networks import BASES, Layer, Network, SplineLayer, silu_derivatives

VALUES_PER_PASS = 2**15  # in each array of the widest layer: larger passes fall out of the cache

Jet = list[np.ndarray]


class FrozenNetwork:
    def __init__(self, network: Network) -> None:
        self.layers = [_Splines(layer) if isinstance(layer, SplineLayer) else _Dense(layer) for layer in network.layers]
        self.points_per_pass = max(1, VALUES_PER_PASS // max(layer.values_per_point for layer in self.layers))

    def __call__(self, place: np.ndarray, time: np.ndarray, pace: float, orders: int) -> np.ndarray:
        """(orders, points), at the scaled q and τ. Either may be of length 1. `pace` is d(time)/dτ."""
        (count,) = np.broadcast_shapes(place.shape, time.shape)
        outputs = np.empty((orders, count))
        first, *later = self.layers
        for start in range(0, count, self.points_per_pass):
            rows = slice(start, start + self.points_per_pass)
            of_time = [part(time, rows), np.array([pace]), np.zeros(1)][:orders]
            jet = first.of_inputs([[part(place, rows)], of_time])
            for layer in later:
                jet = layer(jet)
            for order, values in enumerate(jet):
                outputs[order, rows] = values[0]
        return outputs


def part(values: np.ndarray, rows: slice | np.ndarray) -> np.ndarray:
    """A single value stands for every row."""
    return values if len(values) == 1 else values[rows]


def _chain(derivatives: Jet, x: Jet) -> Jet:
    """The jet of f(x), from f, f′ and f″."""
    jet = [derivatives[0]]
    if len(x) > 1:
        jet.append(derivatives[1] * x[1])
    if len(x) > 2:
        jet.append(derivatives[1] * x[2] + derivatives[2] * (x[1] * x[1]))
    return jet


def _summed(jets: Sequence[Jet]) -> Jet:
    total = []
    for order in range(max(map(len, jets))):
        first, *others = (jet[order] for jet in jets if order < len(jet))
        total.append(sum(others, first))
    return total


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

    def __call__(self, x: Jet) -> Jet:
        """From (inputs, points) to (outputs, points)."""
        place = x[0] * self.scale + self.intervals / 2
        first = np.floor(place)
        if not self.is_periodic:
            first = first.clip(0, self.intervals - 1)
        within = place - first
        if self.is_periodic:
            first -= self.intervals * np.floor(first / self.intervals)  # several times as fast as %
        piece = first.astype(np.intp) + self.first_pieces
        derivatives = [_horner(pieces.take(piece, axis=2, mode="clip"), within) for pieces in self.pieces[: len(x)]]
        base = (x[0], 1.0) if self.is_linear else silu_derivatives(x[0], expit(x[0]))
        for derivative, of_base in zip(derivatives, base, strict=False):
            derivative += self.base_weight * of_base
        return [values.sum(axis=1) for values in _chain(derivatives, x)]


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

    def of_inputs(self, inputs: Sequence[Jet]) -> Jet:
        return _summed([edges([values[None] for values in x]) for edges, x in zip(self.edges, inputs, strict=True)])

    def __call__(self, jet: Jet) -> Jet:
        return self.edges[0](jet)


class _Dense:
    def __init__(self, layer: Layer) -> None:
        weight = layer.weight.detach().numpy().T
        self.weight = np.ascontiguousarray(weight[:, :-1])
        self.bias = weight[:, -1:]
        self.values_per_point = len(weight)

    def of_inputs(self, inputs: Sequence[Jet]) -> Jet:
        terms = [[column[:, None] * values for values in x] for column, x in zip(self.weight.T, inputs, strict=True)]
        return _summed([[self.bias], *reversed(terms)])  # the terms that hold for all points first

    def __call__(self, jet: Jet) -> Jet:
        value = np.tanh(jet[0])
        derivatives = [value, 1 - value * value]
        if len(jet) > 2:
            derivatives.append(-2 * value * derivatives[1])
        outputs = [self.weight @ values for values in _chain(derivatives, jet)]
        outputs[0] += self.bias
        return outputs
