"""Networks of (q, τ) that carry a jet through their layers: a value, and its first two derivatives in τ.

A jet has the shape (3, points, units). Each layer is linear in its weights, features(jet) @ weight, which is what
lets Levenberg–Marquardt form its Jacobian from one backward pass.
"""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from ....specs.pikan import Architecture, Kan, Mlp
from .. import cubic

HIDDEN_RANGE = 1.2  # hidden splines repeat with twice this period, so no value falls off their grid
DRIFT = 0.6  # the most intervals that a hidden unit starts out crossing in half a chunk
SMOOTHING = 10.0  # how much more a step is damped for the roughness of its spline coefficients

BASES = torch.from_numpy(cubic.BASES).float()


def chain(value: Tensor, slope: Tensor, curvature: Tensor, rate: Tensor, rate_change: Tensor) -> Tensor:
    """The jet of f(x), from f, f′ and f″ and the derivatives of x."""
    return torch.stack([value, slope * rate, torch.addcmul(slope * rate_change, curvature, rate * rate)])


def silu_derivatives(x: Any, gate: Any) -> tuple[Any, Any, Any]:
    """f, f′ and f″, for tensors or arrays. `gate` is the sigmoid of x."""
    bell = gate * (1 - gate)
    return x * gate, gate + x * bell, bell * (2 + x * (1 - 2 * gate))


class Layer(nn.Module):
    weight: nn.Parameter  # (features, outputs)

    def features(self, jet: Tensor) -> Tensor:
        raise NotImplementedError

    def damping(self) -> Tensor:
        """(features, features): the cost of a step in one output's weights."""
        return torch.eye(len(self.weight), device=self.weight.device)


class SplineLayer(Layer):
    """Each edge is a multiple of a base function, x or SiLU, plus a cubic B-spline."""

    intervals: Tensor  # this and the next three have a value for each input
    sizes: Tensor
    scale: Tensor
    offsets: Tensor
    bases: Tensor

    def __init__(self, intervals: Sequence[int], outputs: int, hidden: bool, base: str) -> None:
        super().__init__()
        self.base = base
        self.hidden = hidden
        constant = partial(self.register_buffer, persistent=False)
        constant("intervals", torch.tensor(intervals))
        constant("sizes", self.intervals + (0 if hidden else 3))
        constant("scale", self.intervals / (2 * (HIDDEN_RANGE if hidden else 1)))
        constant("bases", BASES.mT.reshape(12, 4))
        # The first features are the base functions, and each input's spline coefficients follow.
        constant("offsets", len(intervals) + self.sizes.cumsum(0) - self.sizes)
        self.weight = nn.Parameter(torch.zeros(len(intervals) + int(self.sizes.sum()), outputs))

    def features(self, jet: Tensor) -> Tensor:
        _, points, inputs = jet.shape
        value, rate, rate_change = (jet * self.scale).unbind()
        place = value + self.intervals / 2
        first = place.detach().floor().long()
        if not self.hidden:
            first = first.clamp(min=0).minimum(self.intervals - 1)
        within = place - first
        squared = within * within
        powers = torch.stack([torch.ones_like(within), within, squared, squared * within])
        # Only four splines are alive at a point. They lead the shape here, so that the long axes are innermost.
        bases = (self.bases.to(jet.dtype) @ powers.view(4, -1)).view(3, 4, points, inputs)
        alive = chain(*bases.unbind(), rate, rate_change)  # pyright: ignore[reportCallIssue]
        columns = self.offsets + (first + torch.arange(4, device=jet.device)[:, None, None]) % self.sizes
        values = torch.cat([self._base(jet), *alive.unbind(1)], dim=2)
        columns = torch.cat([torch.arange(inputs, device=jet.device).expand(points, -1), *columns], dim=1)
        return jet.new_zeros(3, points, len(self.weight)).scatter_(2, columns.expand(3, -1, -1), values)

    def _base(self, jet: Tensor) -> Tensor:
        if self.base == "linear":
            return jet
        x, rate, rate_change = jet.unbind()
        return chain(*silu_derivatives(x, x.sigmoid()), rate, rate_change)

    def damping(self) -> Tensor:
        blocks = [torch.zeros(len(self.sizes), len(self.sizes))]
        for size in self.sizes.tolist():
            second_differences = torch.eye(size).diff(2, dim=0)
            blocks.append(second_differences.T @ second_differences)
        return super().damping() + SMOOTHING * torch.block_diag(*blocks).to(self.weight.device)


