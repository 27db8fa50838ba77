"""Optimisers of one chunk. Each keeps all that it remembers in `state`, so that a checkpoint can hold it."""

from typing import Any, Protocol

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from ...specs import pikan as sections

LBFGS_ROUND = 20


class Problem(Protocol):
    """The equation of motion in one chunk, as residuals of a network's outputs."""

    steps_per_force: int  # of Adam, whose steps may be far cheaper than the force

    def outputs(self) -> Tensor: ...

    def update_force(self, outputs: Tensor) -> None: ...

    def residuals(self, outputs: Tensor) -> Tensor: ...


class Optimiser:
    steps_per_force = 1  # a checkpoint holds no force, so it is saved only before a new one
    is_settled = False  # whether more steps in this chunk would be wasted

    def __init__(self, network: nn.Module, problem: Problem) -> None:
        self.network: Any = network
        self.problem: Any = problem
        self.weights = list(network.parameters())
        self.state = self.first_state()

    def first_state(self) -> dict[str, Tensor]:
        return {}

    def step(self, number: int) -> float:
        """Moves the weights, under the force of their present solution. Returns the loss before the move."""
        raise NotImplementedError

    def loss(self, outputs: Tensor) -> Tensor:
        return self.problem.residuals(outputs).square().mean()


class Adam(Optimiser):
    def __init__(self, network: nn.Module, problem: Problem, settings: sections.Adam) -> None:
        super().__init__(network, problem)
        self.settings = settings
        self.steps_per_force = problem.steps_per_force

    def first_state(self) -> dict[str, Tensor]:
        return {
            f"{name} {layer}": weight.new_zeros(() if name == "steps" else weight.shape)
            for name in ("mean", "square", "steps")
            for layer, weight in enumerate(self.weights)
        }

    def step(self, number: int) -> float:
        outputs = self.problem.outputs()
        if number % self.steps_per_force == 0:
            self.problem.update_force(outputs)
        loss = self.loss(outputs)
        gradients = list(torch.autograd.grad(loss, self.weights))
        mean, square, steps = (
            [self.state[f"{name} {layer}"] for layer in range(len(self.weights))]
            for name in ("mean", "square", "steps")
        )
        rate = self.settings.learning_rate
        if self.settings.decay:
            rate *= 1 - number / self.settings.steps
        options = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-12, "weight_decay": 0, "amsgrad": False, "maximize": False}
        with torch.no_grad():
            adam(list(self.weights), gradients, mean, square, [], steps, fused=True, lr=rate, **options)
        return loss.item()


class Lbfgs(Optimiser):
    """A step is one round of L-BFGS with the force held fixed, as its line search needs."""

    def step(self, number: int) -> float:
        with torch.no_grad():
            outputs = self.problem.outputs()
            self.problem.update_force(outputs)
            first = self.loss(outputs).item()
        search = torch.optim.LBFGS(self.weights, max_iter=LBFGS_ROUND, line_search_fn="strong_wolfe")

        def relative_loss() -> Tensor:
            search.zero_grad()
            loss = self.loss(self.problem.outputs()) / (first or 1)
            loss.backward()
            return loss

        search.step(relative_loss)
        return first


def gradient_optimiser(settings: sections.Adam | sections.Lbfgs, network: nn.Module, problem: Problem) -> Optimiser:
    if isinstance(settings, sections.Adam):
        return Adam(network, problem, settings)
    return Lbfgs(network, problem)
