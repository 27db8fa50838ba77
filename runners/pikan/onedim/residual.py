"""The equation of motion as a least-squares problem for one chunk, and its check off the collocation grid."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from numpy.polynomial import legendre
from scipy.linalg import block_diag
from torch import Tensor

from ..legendre_modes import mode_weights
from .impulse import Impulse, product, sheet_force
from .solution import Chunk, Design

END_WEIGHT = 8.0
SOFT_WEIGHT = 30.0
GIVEN_WEIGHT = 0.02  # small, since the acceleration at one instant is sharper in q than a network can follow
CORE_EMPHASIS = 1.5  # the power of the magnification by which a core's residuals are weighted
CHECK_TIMES = 24


class Line(NamedTuple):
    """What one derivative of ζ must be at one time."""

    tau: float
    order: int  # of the derivative
    values: np.ndarray  # at each q
    weight: float


def _operator(design: Design, tau: np.ndarray) -> np.ndarray:
    """The factors (3, times, 1) of ζ, ζ′ and ζ″ in the residual, τ² ζ″ + friction τ ζ′ − pull ζ − pull (F − ζ)."""
    background = design.background
    return np.stack([-1.5 * background.matter_fraction(tau), background.friction(tau) * tau, tau**2])[..., None]


class LeastSquares:
    """Residuals that are linear in the network's jet, on lines of equal τ, once the force is held fixed.

    The first lines hold the equation of motion at Gauss–Legendre times, and are projected on Legendre modes. The
    next two hold its integrals at the chunk's end, so that nothing can hide between those times. Any others, at the
    chunk's start, hold the soft constraints and a given acceleration.
    """

    steps_per_force = 1

    def __init__(
        self,
        chunk: Chunk,
        q: np.ndarray,
        state: np.ndarray,
        times: int,
        acceleration: Callable[[np.ndarray], np.ndarray] | None = None,
    ) -> None:
        design = chunk.design
        span = chunk.end - chunk.start
        nodes, weights = legendre.leggauss(times)
        self.impulse = Impulse(chunk, q, np.append(nodes, 1), times)
        momentum = state[1] * design.background.inertia(chunk.start)
        lines = [
            Line(chunk.end, 0, state[0] + momentum * self.impulse.reach(-1), 2 * END_WEIGHT),
            Line(chunk.end, 1, momentum / design.background.inertia(chunk.end), END_WEIGHT),
        ]
        if not design.exact:
            lines += [Line(chunk.start, order, state[order], SOFT_WEIGHT) for order in (0, 1)]
        if acceleration is not None:
            lines.append(Line(chunk.start, 2, acceleration(q), GIVEN_WEIGHT))
        line_times, orders, values, line_weights = map(np.array, zip(*lines, strict=True))
        scales = line_weights * chunk.start * chunk.end * abs(span) ** (orders - 2.0)
        tau = np.append(chunk.start + span * (nodes + 1) / 2, line_times)
        operator = np.concatenate([_operator(design, tau[:times]), np.eye(3)[:, orders, None]], axis=1)
        projection = block_diag(mode_weights(nodes, weights, times), np.diag(scales))

        points = [grid.ravel() for grid in np.meshgrid(q, tau)]
        envelope = chunk.envelope(*points).reshape(3, 3, len(tau), len(q))
        coasting = chunk.coasting(state, tau[:, None])
        operator = np.broadcast_to(operator, coasting.shape).copy()
        if design.odd and not design.exact:
            # The soft boundary condition, ζ = 0, takes the equation's place at both ends.
            operator[:, :times, [0, -1]] = scales[2] * np.eye(3)[0, :, None, None]
        unlearned = np.sum(operator * coasting, axis=0) - np.concatenate([np.zeros((times, len(q))), values])
        # Where q is magnified the motion is small, and so is the error that matters.
        magnified = np.gradient(design.stretched(q), q)
        self.emphasis = (magnified / magnified.min()) ** CORE_EMPHASIS
        self.network = chunk.network
        self.features = chunk.network.layers[0].features(chunk.inputs(*points))
        self.factors = self._tensor(self.emphasis * np.einsum("itq,ijtq->jtq", operator, envelope))
        self.projection = self._tensor(projection)
        self.constant = product(projection, unlearned)
        self.force_scales = np.append(np.ones(times), scales[:2])[:, None]
        self.coasting = coasting[0, : times + 1]
        self.envelope = envelope[0, 0, : times + 1]
        self.offset = torch.zeros(())

    def _tensor(self, values: np.ndarray) -> Tensor:
        return torch.from_numpy(values).float().to(self.features.device)

    def outputs(self) -> Tensor:
        return self.network.trace(self.features)[-1][1]

    def update_force(self, outputs: Tensor) -> None:
        """Recomputes M from the network's outputs (3, points, 1). It carries no gradient."""
        values = outputs.detach()[0].view(self.factors.shape[1:])[: len(self.envelope)].cpu().numpy()
        offset = self.constant.copy()
        offset[: len(self.force_scales)] -= self.force_scales * self.impulse(self.coasting + self.envelope * values)
        self.offset = self._tensor(self.emphasis * offset)

    def pointwise(self, outputs: Tensor) -> Tensor:
        """The network's part, (lines, q). Each value depends on one point's outputs alone."""
        return (self.factors * outputs.view(self.factors.shape)).sum(0)

    def residuals(self, outputs: Tensor) -> Tensor:
        return (self.projection @ self.pointwise(outputs) + self.offset).ravel()


def defect(chunk: Chunk, q: np.ndarray, state: np.ndarray) -> float:
    """How far a chunk is from obeying the equation, on points `q` and at times that it was not trained on.

    It is the rms change of τ ζ′ over the chunk that gravity does not account for, over the largest |ζ|.
    """
    design = chunk.design
    span = chunk.end - chunk.start
    tau = chunk.start + span * np.r_[0, np.arange(CHECK_TIMES) + 0.5, CHECK_TIMES] / CHECK_TIMES
    grid = [values.ravel() for values in np.meshgrid(q, tau)]
    jet = chunk.advance(np.tile(state, len(tau)), *grid).reshape(3, len(tau), len(q))
    zeta, velocity = jet[:2, 1:-1]
    acceleration = design.background.acceleration(tau[1:-1, None], velocity, sheet_force(design, q, zeta))
    unexplained = abs(jet[1, -1] - state[1] - acceleration.mean(axis=0) * span)
    # Under soft constraints, a chunk also starts with a jump.
    unexplained += abs((jet[0, 0] - state[0]) / span)
    return float(np.sqrt(chunk.start * chunk.end * np.mean(unexplained**2)) / abs(zeta).max())
