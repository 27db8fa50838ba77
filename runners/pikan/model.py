"""The trained chunks, joined into one function that gives ζ, ζ′ and ζ″ at any (q, τ)."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from pydantic import TypeAdapter

from ...specs.errors import InputError
from ...specs.pikan import Architecture
from .frozen import FrozenNetwork, part
from .networks import Network, build_network
from .universe import Background, State

POINTS_PER_PASS = 4096  # larger passes fall out of the cache
POINTS_PER_BLOCK = 2**18  # of a query. It bounds the memory, and points with one q share work within it
SEAM_WIDTH = 0.01
CORE_WIDTH = 0.0025  # in q, of the region round a halo's centre that is magnified
CORE_SHARE = 0.022  # how strongly
AMPLITUDE = 0.1  # brings the networks' outputs near 1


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

    def stretched(self, q: np.ndarray) -> np.ndarray:
        """q as a network sees it: from −1 to 1 over the solved range, with each core magnified."""
        low, high = self._magnified(np.array(self.q_range))
        return 2 * (self._magnified(q) - low) / (high - low) - 1

    @property
    def length(self) -> float:
        """Of the solved range once its cores are magnified: a measure of the resolution that it needs."""
        return float(np.ptp(self._magnified(np.array(self.q_range))))

    def _magnified(self, q: np.ndarray) -> np.ndarray:
        return q + CORE_SHARE * sum(np.arcsinh((q - centre) / CORE_WIDTH) for centre in self.centres)

    def tapered(self, size: np.ndarray, q: np.ndarray) -> np.ndarray:
        """`size`, brought to zero at both ends where the solution must be odd."""
        if self.exact and self.odd:
            return size * np.tanh(q / 0.1) * np.tanh((0.5 - q) / 0.05)
        return size

    def seam(self, q: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows near the box's ends, and the share that each takes of ζ(−½) − ζ(½).

        The equation fixes each end by itself, so they meet only to its accuracy. These shares close the gap.
        """
        if self.odd or not self.exact:
            return np.zeros(0, int), np.zeros(0)
        near = np.flatnonzero(abs(q) > 0.5 - 5 * SEAM_WIDTH)
        return near, np.sign(q[near]) / 2 * np.exp(-(((0.5 - abs(q[near])) / SEAM_WIDTH) ** 2))

    def grid(self, count: int, shift: float) -> np.ndarray:
        """`count` points, even in the stretched q and moved by `shift` of their spacing, and both ends."""
        low, high = self.q_range
        fine = np.linspace(low, high, 8193)
        return np.concatenate(
            [[low], np.interp(2 * (np.arange(count) + shift) / count - 1, self.stretched(fine), fine), [high]]
        )


@dataclass(frozen=True)
class Sheets:
    """Values of q, with all that depends on q alone and so serves every chunk."""

    q: np.ndarray
    stretched: np.ndarray
    taper: np.ndarray

    @classmethod
    def at(cls, design: Design, q: np.ndarray) -> "Sheets":
        return cls(q, design.stretched(q), design.tapered(np.ones(len(q)), q))

    def __getitem__(self, rows: slice | np.ndarray) -> "Sheets":
        return Sheets(self.q[rows], self.stretched[rows], self.taper[rows])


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

    def _time(self, tau: np.ndarray) -> np.ndarray:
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
        near, share = self.design.seam(q)
        left, right = (self._learned(np.full(len(near), end), tau[near]) for end in (-0.5, 0.5))
        jet[:, near] += share * (left - right)
        return jet

    def query(self, state: np.ndarray, sheets: Sheets, tau: np.ndarray, orders: int) -> np.ndarray:
        """The first `orders` rows of `advance`, far faster, once the weights are final. One τ may stand for all."""
        jet = self._frozen_learned(sheets.stretched, tau, orders)
        jet *= sheets.taper
        near, share = self.design.seam(sheets.q)
        if len(near):
            left, right = (self._frozen_learned(np.array([end]), part(tau, near), orders) for end in (-1.0, 1.0))
            jet[:, near] += share * (left - right)
        jet += self.coasting(state, tau)[:orders]
        return jet

    @cached_property
    def _frozen(self) -> FrozenNetwork:
        return FrozenNetwork(self.network)

    def _frozen_learned(self, stretched: np.ndarray, tau: np.ndarray, orders: int) -> np.ndarray:
        outputs = self._frozen(stretched, self._time(tau), self._pace, orders)
        return np.einsum("ijn,jn->in", self._product_rule(self._size(tau), tau)[:orders, :orders], outputs)

    @torch.no_grad()
    def _learned(self, q: np.ndarray, tau: np.ndarray) -> np.ndarray:
        if not len(q):
            return np.zeros((3, 0))
        outputs = torch.cat([self.network(part) for part in self.inputs(q, tau).split(POINTS_PER_PASS, 1)], dim=1)
        return np.einsum("ijn,jn->in", self.envelope(q, tau), outputs.cpu().numpy())


