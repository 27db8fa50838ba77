"""Gravity's integrals over one chunk, from ζ at a few times. Inside, time runs from −1 to 1."""

import numpy as np
from numpy.polynomial import legendre

from ..legendre_modes import mode_weights
from .gravity import force, odd_force
from .solution import Chunk, Design

CELLS_PER_TIME = 5  # the force jumps whenever two streams cross, so it needs many more times than the smooth ζ
REFINEMENT = np.array([-0.6, -0.3, -0.1, 0, 0.1, 0.3, 0.6])  # further edges round a core's crossing, in cells


def sheet_force(design: Design, q: np.ndarray, zeta: np.ndarray) -> np.ndarray:
    """The force on points `q` that include both ends of the solved range."""
    if design.odd:
        return odd_force(q, q + zeta)
    inside = force(q[:-1], (q + zeta)[..., :-1])
    return np.concatenate([inside, inside[..., :1]], axis=-1)


def product(matrix: np.ndarray, values: np.ndarray) -> np.ndarray:
    # Not @, whose BLAS threads would fight torch's for the cores.
    return np.einsum("ij,jq->iq", matrix, values)


class Impulse:
    def __init__(self, chunk: Chunk, q: np.ndarray, nodes: np.ndarray, modes: int) -> None:
        self.design = chunk.design
        self.background = chunk.design.background
        self.q = q
        self.modes = modes
        self.end = chunk.end
        self.half_span = (chunk.end - chunk.start) / 2
        self.to_series = np.linalg.inv(legendre.legvander(nodes, len(nodes) - 1))
        self.edges = np.linspace(-1, 1, CELLS_PER_TIME * len(nodes) + 1)
        self.at_edges = legendre.legvander(self.edges, len(nodes) - 1)
        self.cores = np.searchsorted(q, np.add.outer(self.design.centres, [-1e-3, 1e-3])).clip(max=len(q) - 1)
        # How far ζ coasts from each time to the chunk's end, for each unit of ζ′ × inertia.
        pace = self.half_span / self.background.inertia(self._tau(self.edges))
        self.reach = -legendre.Legendre.fit(self.edges, pace, 12).integ(lbnd=1)

    def __call__(self, zeta: np.ndarray) -> np.ndarray:
        """The modes of (3/2) Ω_m (F − ζ), and then what F adds to ζ and to ζ′ by the chunk's end."""
        series = product(self.to_series, zeta)
        edges = self._cells(series)
        time = (edges[1:] + edges[:-1]) / 2
        widths = np.diff(edges)
        tau = self._tau(time)
        basis = legendre.legvander(time, len(series) - 1)
        zeta = product(basis, series)
        pull = 1.5 * self.background.matter_fraction(tau)
        # A polynomial rounds off the kink that a crossing leaves in ζ, and so mistimes it. Put the kink back: it is
        # the double integral of the part of the force that is too fast for the polynomial.
        slow = basis[:, :-2]
        fast = np.eye(len(time)) - product(slow, np.linalg.solve(product(slow.T * widths, slow), slow.T * widths))
        twice = np.maximum(time[:, None] - time, 0) * widths + np.diag(widths**2 / 8)
        kink = product(twice, fast) * pull * (self.half_span / tau) ** 2
        pulled = sheet_force(self.design, self.q, zeta + product(kink, sheet_force(self.design, self.q, zeta)))

        kicks = widths * self.half_span * self.background.inertia(tau) * pull / tau**2
        by_end = np.stack([kicks * self.reach(time), kicks / self.background.inertia(self.end)])
        modes = product(mode_weights(time, widths, self.modes) * pull, pulled - zeta)
        return np.concatenate([modes, product(by_end, pulled)])

    def _tau(self, time: np.ndarray) -> np.ndarray:
        return self.end + self.half_span * (time - 1)

    def _cells(self, series: np.ndarray) -> np.ndarray:
        """The edges, refined where a whole core turns inside out at once. Later crossings hang on that instant."""
        edges = [self.edges]
        for left, right in self.cores:
            width = self.q[right] - self.q[left] + self.at_edges @ (series[:, right] - series[:, left])
            for cell in np.flatnonzero(width[:-1] * width[1:] < 0):
                instant = cell + width[cell] / (width[cell] - width[cell + 1])
                edges.append(-1 + (instant + REFINEMENT) * (self.edges[1] + 1))
        return np.unique(np.concatenate(edges).clip(-1, 1))
