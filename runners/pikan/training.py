"""Solves chunk after chunk from the equation of motion alone, and resumes with the numbers of an unbroken run."""

import math
import time
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np

from ...specs.pikan import OptimiserSettings
from ..numerics import checkpoints
from .model import Chunk, Solution
from .networks import build_network
from .optimisers import build_optimiser
from .residual import LeastSquares, defect

CHECKPOINT_SECONDS = 10.0
CURVE_POINTS = 12  # in each chunk


class NotConverged(ArithmeticError):
    def __init__(self, edges: list[float], number: int, finding: str) -> None:
        super().__init__(
            f"chunk {number + 1} of {len(edges) - 1}, from τ = {edges[number]:.4g} to {edges[number + 1]:.4g}, did not "
            f"converge: {finding}. Use more chunks or optimiser.steps; else raise collocation and the model's size"
        )


def train(
    solution: Solution,
    optimiser: OptimiserSettings,
    points: int,
    times: int,
    *,
    tolerance: float,
    seed: int,
    acceleration: Callable[[np.ndarray], np.ndarray] | None = None,
    report: Callable[[int, Mapping[str, float]], None] = lambda step, metrics: None,
    checkpoint: Path | None = None,
    device: str = "cpu",
) -> None:
    """Adds every chunk to `solution`. `acceleration` gives ζ″(q) at the first time, where that is known."""
    design = solution.design
    steps = optimiser.steps
    report_every = min(math.ceil(steps / CURVE_POINTS), 1000)
    # One network serves every chunk: starting from the last chunk's weights halves the error.
    network = build_network(design.architecture, seed).to(device)
    done = 0  # steps, over all chunks
    curve = []
    remembered = {}  # the optimiser's state at a checkpoint
    if checkpoint and checkpoint.exists():
        (done, curve), parts = checkpoints.load(checkpoint)
        solution.add_chunks(parts["chunks"])
        network.load_state_dict(parts["network"])
        remembered = {name: saved.to(device) for name, saved in parts["optimiser"].items()}
    for point in curve:
        report(*point)
    saved_at = time.monotonic()
    for number in range(len(solution.chunks), len(design.edges) - 1):
        chunk = Chunk(design, design.edges[number], design.edges[number + 1], network)
        if done == number * steps:
            network.begin_chunk()
        # Fresh points for each chunk, so that errors between them do not pile up.
        q = design.grid(points, np.random.default_rng([seed, number]).uniform(0.1, 0.9))
        between = np.r_[q[0], (q[1:] + q[:-1]) / 2, q[-1]]
        state, state_between = np.split(solution.states(np.concatenate([q, between]))[-1], [len(q)], axis=1)
        problem = LeastSquares(chunk, q, state, times, acceleration if number == 0 else None)
        fitter = build_optimiser(optimiser, network, problem)
        fitter.state |= remembered
        remembered = {}
        while done < (number + 1) * steps:
            loss = fitter.step(done % steps)
            done += 1
            if not math.isfinite(loss):
                raise NotConverged(design.edges, number, "its loss is not finite")
            if done % report_every == 0 and done % steps != 0:
                curve.append((done, {"train_loss": loss}))
                report(*curve[-1])
            if checkpoint and time.monotonic() - saved_at > CHECKPOINT_SECONDS:
                parts = {"chunks": solution.weights(), "network": network.state_dict(), "optimiser": fitter.state}
                checkpoints.save(checkpoint, [done, curve], parts)
                saved_at = time.monotonic()
        residual = defect(chunk, between, state_between)
        so_far = math.hypot(residual, *(metrics.get("chunk_residual", 0) for _, metrics in curve))
        curve.append((done, {"chunk_residual": residual, "residual_so_far": so_far}))
        report(*curve[-1])
        if not residual <= tolerance:
            finding = f"its residual off the collocation grid is {residual:.2g}, over convergence.max_residual"
            raise NotConverged(design.edges, number, finding)
        solution.add_chunk(network.state_dict())
