"""The trained chunks, joined into one function that gives ζ, ζ′ and ζ″ at any (q, τ)."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ....specs.pikan import Architecture
from ..model import ChunkedSolution, Motion
from ..universe import Background, State
from .frozen import FrozenNetwork, part
from .networks import Network, build_network

POINTS_PER_PASS = 4096  # larger passes fall out of the cache
POINTS_PER_BLOCK = 2**18  # of a query. It bounds the memory, and points with one q share work within it
SEAM_WIDTH = 0.01
CORE_WIDTH = 0.0025  # in q, of the region round a halo's centre that is magnified
CORE_SHARE = 0.022  # how strongly
AMPLITUDE = 0.1  # brings the networks' outputs near 1
TINY = 1e-100  # f(q + i TINY) = f(q) + i TINY f′(q), to rounding


@dataclass(frozen=True)
class Design:
    """Everything about a solution but its weights and its first state."""

    architecture: Architecture  # of each chunk's network
    edges: list[float]  # of the chunks, in the order of solving
    background: Background
    odd: bool  # whether only 0 ≤ q ≤ ½ is solved
    exact: bool  # whether the constraints hold by construction
    centres: list[float]  # the q of each halo's core, which gets finer resolution

    @property
    def q_range(self) -> tuple[float, float]:
        return (0.0 if self.odd else -0.5), 0.5

    def stretched(self, q: Any, xp: Any = np) -> Any:
        """q as a network sees it: from −1 to 1 over the solved range, with each core magnified. `xp` may be torch."""
        low, high = self._magnified(np.array(self.q_range))
        return 2 * (self._magnified(q, xp) - low) / (high - low) - 1

    @property
    def length(self) -> float:
        """Of the solved range once its cores are magnified: a measure of the resolution that it needs."""
        return float(np.ptp(self._magnified(np.array(self.q_range))))

    def _magnified(self, q: Any, xp: Any = np) -> Any:
        return q + CORE_SHARE * sum(xp.arcsinh((q - centre) / CORE_WIDTH) for centre in self.centres)

    def tapered(self, size: Any, q: Any, xp: Any = np) -> Any:
        """`size`, brought to zero at both ends where the solution must be odd."""
        if self.exact and self.odd:
            return size * xp.tanh(q / 0.1) * xp.tanh((0.5 - q) / 0.05)
        return size

    def near_seam(self, q: np.ndarray) -> np.ndarray:
        """The rows near the box's ends, which each take a share of ζ(−½) − ζ(½).

        The equation fixes each end by itself, so they meet only to its accuracy. These shares close the gap.
        """
        if self.odd or not self.exact:
            return np.zeros(0, int)
        return np.flatnonzero(abs(q) > 0.5 - 5 * SEAM_WIDTH)

    def grid(self, count: int, shift: float) -> np.ndarray:
        """`count` points, even in the stretched q and moved by `shift` of their spacing, and both ends."""
        low, high = self.q_range
        fine = np.linspace(low, high, 8193)
        return np.concatenate(
            [[low], np.interp(2 * (np.arange(count) + shift) / count - 1, self.stretched(fine), fine), [high]]
        )


def seam_share(q: Any, xp: Any = np) -> Any:
    side = xp.sign(q.real)
    return side / 2 * xp.exp(-(((0.5 - side * q) / SEAM_WIDTH) ** 2))


def _with_slope(function: Callable[[np.ndarray], np.ndarray], q: np.ndarray) -> np.ndarray:
    """f and f′, (2, points)."""
    values = function(q + 1j * TINY)
    return np.stack([np.real(values), np.imag(values) / TINY])


@dataclass(frozen=True)
class Sheets:
    """Values of q, with all that depends on q alone and so serves every chunk."""

    q: np.ndarray
    stretched: np.ndarray  # this and `taper` with their slopes, (2, points)
    taper: np.ndarray

    @classmethod
    def at(cls, design: Design, q: np.ndarray) -> "Sheets":
        taper = _with_slope(lambda q: design.tapered(np.ones(len(q)), q), q)
        return cls(q, _with_slope(design.stretched, q), taper)

    def __getitem__(self, rows: slice | np.ndarray) -> "Sheets":
        return Sheets(self.q[rows], self.stretched[:, rows], self.taper[:, rows])


@dataclass(frozen=True)
class Chunk:
    """From `start` to `end`, ζ = ζ₀ + ζ₀′ (τ − start) + envelope(q, τ) × network(q, τ)."""

    design: Design
    start: float
    end: float
    network: Network

    def inputs(self, q: np.ndarray, tau: np.ndarray) -> torch.Tensor:
        """The network's input jet, at flat arrays of points."""
        jet = np.zeros((3, len(q), 2))
        jet[0] = np.stack([self.design.stretched(q), self._time(tau)], axis=1)
        jet[1, :, 1] = self._pace
        return torch.from_numpy(jet).to(self.network.layers[0].weight)

    def envelope(self, q: np.ndarray, tau: np.ndarray) -> np.ndarray:
        """(3, 3, points): the product rule, which turns the network's jet into its part of ζ's."""
        return self._product_rule(self.design.tapered(self._size(tau), q), tau)

    def _time(self, tau: Any) -> Any:
        """τ as the network sees it, from −1 to 1."""
        return 2 * (tau - self.start) / (self.end - self.start) - 1

    @property
    def _pace(self) -> float:
        return 2 / (self.end - self.start)

    def _size(self, tau: np.ndarray) -> np.ndarray:
        return np.full(tau.shape, AMPLITUDE / (self.start * self.end))

    def _product_rule(self, size: np.ndarray, tau: np.ndarray) -> np.ndarray:
        if not self.design.exact:
            return size * (self.end - self.start) ** 2 * np.eye(3)[:, :, None]
        elapsed = tau - self.start
        zero = np.zeros_like(tau)
        value = size * elapsed**2
        rate = 2 * size * elapsed
        rate_change = 2 * size
        return np.array([[value, zero, zero], [rate, value, zero], [rate_change, 2 * rate, value]])

    def coasting(self, state: np.ndarray, tau: np.ndarray) -> np.ndarray:
        """The jet of ζ₀ + ζ₀′ (τ − start), for `state` = (ζ₀, ζ₀′)."""
        return np.stack(np.broadcast_arrays(state[0] + state[1] * (tau - self.start), state[1], 0.0))

    def advance(self, state: np.ndarray, q: np.ndarray, tau: np.ndarray) -> np.ndarray:
        """The jet of ζ, (3, points), from the state at `start`."""
        jet = self.coasting(state, tau) + self._learned(q, tau)
        near = self.design.near_seam(q)
        left, right = (self._learned(np.full(len(near), end), tau[near]) for end in (-0.5, 0.5))
        jet[:, near] += seam_share(q[near]) * (left - right)
        return jet

    def query(self, state: np.ndarray, sheets: Sheets, tau: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """What `advance` gives, far faster, once the weights are final; and ∂/∂q of its first two rows.

        `state` is ζ and ζ′ at `start`, and then their slopes in q. One τ may stand for all.
        """
        learned, learned_slope = self._frozen_learned(sheets.stretched[0], tau)
        taper, taper_slope = sheets.taper
        jet = taper * learned
        slope = taper_slope * learned[:2] + (taper * sheets.stretched[1]) * learned_slope
        near = self.design.near_seam(sheets.q)
        if len(near):
            left, right = (self._frozen_learned(np.array([end]), part(tau, near))[0] for end in (-1.0, 1.0))
            share, share_slope = _with_slope(seam_share, sheets.q[near])
            jet[:, near] += share * (left - right)
            slope[:, near] += share_slope * (left - right)[:2]
        jet += self.coasting(state[:2], tau)
        slope += self.coasting(state[2:], tau)[:2]
        return jet, slope

    def traced(self, state: torch.Tensor, q: torch.Tensor, tau: torch.Tensor) -> torch.Tensor:
        """The first two rows of `advance`, in operations that autograd follows."""
        learned = self._traced_learned(q, tau)
        near = torch.from_numpy(self.design.near_seam(q.detach().numpy()))
        if len(near):
            left, right = (self._traced_learned(torch.full_like(q[near], end), tau[near]) for end in (-0.5, 0.5))
            learned = learned.index_add(1, near, seam_share(q[near], torch) * (left - right))
        return learned + torch.stack([state[0] + state[1] * (tau - self.start), state[1]])

    def _traced_learned(self, q: torch.Tensor, tau: torch.Tensor) -> torch.Tensor:
        values = torch.stack([self.design.stretched(q, torch), self._time(tau)], dim=1)
        rates = values.new_tensor([0, self._pace]).expand_as(values)
        value, rate, _ = self.network(torch.stack([values, rates, torch.zeros_like(values)]))
        size = self.design.tapered(AMPLITUDE / (self.start * self.end), q, torch)
        if not self.design.exact:
            return size * (self.end - self.start) ** 2 * torch.stack([value, rate])
        elapsed = tau - self.start
        return size * elapsed * torch.stack([elapsed * value, 2 * value + elapsed * rate])

    @cached_property
    def _frozen(self) -> FrozenNetwork:
        return FrozenNetwork(self.network)

    def _frozen_learned(self, stretched: np.ndarray, tau: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        outputs = self._frozen(stretched, self._time(tau), self._pace)
        rule = self._product_rule(self._size(tau), tau)
        return np.einsum("ijn,jn->in", rule, outputs[:3]), np.einsum("ijn,jn->in", rule[:2, :2], outputs[3:])

    @torch.no_grad()
    def _learned(self, q: np.ndarray, tau: np.ndarray) -> np.ndarray:
        if not len(q):
            return np.zeros((3, 0))
        outputs = torch.cat([self.network(part) for part in self.inputs(q, tau).split(POINTS_PER_PASS, 1)], dim=1)
        return np.einsum("ijn,jn->in", self.envelope(q, tau), outputs.cpu().numpy())


class Solution(ChunkedSolution):
    design_file = "design.json"
    design_type = Design
    design: Design
    initial: State
    chunks: list[Chunk]

    @property
    def dimensions(self) -> int:
        return 1

    def states(self, q: np.ndarray) -> list[np.ndarray]:
        """ζ and ζ′ at each edge that has been reached, for q in the solved range."""
        states = [self.initial.at(q)]
        for chunk in self.chunks:
            states.append(chunk.advance(states[-1], q, np.full(len(q), chunk.end))[:2])
        return states

    def __call__(self, q: Any, tau: Any, extrapolate: bool = False) -> np.ndarray:
        """ζ, ζ′ and ζ″, (3, …), for `q` and `tau` that broadcast together."""
        return self._query(q, tau, extrapolate, rows=3)

    def motion(self, q: np.ndarray, tau: np.ndarray, extrapolate: bool = False) -> Motion:
        found = self._query(q[0], tau, extrapolate, rows=4)[:, None]
        return Motion(found[:3], found[3:])

    def displacement(self, q: torch.Tensor, tau: torch.Tensor, extrapolate: bool) -> torch.Tensor:
        times = tau.detach().numpy()
        if not extrapolate:
            self.require_trained(times)
        chunk_of = torch.from_numpy(self.chunk_of(times))
        q = (q - q.detach().round())[:, 0]
        sign = 1 - 2 * (q < 0) if self.design.odd else 1
        q = q * sign
        state = self._traced_initial(q)
        for number, chunk in enumerate(self.chunks):
            if len(rows := torch.nonzero(chunk_of >= number)[:, 0]):
                until = torch.where(chunk_of[rows] == number, tau[rows], chunk.end)
                state = state.index_copy(1, rows, chunk.traced(state[:, rows], q[rows], until))
        return (state[0] * sign)[:, None]

    def _traced_initial(self, q: torch.Tensor) -> torch.Tensor:
        spline = self.initial.spline
        knots = torch.from_numpy(spline.x)
        inside = knots[0] + (q - knots[0]) % 1
        piece = (torch.searchsorted(knots, inside.detach(), right=True) - 1).clamp(0, len(knots) - 2)
        within = inside - knots[piece]
        state = q.new_zeros(2, len(q))
        for coefficient in torch.from_numpy(spline.c)[:, piece]:
            state = state * within + coefficient.T
        return state

    def _query(self, q: Any, tau: Any, extrapolate: bool, rows: int) -> np.ndarray:
        """The first `rows` of ζ, ζ′, ζ″ and ∂ζ/∂q."""
        q, tau = np.broadcast_arrays(np.asarray(q, float), np.asarray(tau, float))
        if not extrapolate:
            self.require_trained(tau)
        found = np.empty((rows, q.size))
        for first in range(0, q.size, POINTS_PER_BLOCK):
            block = slice(first, first + POINTS_PER_BLOCK)
            found[:, block] = self._block(q.flat[block], tau.flat[block])[:rows]
        return found.reshape(rows, *q.shape)

    def _block(self, q: np.ndarray, tau: np.ndarray) -> np.ndarray:
        q = q - np.round(q)
        sign = np.sign(q) if self.design.odd else 1
        chunk_of = self.chunk_of(tau)
        distinct, which = np.unique(q * sign, return_inverse=True)
        # A sheet needs the chunks before its last point's, and no later ones. Those that need the most come first.
        last_needed = np.zeros(len(distinct), np.int16)
        np.maximum.at(last_needed, which, chunk_of)
        order = np.argsort(-last_needed, kind="stable")
        place_of = np.empty_like(order)
        place_of[order] = np.arange(len(order))
        which = place_of[which]
        sheets = Sheets.at(self.design, distinct[order])
        state = np.concatenate([self.initial.at(distinct), self.initial.spline(distinct, 1)]).take(order, axis=1)
        found = np.empty((4, len(q)))
        for number, chunk in enumerate(self.chunks):
            rows = np.flatnonzero(chunk_of == number)
            if len(rows):
                jet, slope = chunk.query(state.take(which[rows], axis=1), sheets[which[rows]], tau[rows])
                found[:3, rows] = jet * part(np.atleast_1d(sign), rows)
                found[3, rows] = slope[0]
            later = slice(np.count_nonzero(last_needed > number))
            if not later.stop:
                break
            jet, slope = chunk.query(state[:, later], sheets[later], np.array([chunk.end]))
            state = np.concatenate([jet[:2], slope])
        return found

    def add_chunk(self, weights: Mapping[str, torch.Tensor]) -> None:
        network = build_network(self.design.architecture)
        network.load_state_dict(weights)
        number = len(self.chunks)
        start, end = self.design.edges[number : number + 2]
        self.chunks.append(Chunk(self.design, start, end, network.double().requires_grad_(False)))

    @classmethod
    def load_initial(cls, folder: Path) -> State:
        return State.load(folder)
