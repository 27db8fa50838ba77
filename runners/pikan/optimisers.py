"""Optimisers of one chunk. Each keeps all that it remembers in `state`, so that a checkpoint can hold it."""

import torch
from torch import Tensor
from torch.nn.utils import parameters_to_vector, vector_to_parameters
from torch.optim.adam import adam

from ...specs import pikan as sections
from .networks import Network
from .residual import LeastSquares

INNER_DAMPING = 10.0  # an inner layer's weights move the features of all later layers
# While the output is near zero, as before shells cross, inner weights hardly matter, and would take wild steps.
INNER_FLOOR = 15.0
FIRST_DAMPING, LEAST_DAMPING = 3e-4, 2e-5
LBFGS_ROUND = 20


class Optimiser:
    def __init__(self, network: Network, problem: LeastSquares) -> None:
        self.network = network
        self.problem = problem
        self.weights = [layer.weight for layer in network.layers]
        self.state = self.first_state()

    def first_state(self) -> dict[str, Tensor]:
        return {}

    def step(self, number: int) -> float:
        """Moves the weights, under the force of their present solution. Returns the loss before the move."""
        raise NotImplementedError

    def outputs(self) -> Tensor:
        return self.network.trace(self.problem.features)[-1][1]

    def loss(self, outputs: Tensor) -> Tensor:
        return self.problem.residuals(outputs).square().mean()


class LevenbergMarquardt(Optimiser):
    def __init__(self, network: Network, problem: LeastSquares) -> None:
        super().__init__(network, problem)
        self.shapes = [
            torch.kron(layer.damping(), torch.eye(layer.weight.shape[1], device=layer.weight.device))
            for layer in network.layers
        ]
        self.trace: list[tuple[Tensor, Tensor]] = []

    def first_state(self) -> dict[str, Tensor]:
        return {"damping": self.weights[0].new_tensor(FIRST_DAMPING)}

    def step(self, number: int) -> float:
        self.trace = self.trace or self.network.trace(self.problem.features)
        outputs = self.trace[-1][1]
        damping = self.state["damping"]
        self.problem.update_force(outputs)
        residuals = self.problem.residuals(outputs).detach()
        jacobian = self.jacobian()
        loss = residuals.square().mean()
        curvature = jacobian.T @ jacobian
        gradient = residuals @ jacobian
        *inner, last = (part.mean() for part in self._by_layer(curvature.diagonal()))
        sizes = [*(INNER_DAMPING * (size + INNER_FLOOR * last) for size in inner), last]
        metric = torch.block_diag(*(size * shape for size, shape in zip(sizes, self.shapes, strict=True)))
        before = parameters_to_vector(self.weights).detach()
        for _ in range(8):
            factor, failed = torch.linalg.cholesky_ex(curvature + damping * metric)
            if not failed:
                vector_to_parameters(before - torch.cholesky_solve(gradient[:, None], factor)[:, 0], self.weights)
                self.trace = self.network.trace(self.problem.features)
                if self.loss(self.trace[-1][1].detach()) < loss:
                    damping.div_(3).clamp_(min=LEAST_DAMPING)
                    return loss.item()
            damping.mul_(4).clamp_(max=1e6)
        vector_to_parameters(before, self.weights)
        self.trace = []
        return loss.item()

    def jacobian(self) -> Tensor:
        """Points are independent, so the gradient of their sum holds each one's own, at every layer's output."""
        problem = self.problem
        total = problem.pointwise(self.trace[-1][1]).sum()
        gradients = torch.autograd.grad(total, [outputs for _, outputs in self.trace])
        blocks = []
        for (features, _), gradient in zip(self.trace, gradients, strict=True):
            features, gradient = features.detach()[..., None], gradient[:, :, None]
            block = (features[0] * gradient[0]).addcmul_(features[1], gradient[1]).addcmul_(features[2], gradient[2])
            projected = problem.projection @ block.view(problem.projection.shape[1], -1)
            blocks.append(projected.view(-1, block[0].numel()))
        return torch.cat(blocks, dim=1)

    def _by_layer(self, values: Tensor) -> tuple[Tensor, ...]:
        return values.split([weight.numel() for weight in self.weights])


class Adam(Optimiser):
    def __init__(self, network: Network, problem: LeastSquares, settings: sections.Adam) -> None:
        super().__init__(network, problem)
        self.settings = settings

    def first_state(self) -> dict[str, Tensor]:
        return {
            f"{name} {layer}": weight.new_zeros(() if name == "steps" else weight.shape)
            for name in ("mean", "square", "steps")
            for layer, weight in enumerate(self.weights)
        }

    def step(self, number: int) -> float:
        outputs = self.outputs()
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
            outputs = self.outputs()
            self.problem.update_force(outputs)
            first = self.loss(outputs).item()
        search = torch.optim.LBFGS(self.weights, max_iter=LBFGS_ROUND, line_search_fn="strong_wolfe")

        def relative_loss() -> Tensor:
            search.zero_grad()
            loss = self.loss(self.outputs()) / (first or 1)
            loss.backward()
            return loss

        search.step(relative_loss)
        return first


def build_optimiser(settings: sections.OptimiserSettings, network: Network, problem: LeastSquares) -> Optimiser:
    if isinstance(settings, sections.Adam):
        return Adam(network, problem, settings)
    if isinstance(settings, sections.Lbfgs):
        return Lbfgs(network, problem)
    return LevenbergMarquardt(network, problem)
