"""What a fit does in any number of dimensions."""

from pathlib import Path

from ...pipeline.context import VALID_RANGE, Context
from ..training import Course, train


def solve(course: Course, max_residual: float, out: Path, context: Context) -> None:
    train(course, tolerance=max_residual, report=context.report, checkpoint=context.checkpoint / "training.safetensors")
    edges = course.solution.design.edges
    course.solution.save(out)
    valid = f"τ from {min(edges):g} to {max(edges):g}, and any q, for this spec's initial conditions only."
    (out / VALID_RANGE).write_text(valid, encoding="utf-8")