@dataclass
class Solution:
    design: Design
    initial: State
    chunks: list[Chunk] = field(default_factory=list)  # those trained so far

    def states(self, q: np.ndarray) -> list[np.ndarray]:
        """ζ and ζ′ at each edge that has been reached, for q in the solved range."""
        states = [self.initial.at(q)]
        for chunk in self.chunks:
            states.append(chunk.advance(states[-1], q, np.full(len(q), chunk.end))[:2])
        return states

    def __call__(self, q: Any, tau: Any, extrapolate: bool = False) -> np.ndarray:
        """ζ, ζ′ and ζ″, (3, …), for `q` and `tau` that broadcast together."""
        q, tau = np.broadcast_arrays(np.asarray(q, float), np.asarray(tau, float))
        edges = np.array(self.design.edges[: len(self.chunks) + 1])
        # The slack admits an end time that has been through float32.
        outside = ~((edges.min() * (1 - 1e-7) <= tau) & (tau <= edges.max() * (1 + 1e-7)))
        if outside.any() and not extrapolate:
            trained = f"{edges.min():g} to {edges.max():g}"
            raise InputError(f"tau = {tau[outside][0]:g} is outside the trained times, {trained}.")
        jet = np.empty((3, q.size))
        for first in range(0, q.size, POINTS_PER_BLOCK):
            rows = slice(first, first + POINTS_PER_BLOCK)
            jet[:, rows] = self._block(q.flat[rows], tau.flat[rows], edges)
        return jet.reshape(3, *q.shape)

    def _block(self, q: np.ndarray, tau: np.ndarray, edges: np.ndarray) -> np.ndarray:
        q = q - np.round(q)
        sign = np.sign(q) if self.design.odd else 1
        forward = np.sign(edges[-1] - edges[0])
        chunk_of = np.searchsorted(forward * edges[1:-1], forward * tau).astype(np.int16)
        distinct, which = np.unique(q * sign, return_inverse=True)
        # A sheet needs the chunks before its last point's, and no later ones. Those that need the most come first.
        last_needed = np.zeros(len(distinct), np.int16)
        np.maximum.at(last_needed, which, chunk_of)
        order = np.argsort(-last_needed, kind="stable")
        place_of = np.empty_like(order)
        place_of[order] = np.arange(len(order))
        which = place_of[which]
        sheets = Sheets.at(self.design, distinct[order])
        state = self.initial.at(distinct).take(order, axis=1)
        jet = np.empty((3, len(q)))
        for number, chunk in enumerate(self.chunks):
            rows = np.flatnonzero(chunk_of == number)
            if len(rows):
                jet[:, rows] = chunk.query(state.take(which[rows], axis=1), sheets[which[rows]], tau[rows], 3)
            later = slice(np.count_nonzero(last_needed > number))
            if not later.stop:
                break
            state = chunk.query(state[:, later], sheets[later], np.array([chunk.end]), 2)
        jet *= sign
        return jet

    def add_chunk(self, weights: Mapping[str, torch.Tensor]) -> None:
        """Weights are trained in float32, and used in float64 so that the result is smooth to differentiate."""
        network = build_network(self.design.architecture)
        network.load_state_dict(weights)
        number = len(self.chunks)
        start, end = self.design.edges[number : number + 2]
        self.chunks.append(Chunk(self.design, start, end, network.double()))

    def weights(self) -> dict[str, torch.Tensor]:
        """Each layer's, stacked over the chunks."""
        trained = [chunk.network.state_dict() for chunk in self.chunks]
        if not trained:
            return {}
        return {name: torch.stack([one[name] for one in trained]).float() for name in trained[0]}

    def add_chunks(self, stacked: Mapping[str, torch.Tensor]) -> None:
        for layers in zip(*stacked.values(), strict=True):
            self.add_chunk(dict(zip(stacked, layers, strict=True)))

    def save(self, folder: Path) -> None:
        (folder / "design.json").write_bytes(TypeAdapter(Design).dump_json(self.design, indent=1))
        (folder / "weights.safetensors").write_bytes(safetensors.torch.save(self.weights()))
        self.initial.save(folder)

    @classmethod
    def load(cls, folder: Path) -> "Solution":
        design = TypeAdapter(Design).validate_json((folder / "design.json").read_bytes())
        solution = cls(design, State.load(folder))
        solution.add_chunks(safetensors.torch.load_file(folder / "weights.safetensors"))
        return solution
