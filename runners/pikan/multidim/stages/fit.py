from pathlib import Path
from typing import TYPE_CHECKING

from ....pipeline.context import Context
from ...stages.solving import solve
from ...universe import Background
from ..blas import one_blas_thread
from ..course import SpaceCourse
from ..gravity import Gravity
from ..solution import Design, Solution, State
from ..splines import through
from ..waves import Waves

if TYPE_CHECKING:
    from .arguments import FitSolution

USUAL_DISPLACEMENT = 0.05  # in box lengths: about what gravity adds to ζ while matter collapses


def run(arguments: "FitSolution", out: Path, context: Context) -> None:
    background = Background.of(arguments.background)
    edges = arguments.edges
    intervals = arguments.intervals
    unit = USUAL_DISPLACEMENT / arguments.collapse_time**2
    design = Design(arguments.architecture, edges, background, intervals, arguments.terms, unit)
    at_knots = Waves.of(arguments.initial).state(intervals, background, edges[0])
    solution = Solution(design, State(through(at_knots, design.dimensions).astype(float)))
    gravity = Gravity(arguments.lattices.points, arguments.lattices.smooth_points)
    course = SpaceCourse(solution, arguments.optimiser, gravity, arguments.times, arguments.seed)
    with one_blas_thread():
        solve(course, arguments.max_residual, out, context)
