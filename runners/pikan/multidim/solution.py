"""The trained chunks, joined into one function ζ(q, τ). In a chunk, it is a polynomial of τ with splines of q."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.polynomial import Legendre, Polynomial
from torch import Tensor, nn

from ....specs.pikan import Architecture
from ..model import ChunkedSolution, Motion
from ..universe import Background
from .networks import build_network
from .splines import at_points, combined

KEPT_BYTES = 3e8  # of the states between chunks
VALUES_PER_PASS = 2**19  # the coefficients that a pass gathers: more would fall out of the cache


@dataclass(frozen=True)
class Design:
    """Everything about a solution but its weights and its first state."""

    architecture: Architecture  # of each chunk's network
    edges: list[float]  # of the chunks
    background: Background
    intervals: list[int]  # of the splines along each axis
    terms: int  # the polynomials of τ in a chunk
    unit: float  # of ζ″, which brings the networks' outputs near 1

    @property
    def dimensions(self) -> int:
        return len(self.intervals)

    def network(self, seed: int = 0) -> nn.Module:
        return build_network(self.architecture, self.intervals, self.terms, seed)


@dataclass(frozen=True)
class State:
    """The splines of ζ and ζ′ at one time."""

    splines: np.ndarray  # (2, component, …)

    def save(self, folder: Path) -> None:
        np.save(folder / "state.npy", self.splines.astype(np.float32))  # as a first state is made


@dataclass(frozen=True)
class Chunk:
    """From `start` to `end`, the network's outputs are the Legendre series of ζ″ in time. So ζ and ζ′ never jump."""

    design: Design
    start: float
    end: float
    network: nn.Module

    def to_powers(self) -> np.ndarray:
        """(terms, terms): from the outputs to the factors in ζ of (τ − start)², (τ − start)³ and so on."""
        terms = self.design.terms
        matrix = np.zeros((terms, terms))
        for term in range(terms):
            acceleration = Legendre.basis(term, [0, self.end - self.start]).convert(kind=Polynomial)
            matrix[: term + 1, term] = acceleration.integ(2).coef[2:]
        return self.design.unit * matrix

    def polynomial(self, state: State, outputs: Tensor | None = None) -> np.ndarray:
        """The splines (power, component, …) that multiply each power of τ − start in ζ, as precise as `state`."""
        with torch.no_grad():
            series = (self.network() if outputs is None else outputs).numpy(force=True)
        learned = combined(self.to_powers(), series.astype(state.splines.dtype, copy=False))
        return np.concatenate([state.splines, learned])

    def powers(self, tau: np.ndarray | float) -> np.ndarray:
        """(3, …, power): each power of τ − start, and its first two derivatives."""
        elapsed = np.asarray(tau - self.start)[..., None]
        exponents = np.arange(self.design.terms + 2)
        factors = np.array([[math.perm(exponent, order) for exponent in exponents] for order in range(3)])
        return np.stack([factors[order] * elapsed ** np.maximum(exponents - order, 0) for order in range(3)])

    def jet(self, polynomial: np.ndarray, tau: float) -> np.ndarray:
        """The splines of ζ, ζ′ and ζ″ at one time."""
        return combined(self.powers(tau), polynomial)


class Solution(ChunkedSolution):
    design_file = "splines.json"
    design_type = Design
    design: Design
    initial: State
    chunks: list[Chunk]

    def __init__(self, design: Design, initial: State) -> None:
        super().__init__(design, initial)
        self._kept = {0: initial}
        self._keep_every = math.ceil(len(design.edges) * initial.splines.nbytes / KEPT_BYTES)
        self._latest = (0, initial)
        self._latest_polynomial: tuple[int, np.ndarray] | None = None

    @property
    def dimensions(self) -> int:
        return self.design.dimensions

    def state(self, number: int) -> State:
        """At the start of a chunk. Some are kept, so a later query need not go through all the chunks before."""
        known = [(first, state) for first, state in (*self._kept.items(), self._latest) if first <= number]
        first, state = max(known, key=lambda pair: pair[0])
        for earlier in range(first, number):
            chunk = self.chunks[earlier]
            state = State(combined(chunk.powers(chunk.end)[:2], self._expanded(earlier, state)))
            if (earlier + 1) % self._keep_every == 0:
                self._kept[earlier + 1] = state
        self._latest = (number, state)
        return state

    def polynomial(self, number: int) -> np.ndarray:
        return self._expanded(number, self.state(number))

    def _expanded(self, number: int, state: State) -> np.ndarray:
        """The last is kept, since the next query is often of the same chunk or of the one after."""
        latest = self._latest_polynomial
        if latest is None or latest[0] != number:
            latest = self._latest_polynomial = (number, self.chunks[number].polynomial(state))
        return latest[1]

    def jet(self, tau: float) -> np.ndarray:
        """The splines of ζ, ζ′ and ζ″ at one time: (3, component, …)."""
        number = int(self.chunk_of(np.array(tau)))
        return self.chunks[number].jet(self.polynomial(number), tau)

    def motion(self, q: np.ndarray, tau: np.ndarray, extrapolate: bool = False) -> Motion:
        dimensions = self.dimensions
        jet = np.empty((3, dimensions, len(tau)))
        gradient = np.empty((dimensions, dimensions, len(tau)))
        for chunk, rows, splines in self._passes(torch.from_numpy(q.T), tau, extrapolate):
            powers = torch.from_numpy(chunk.powers(tau[rows])).transpose(0, 1)
            jet[..., rows] = (powers @ splines[:, 0]).permute(1, 2, 0).numpy()
            gradient[..., rows] = (powers[:, :1, :, None] * splines[:, 1:]).sum(2).permute(2, 1, 0).numpy()
        return Motion(jet, gradient)

    def displacement(self, q: Tensor, tau: Tensor, extrapolate: bool) -> Tensor:
        found = [q[:0]]
        places = [np.zeros(0, int)]
        for chunk, rows, splines in self._passes(q, tau.detach().numpy(), extrapolate):
            elapsed = tau[rows, None] - chunk.start
            zeta = torch.zeros_like(elapsed)
            for factor in reversed(splines[:, 0].unbind(1)):
                zeta = zeta * elapsed + factor
            found.append(zeta)
            places.append(rows)
        return torch.cat(found)[np.argsort(np.concatenate(places))]

    def _passes(self, q: Tensor, tau: np.ndarray, extrapolate: bool) -> Iterator[tuple[Chunk, np.ndarray, Tensor]]:
        """Some rows of one chunk, with its splines and their slopes there: (row, 1 + axes, power, component)."""
        if not extrapolate:
            self.require_trained(tau)
        chunk_of = self.chunk_of(tau)
        for number in np.unique(chunk_of).tolist():
            polynomial = torch.from_numpy(self.polynomial(number))
            table = polynomial.flatten(2).flatten(0, 1).T.contiguous()
            inside = np.flatnonzero(chunk_of == number)
            count = VALUES_PER_PASS // (4**self.dimensions * table.shape[1])
            for rows in np.split(inside, range(count, len(inside), count)):
                splines = at_points(table, self.design.intervals, q[rows])
                yield self.chunks[number], rows, splines.unflatten(2, polynomial.shape[:2])

    def add_chunk(self, weights: Mapping[str, Tensor]) -> None:
        network = self.design.network()
        network.load_state_dict(weights)
        start, end = self.design.edges[len(self.chunks) :][:2]
        self.chunks.append(Chunk(self.design, start, end, network.double().requires_grad_(False)))

    @classmethod
    def load_initial(cls, folder: Path) -> State:
        return State(np.load(folder / "state.npy").astype(float))