class DenseLayer(Layer):
    """tanh, except on the network's inputs, and then an affine map."""

    def __init__(self, inputs: int, outputs: int, hidden: bool) -> None:
        super().__init__()
        self.hidden = hidden
        self.weight = nn.Parameter(torch.zeros(inputs + 1, outputs))

    def features(self, jet: Tensor) -> Tensor:
        if self.hidden:
            x, rate, rate_change = jet.unbind()
            value = x.tanh()
            slope = 1 - value * value
            jet = chain(value, slope, -2 * value * slope, rate, rate_change)
        return torch.cat([jet, jet.new_tensor([1, 0, 0])[:, None, None].expand(3, jet.shape[1], 1)], dim=2)


class Network(nn.Module):
    """From the jet of q and τ, each scaled to [−1, 1], to the jet (3, points) of one output."""

    def __init__(self, layers: Sequence[Layer]) -> None:
        super().__init__()
        self.layers = list(layers)
        for number, layer in enumerate(layers):
            self.add_module(f"layer{number}", layer)

    def begin_chunk(self) -> None:
        """Prepares the weights of the last chunk to be the start of the next."""

    def forward(self, jet: Tensor) -> Tensor:
        return self.trace(self.layers[0].features(jet))[-1][1][..., 0]

    def trace(self, features: Tensor) -> list[tuple[Tensor, Tensor]]:
        """Each layer's features and outputs, from the first layer's features, which training can reuse."""
        steps = [(features, features @ self.layers[0].weight)]
        for layer in self.layers[1:]:
            features = layer.features(steps[-1][1])
            steps.append((features, features @ layer.weight))
        return steps


class KanNetwork(Network):
    drifts: Tensor

    def __init__(self, layers: Sequence[SplineLayer]) -> None:
        super().__init__(layers)
        drifts = DRIFT / layers[1].scale[0] * torch.linspace(-1, 1, layers[0].weight.shape[1])
        self.register_buffer("drifts", drifts, persistent=False)
        self.first_of_tau = int(layers[0].offsets[1])

    @torch.no_grad()
    def begin_chunk(self) -> None:
        """Sets each hidden unit to f(q) + cτ, because the force's sharp features travel along such lines.

        Left to training, the c drift together from chunk to chunk, until the units cannot tell times apart.
        """
        weight = self.layers[0].weight
        weight[1] = self.drifts
        weight[self.first_of_tau :] = 0


@torch.no_grad()
def build_network(architecture: Architecture, seed: int = 0) -> Network:
    """The last layer starts at zero, so an untrained network adds nothing."""
    generator = torch.Generator().manual_seed(seed)
    if isinstance(architecture, Mlp):
        return _build_mlp(architecture, generator)
    return _build_kan(architecture, generator)


def _uniform(generator: torch.Generator, *shape: int) -> Tensor:
    """From −1 to 1."""
    return 2 * torch.rand(shape, generator=generator) - 1


def _build_mlp(architecture: Mlp, generator: torch.Generator) -> Network:
    assert architecture.widths, "the plan chooses them, where the spec does not"
    width = architecture.widths[0]
    first = DenseLayer(2, width, hidden=False)
    later = [DenseLayer(inputs, outputs, hidden=True) for inputs, outputs in pairwise([*architecture.widths, 1])]
    # Each first unit is a step at its own q, about as wide as the gap to the next.
    centres = (2 * torch.arange(width) + 1 + _uniform(generator, width)) / width - 1
    first.weight.copy_(width / 3 * torch.stack([torch.ones(width), 0.1 * _uniform(generator, width), -centres]))
    for layer in later[:-1]:
        layer.weight.copy_(_uniform(generator, *layer.weight.shape) * (3 / len(layer.weight)) ** 0.5)
    return Network([first, *later])


def _build_kan(architecture: Kan, generator: torch.Generator) -> Network:
    grid = architecture.grid
    assert architecture.widths and grid.q and grid.hidden, "the plan and the fit choose what the spec does not"
    width = architecture.widths[0]
    first = SplineLayer([grid.q, grid.tau], width, hidden=False, base=architecture.base)
    first.weight[0] = 1 + 0.05 * _uniform(generator, width)
    later = [
        SplineLayer([grid.hidden] * inputs, outputs, hidden=True, base=architecture.base)
        for inputs, outputs in pairwise([*architecture.widths, 1])
    ]
    for layer, (inputs, outputs) in zip(later[:-1], pairwise(architecture.widths), strict=True):
        layer.weight[:inputs] = (4 * _uniform(generator, inputs, outputs)).softmax(0)
    return KanNetwork([first, *later])
