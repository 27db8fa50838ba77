"""Gauss–Newton for a separable KAN. It is linear in each layer, so least squares fixes each in turn, exactly."""

import math
from typing import Any

import numpy as np
import torch

from ..optimisers import Optimiser
from .networks import SeparableKan
from .residual import LeastSquares
from .splines import along_axes

SWEEPS = 2
SETTLED = 0.03  # of the target: once a step moves the outputs by less, their force will hardly change


class AlternatingLeastSquares(Optimiser):
    network: SeparableKan
    problem: LeastSquares

    @torch.no_grad()
    def step(self, number: int) -> float:
        problem = self.problem
        problem.update_force(problem.outputs())
        before = self._fitted()
        loss = (before - problem.target).square().sum().item()
        if math.isfinite(loss):
            for component in range(len(self.network.core)):
                self._fit(component)
            self.is_settled = bool((self._fitted() - before).norm() <= SETTLED * problem.target.norm())
        return loss

    def _fitted(self) -> torch.Tensor:
        """The outputs under the problem's metrics, which cost far less on the edges."""
        return self.network(self.problem.time_metric, self.problem.space_metrics)

    def _fit(self, component: int) -> None:
        problem = self.problem
        core, bases = tucker(problem.target[:, component].contiguous().numpy(), self.network.core.shape[2:])
        for edges, metric, basis in zip(self.network.edges, problem.space_metrics, bases, strict=True):
            edges[component] = torch.linalg.solve(metric, torch.from_numpy(basis))
        self.network.core[component] = torch.tensordot(problem.time_metric.inverse(), torch.from_numpy(core), 1)


def tucker(target: np.ndarray, widths: tuple[int, ...]) -> tuple[np.ndarray, list[np.ndarray]]:
    """The core and the orthonormal bases, one for each axis but the first, whose product is nearest to `target`.

    With the other bases fixed, the best for an axis is the leading singular vectors along it.
    """
    projections: list[Any] = [None] * len(widths)
    for _ in range(SWEEPS):
        for axis, width in enumerate(widths):
            projections[axis] = None
            along = np.moveaxis(along_axes(projections, target), 1 + axis, 0)
            unfolded = along.reshape(len(along), -1)
            vectors = np.linalg.eigh((unfolded @ unfolded.T).astype(float)).eigenvectors
            projections[axis] = np.ascontiguousarray(vectors[:, -width:].T, target.dtype)
    return along_axes(projections, target), [projection.T for projection in projections]
