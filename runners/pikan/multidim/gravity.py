"""The force that a solution's own ζ exerts."""

from collections.abc import Callable, Sequence

import numpy as np

from . import single_stream
from .mesh import Mesh
from .splines import Lattice, lattice, positions, through, values_on

LEAST_STRETCH = 0.03  # nearer to a crossing, the equations in q alone are too stiff, and the mesh takes over


class Gravity:
    def __init__(self, points: Sequence[int], smooth_points: Sequence[int]) -> None:
        """Along each axis: the points that stand for all matter, and the fewer that do while it is a single stream."""
        self._points = points
        self._mesh = Mesh(points)
        self._smooth = lattice(smooth_points)

    def new_grid(self, rng: np.random.Generator) -> list[np.ndarray]:
        return lattice(self._points, rng.uniform(size=len(self._points)))

    def excess(self, zeta: np.ndarray, guess: Callable[[], np.ndarray], grid: Lattice, shift: np.ndarray) -> np.ndarray:
        """F − ζ (axis, …) on `grid`, from float32 splines of ζ and of a guess at F. `shift` moves the mesh, in cells.

        It is zero for a single wave until shells cross.
        """
        smooth = values_on(self._smooth, zeta)
        found = single_stream.force(smooth, lambda: values_on(self._smooth, guess()), LEAST_STRETCH)
        if found is not None:
            return values_on(grid, through(found - smooth, len(grid)))
        displacement = values_on(grid, zeta)
        force = self._mesh.force(positions(grid, displacement), shift)
        force -= displacement
        return force
