"""Solves chunk after chunk from the equation of motion alone, and resumes with the numbers of an unbroken run."""

import math
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from torch import nn

from ..numerics import checkpoints
from .optimisers import Optimiser

CHECKPOINT_SECONDS = 10.0
CURVE_POINTS = 12  # in each chunk


class NotConverged(ArithmeticError):
    def __init__(self, edges: list[float], number: int, finding: str) -> None:
        super().__init__(
            f"chunk {number + 1} of {len(edges) - 1}, from τ = {edges[number]:.4g} to {edges[number + 1]:.4g}, did not "
            f"converge: {finding}. Use more chunks or optimiser.steps; else raise collocation and the model's size"
        )


class Course:
    """What training needs to know of one number of dimensions."""

    solution: Any  # a ChunkedSolution
    network: Any  # one module serves every chunk: starting from the last chunk's weights halves the error
    steps: int  # in a chunk, at most

    def begin(self, number: int, is_fresh: bool) -> tuple[Optimiser, Callable[[], float]]:
        """A chunk's optimiser, and what then measures its residual off the collocation grid."""
        raise NotImplementedError


def train(
    course: Course,
    *,
    tolerance: float,
    report: Callable[[int, Mapping[str, float]], None] = lambda step, metrics: None,
    checkpoint: Path | None = None,
) -> None:
    """Adds every chunk to the course's solution."""
    solution = course.solution
    network: nn.Module = course.network
    edges = solution.design.edges
    steps = course.steps
    report_every = min(math.ceil(steps / CURVE_POINTS), 1000)
    done = 0  # steps, over all chunks
    curve = []
    remembered = {}  # the optimiser's state at a checkpoint
    if checkpoint and checkpoint.exists():
        (done, curve), parts = checkpoints.load(checkpoint)
        solution.add_chunks(parts["chunks"])
        network.load_state_dict(parts["network"])
        device = next(network.parameters()).device
        remembered = {name: saved.to(device) for name, saved in parts["optimiser"].items()}
    for point in curve:
        report(*point)
    saved_at = time.monotonic()
    for number in range(len(solution.chunks), len(edges) - 1):
        fitter, defect = course.begin(number, is_fresh=done == number * steps)
        fitter.state |= remembered
        remembered = {}
        last_step = (number + 1) * steps
        while done < last_step:
            loss = fitter.step(done % steps)
            done = last_step if fitter.is_settled else done + 1
            if not math.isfinite(loss):
                raise NotConverged(edges, number, "its loss is not finite")
            if done % report_every == 0 and done != last_step:
                curve.append((done, {"train_loss": loss}))
                report(*curve[-1])
            can_resume = done % steps % fitter.steps_per_force == 0
            if checkpoint and can_resume and time.monotonic() - saved_at > CHECKPOINT_SECONDS:
                parts = {"chunks": solution.weights(), "network": network.state_dict(), "optimiser": fitter.state}
                checkpoints.save(checkpoint, [done, curve], parts)
                saved_at = time.monotonic()
        residual = defect()
        so_far = math.hypot(residual, *(metrics.get("chunk_residual", 0) for _, metrics in curve))
        curve.append((done, {"chunk_residual": residual, "residual_so_far": so_far}))
        report(*curve[-1])
        if not residual <= tolerance:
            finding = f"its residual off the collocation grid is {residual:.2g}, over convergence.max_residual"
            raise NotConverged(edges, number, finding)
        solution.add_chunk(network.state_dict())
