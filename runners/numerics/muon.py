"""Muon (Jordan et al. 2024): momentum, with each layer's update made nearly orthogonal.

torch's own takes only matrices, and works in bfloat16, which is slow on most CPUs.
"""

from collections.abc import Iterable

import torch

MOMENTUM = 0.9
# x → a x + b x³ + c x⁵ takes every singular value that is not tiny to about 1 in a few rounds.
QUINTIC = 3.4445, -4.7750, 2.0315
ROUNDS = 3
LEARNING_RATE = 0.01  # for any network, since the size of a step does not depend on the gradient's
# A step's size is the learning rate times this, over the root of the number of steps. So the default rate is as
# Adam's, and suits a short training as well as a long one.
STEP_SCALE = 120.0
INITIAL_GAIN = 0.25
TINY = 1e-12


def orthogonalised(matrix: torch.Tensor) -> torch.Tensor:
    """The same singular vectors, with singular values near 1, by Newton–Schulz iteration."""
    rows, columns = matrix.shape
    if rows > columns:
        return orthogonalised(matrix.T).T
    a, b, c = QUINTIC
    matrix = matrix / matrix.norm().clamp(min=TINY)
    for _ in range(ROUNDS):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=b, alpha=c), matrix, beta=a)
    return matrix


@torch.no_grad()
def shrink_random_kernels(network: torch.nn.Module) -> None:
    """A short training has no time to unlearn their noise, and Muon's steps are as large for small weights."""
    for weight in network.parameters():
        if weight.dim() > 2:
            weight.mul_(INITIAL_GAIN)


class Muon(torch.optim.Optimizer):
    """A weight counts as a matrix with a row for each output, whatever its kernel's shape."""

    def __init__(self, parameters: Iterable[torch.Tensor], lr: float, weight_decay: float, steps: int) -> None:
        super().__init__(parameters, {"lr": lr, "weight_decay": weight_decay})
        self.step_scale = STEP_SCALE / steps**0.5

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # pyright: ignore[reportIncompatibleMethodOverride]
        for group in self.param_groups:
            rate = self.step_scale * group["lr"]
            for weight in group["params"]:
                if weight.grad is not None:
                    update = self._direction(weight, weight.grad)
                    weight.mul_(1 - rate * group["weight_decay"]).sub_(update, alpha=rate)

    def _direction(self, weight: torch.Tensor, gradient: torch.Tensor) -> torch.Tensor:
        state = self.state[weight]
        if not state:
            state["momentum"] = torch.zeros_like(weight)
        ahead = gradient.lerp(state["momentum"].lerp_(gradient, 1 - MOMENTUM), MOMENTUM)  # Nesterov's
        if weight.dim() < 2:
            return ahead / ahead.norm().clamp(min=TINY)
        return orthogonalised(ahead.reshape(len(weight), -1)).reshape(weight.shape)
