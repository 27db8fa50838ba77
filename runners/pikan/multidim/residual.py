"""The equation of motion as a least-squares problem for one chunk, and its check off the collocation grid."""

import numpy as np
import torch
from numpy.polynomial import legendre
from torch import Tensor

from ..legendre_modes import mode_weights
from .gravity import Gravity
from .solution import Chunk, State
from .splines import Lattice, along_axes, basis, combined, values_on

CHECK_TIMES = 2
LONG_WAVES = 6  # in the box


def _wave_weights(intervals: int) -> np.ndarray:
    """From a spline's coefficients to its waves, of which the long ones weigh most.

    Otherwise a narrow network would spend its units on a halo's short waves, which soon cancel, and drop the far force.
    """
    number = np.arange(intervals)
    angles = 2 * np.pi * np.outer(number, number) / intervals
    waves = np.minimum(number, intervals - number)
    spline_size = (2 + np.cos(angles[min(1, intervals - 1)])) / 3
    weights = spline_size / np.hypot(1, waves / LONG_WAVES)
    return weights[:, None] * (np.cos(angles) + np.sin(angles)) / intervals


def _excess(
    chunk: Chunk, polynomial: np.ndarray, tau: float, gravity: Gravity, grid: Lattice, shift: np.ndarray
) -> np.ndarray:
    """F − ζ. The first guess at F is the force that would explain the motion."""
    background = chunk.design.background
    of_zeta, of_velocity, of_acceleration = chunk.powers(tau)
    of_force = (tau**2 * of_acceleration + background.friction(tau) * tau * of_velocity) / (
        1.5 * background.matter_fraction(tau)
    )
    return gravity.excess(combined(of_zeta, polynomial), lambda: combined(of_force, polynomial), grid, shift)


class LeastSquares:
    """The error of τ² ζ″ + friction τ ζ′ − pull ζ = pull (F − ζ), with the right side held fixed.

    It is taken on a lattice of q, at Gauss–Legendre times. The residuals are the part of it that splines can change,
    by modes of time and of space: the outputs times a metric along each axis, less `target`.
    """

    steps_per_force = 20

    def __init__(self, chunk: Chunk, state: State, gravity: Gravity, grid: Lattice, shifts: np.ndarray) -> None:
        """`shifts` (time, axis) move the mesh at each time."""
        design = chunk.design
        self._chunk = chunk
        self._state = State(state.splines.astype(np.float32))
        self._gravity = gravity
        self._grid = grid
        self._shifts = shifts
        nodes, weights = legendre.leggauss(len(shifts))
        self._tau = tau = chunk.start + (chunk.end - chunk.start) * (nodes + 1) / 2
        pull = 1.5 * design.background.matter_fraction(tau)
        factors = np.stack([-pull, design.background.friction(tau) * tau, tau**2])
        left_side = np.einsum("ot,otp->tp", factors, chunk.powers(tau))
        modes = mode_weights(nodes, weights, len(shifts)) / (design.unit * chunk.end**2)
        time_basis, time_metric = np.linalg.qr(modes @ left_side[:, 2:] @ chunk.to_powers())
        self._from_times = time_basis.T @ modes * pull
        self._from_lattice = []
        metrics = []
        for q, intervals in zip(grid, design.intervals, strict=True):
            space_basis, metric = np.linalg.qr(basis(q, intervals) / len(q) ** 0.5)
            weights = _wave_weights(intervals)
            self._from_lattice.append(
                (weights @ np.linalg.solve(metric, space_basis.T) / len(q) ** 0.5).astype(np.float32)
            )
            metrics.append(weights.astype(np.float32))
        self._coasting = combined(time_basis.T @ modes @ left_side[:, :2], along_axes(metrics, self._state.splines))
        self.time_metric = torch.from_numpy(time_metric).float()
        self.space_metrics = [torch.from_numpy(metric) for metric in metrics]
        self.target = torch.zeros(())

    def outputs(self) -> Tensor:
        return self._chunk.network()

    def update_force(self, outputs: Tensor) -> None:
        """From the network's own ζ. It carries no gradient."""
        polynomial = self._chunk.polynomial(self._state, outputs)
        excesses = [
            along_axes(self._from_lattice, _excess(self._chunk, polynomial, tau, self._gravity, self._grid, shift))
            for tau, shift in zip(self._tau, self._shifts, strict=True)
        ]
        self.target = torch.from_numpy(combined(self._from_times, np.array(excesses)) - self._coasting)

    def residuals(self, outputs: Tensor) -> Tensor:
        """Their mean square is the weighted one of the equation's error, in units of the outputs."""
        errors = along_axes([self.time_metric, None, *self.space_metrics], outputs) - self.target
        return errors.ravel() * errors.numel() ** 0.5


def defect(chunk: Chunk, state: State, gravity: Gravity, rng: np.random.Generator) -> float:
    """How far a chunk is from obeying the equation, on a lattice and at times that it was not trained on.

    It is the rms change of ζ′ over the chunk that gravity does not account for, times the last τ, over the largest |ζ|.
    """
    background = chunk.design.background
    span = chunk.end - chunk.start
    grid = gravity.new_grid(rng)
    polynomial = chunk.polynomial(State(state.splines.astype(np.float32)))
    final = chunk.powers(chunk.end)
    # The change of ζ′ that is left if F = ζ, as factors of the polynomial's splines, and what F − ζ adds.
    unforced = final[1] - chunk.powers(chunk.start)[1]
    forced = np.float32(0)
    for node, weight in zip(*legendre.leggauss(CHECK_TIMES), strict=True):
        tau = chunk.start + span * (node + 1) / 2
        share = span * weight / 2
        of_zeta, of_velocity, _ = chunk.powers(tau)
        unforced -= share * background.acceleration(tau, of_velocity, of_zeta)
        excess = _excess(chunk, polynomial, tau, gravity, grid, rng.uniform(size=len(grid)))
        forced = forced + float(share * background.acceleration(tau, 0, 1)) * excess
    change, zeta = values_on(grid, combined(np.stack([unforced, final[0]]), polynomial))
    mean_square = np.sum((change - forced) ** 2, axis=0).mean()
    return float(chunk.end * np.sqrt(mean_square / np.sum(zeta**2, axis=0).max()))
