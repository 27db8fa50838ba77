"""Training in two and three dimensions: the lattice and the least-squares problem of each chunk."""

from collections.abc import Callable

import numpy as np

from ....specs import pikan as sections
from ..optimisers import Optimiser, gradient_optimiser
from ..training import Course
from .alternating import AlternatingLeastSquares
from .gravity import Gravity
from .residual import LeastSquares, defect
from .solution import Chunk, Solution


class SpaceCourse(Course):
    def __init__(
        self, solution: Solution, optimiser: sections.OptimiserSettings, gravity: Gravity, times: int, seed: int
    ) -> None:
        self.solution = solution
        self.network = solution.design.network(seed)
        self.steps = optimiser.steps
        self._optimiser = optimiser
        self._gravity = gravity
        # One lattice serves every chunk. A new one would sample a tightly wound halo differently each time.
        self._grid = gravity.new_grid(np.random.default_rng(seed))
        self._times = times
        self._seed = seed

    def begin(self, number: int, is_fresh: bool) -> tuple[Optimiser, Callable[[], float]]:
        design = self.solution.design
        chunk = Chunk(design, design.edges[number], design.edges[number + 1], self.network)
        state = self.solution.state(number)
        rng = np.random.default_rng([self._seed, number, 1])
        shifts = rng.uniform(size=(self._times, design.dimensions))
        problem = LeastSquares(chunk, state, self._gravity, self._grid, shifts)
        if isinstance(self._optimiser, sections.LevenbergMarquardt):
            fitter = AlternatingLeastSquares(self.network, problem)
        else:
            fitter = gradient_optimiser(self._optimiser, self.network, problem)
        return fitter, lambda: defect(chunk, state, self._gravity, rng)
