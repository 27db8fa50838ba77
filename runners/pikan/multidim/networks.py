"""The networks of one chunk. Each gives, for each polynomial of τ and each component of ζ, a spline of q.

Their output is the coefficients of those splines: (polynomial, component, …).
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from ....specs.pikan import Architecture, Mlp
from .splines import along_axes, interpolators, lattice, points_of


class SeparableKan(nn.Module):
    """Each coordinate has spline edges to hidden units of its own, for each component of ζ.

    A second layer multiplies one unit of each coordinate, and sums all such products with the weights `core`.
    """

    def __init__(self, intervals: Sequence[int], width: int, terms: int) -> None:
        super().__init__()
        components = len(intervals)
        widths = [min(width, size) for size in intervals]  # more would add nothing
        waves = [
            _longest_waves(size, units).repeat(components, 1, 1) for size, units in zip(intervals, widths, strict=True)
        ]
        self.edges = nn.ParameterList(waves)  # for each axis, (component, coefficient, unit)
        self.core = nn.Parameter(torch.zeros(components, terms, *widths))

    def forward(self, time_metric: Tensor | None = None, space_metrics: Sequence[Tensor] = ()) -> Tensor:
        """If given, the metrics multiply the output along its axes of time and of space."""
        edges = [metric @ edge for metric, edge in zip(space_metrics, self.edges, strict=False)] or self.edges
        components = zip(self.core, *edges, strict=True)
        outputs = []
        for core, *own_edges in components:
            outputs.append(along_axes(own_edges, along_axes([time_metric, *[None] * len(own_edges)], core)))
        return torch.stack(outputs, dim=1)


def _longest_waves(intervals: int, count: int) -> Tensor:
    """(intervals, count): 1, sin 2πq, cos 2πq, sin 4πq and so on."""
    number = torch.arange(count)
    turns = torch.arange(intervals)[:, None] / intervals * ((number + 1) // 2)
    return torch.cos(2 * torch.pi * (turns - number % 2 / 4))


class PeriodicMlp(nn.Module):
    """Its inputs are the sine and cosine of each 2πq. Its splines pass through its values at their knots."""

    inputs: Tensor

    def __init__(self, intervals: Sequence[int], widths: Sequence[int], terms: int, seed: int) -> None:
        super().__init__()
        self._shape = (terms, len(intervals), *intervals)
        self._interpolators = [torch.from_numpy(matrix) for matrix in interpolators(intervals)]
        angles = 2 * np.pi * points_of(lattice(intervals)).reshape(len(intervals), -1).T
        inputs = torch.from_numpy(np.concatenate([np.sin(angles), np.cos(angles)], axis=1))
        self.register_buffer("inputs", inputs.float(), persistent=False)
        generator = torch.Generator().manual_seed(seed)
        sizes = [inputs.shape[1], *widths]
        # Each has its bias as its last row. The last starts at zero, so an untrained network adds nothing.
        hidden = [torch.randn(ins + 1, outs, generator=generator) * (2 / ins) ** 0.5 for ins, outs in pairwise(sizes)]
        self.layers = nn.ParameterList([*hidden, torch.zeros(sizes[-1] + 1, terms * len(intervals))])

    def forward(self) -> Tensor:
        values = self.inputs
        for number, layer in enumerate(self.layers):
            values = torch.addmm(layer[-1], values.tanh() if number else values, layer[:-1])
        return along_axes([matrix.to(values.dtype) for matrix in self._interpolators], values.T.reshape(self._shape))


def build_network(architecture: Architecture, intervals: Sequence[int], terms: int, seed: int = 0) -> nn.Module:
    assert architecture.widths, "the plan chooses them, where the spec does not"
    if isinstance(architecture, Mlp):
        return PeriodicMlp(intervals, architecture.widths, terms, seed)
    return SeparableKan(intervals, architecture.widths[0], terms)
