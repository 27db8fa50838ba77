"""Levenberg–Marquardt for the networks of one dimension."""

import torch
from torch import Tensor
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from ..optimisers import Optimiser
from .networks import Network
from .residual import LeastSquares

INNER_DAMPING = 10.0  # an inner layer's weights move the features of all later layers
# While the output is near zero, as before shells cross, inner weights hardly matter, and would take wild steps.
INNER_FLOOR = 15.0
FIRST_DAMPING, LEAST_DAMPING = 3e-4, 2e-5


class LevenbergMarquardt(Optimiser):
    network: Network
    problem: LeastSquares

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
