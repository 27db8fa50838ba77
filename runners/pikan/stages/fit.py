from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ....specs.pikan import Kan
from ...pipeline.context import Context
from ..onedim.course import LineCourse
from ..onedim.gravity import force_of_density
from ..onedim.solution import Design, Solution
from ..universe import Background, State
from .solving import solve

if TYPE_CHECKING:
    from ..arguments import DefaultResolution, FitSolution

ONE_HALO_LENGTH = 0.632  # Design.length for the single mode, which the usual resolution suits


def run(arguments: "FitSolution[Path]", out: Path, context: Context) -> None:
    state = State.load(arguments.state)
    background = Background.of(arguments.background)
    architecture = arguments.architecture
    edges = arguments.edges
    odd = state.is_odd()
    is_forward = edges[0] < edges[-1]
    centres = state.centres() if is_forward else []
    if odd:
        centres = [centre for centre in centres if centre >= 0]
    design = Design(architecture, edges, background, odd, arguments.exact_constraints, centres)

    resolution = arguments.resolution
    intervals = _default_intervals(design, resolution)
    if isinstance(architecture, Kan):
        intervals = architecture.grid.hidden or intervals
        grid = architecture.grid.model_copy(update={"hidden": intervals})
        design = replace(design, architecture=architecture.model_copy(update={"grid": grid}))
    default_points = round(resolution.points_per_interval * max(intervals, resolution.usual_intervals))

    solution = Solution(design, state)
    points = arguments.points or default_points
    acceleration = _given_acceleration(arguments.state, state, background)
    course = LineCourse(solution, arguments.optimiser, points, arguments.times, arguments.seed, acceleration)
    solve(course, arguments.max_residual, out, context)


def _default_intervals(design: Design, resolution: "DefaultResolution") -> int:
    """More halos need more, and so does a longer time, in which the sheet winds up more tightly."""
    need = max(1, design.length / ONE_HALO_LENGTH) * resolution.winding**0.5
    return min(round(resolution.usual_intervals * need**0.5), resolution.max_intervals)


def _given_acceleration(
    folder: Path, state: State, background: Background
) -> Callable[[np.ndarray], np.ndarray] | None:
    if (folder / "acceleration.npy").exists():
        values = np.load(folder / "acceleration.npy")
    elif (folder / "density.npy").exists():
        force = force_of_density(np.load(folder / "density.npy"), state.q + state.zeta)
        values = background.acceleration(state.tau, state.velocity, force)
    else:
        return None
    return lambda q: np.interp(q, state.q, values, period=1)
