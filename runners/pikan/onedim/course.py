"""Training in one dimension: the points and the least-squares problem of each chunk."""

from collections.abc import Callable

import numpy as np

from ....specs import pikan as sections
from ..optimisers import Optimiser, gradient_optimiser
from ..training import Course
from .levenberg import LevenbergMarquardt
from .networks import build_network
from .residual import LeastSquares, defect
from .solution import Chunk, Solution


class LineCourse(Course):
    def __init__(
        self,
        solution: Solution,
        optimiser: sections.OptimiserSettings,
        points: int,
        times: int,
        seed: int,
        acceleration: Callable[[np.ndarray], np.ndarray] | None = None,
        device: str = "cpu",
    ) -> None:
        """`acceleration` gives ζ″(q) at the first time, where that is known."""
        self.solution = solution
        self.network = build_network(solution.design.architecture, seed).to(device)
        self.steps = optimiser.steps
        self._optimiser = optimiser
        self._points = points
        self._times = times
        self._seed = seed
        self._acceleration = acceleration

    def begin(self, number: int, is_fresh: bool) -> tuple[Optimiser, Callable[[], float]]:
        design = self.solution.design
        chunk = Chunk(design, design.edges[number], design.edges[number + 1], self.network)
        if is_fresh:
            self.network.begin_chunk()
        # Fresh points for each chunk, so that errors between them do not pile up.
        q = design.grid(self._points, np.random.default_rng([self._seed, number]).uniform(0.1, 0.9))
        between = np.r_[q[0], (q[1:] + q[:-1]) / 2, q[-1]]
        state, state_between = np.split(self.solution.states(np.concatenate([q, between]))[-1], [len(q)], axis=1)
        problem = LeastSquares(chunk, q, state, self._times, self._acceleration if number == 0 else None)
        if isinstance(self._optimiser, sections.LevenbergMarquardt):
            fitter = LevenbergMarquardt(self.network, problem)
        else:
            fitter = gradient_optimiser(self._optimiser, self.network, problem)
        return fitter, lambda: defect(chunk, between, state_between)
