"""The trained chunks, joined into one function that gives ζ, ζ′ and ζ″ at any (q, τ)."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from pydantic import TypeAdapter

from ...specs.errors import InputError
from ...specs.pikan import Architecture
from .networks import Network, build_network
from .universe import Background, State

POINTS_PER_PASS = 4096  # larger passes fall out of the cache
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

    def grid(self, count: int, shift: float) -> np.ndarray:
        """`count` points, even in the stretched q and moved by `shift` of their spacing, and both ends."""
        low, high = self.q_range
        fine = np.linspace(low, high, 8193)
        return np.concatenate(
            [[low], np.interp(2 * (np.arange(count) + shift) / count - 1, self.stretched(fine), fine), [high]]
        )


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
        span = self.end - self.start
        jet[0] = np.stack([self.design.stretched(q), 2 * (tau - self.start) / span - 1], axis=1)
        jet[1, :, 1] = 2 / span
        return torch.from_numpy(jet).to(self.network.layers[0].weight.dtype)

    def envelope(self, q: np.ndarray, tau: np.ndarray) -> np.ndarray:
        """(3, 3, points): the product rule, which turns the network's jet into its part of ζ's."""
        elapsed = tau - self.start
        zero = np.zeros_like(tau)
        size = AMPLITUDE / (self.start * self.end) + zero
        if not self.design.exact:
            return size * (self.end - self.start) ** 2 * np.eye(3)[:, :, None]
        if self.design.odd:
            size = size * np.tanh(q / 0.1) * np.tanh((0.5 - q) / 0.05)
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
        if self.design.exact and not self.design.odd:
            # The equation fixes each end of the box by itself, so they meet only to its accuracy. Close the gap.
            near = np.flatnonzero(abs(q) > 0.5 - 5 * SEAM_WIDTH)
            left, right = (self._learned(np.full(len(near), end), tau[near]) for end in (-0.5, 0.5))
            share = np.sign(q[near]) / 2 * np.exp(-(((0.5 - abs(q[near])) / SEAM_WIDTH) ** 2))
            jet[:, near] += share * (left - right)
        return jet

    @torch.no_grad()
    def _learned(self, q: np.ndarray, tau: np.ndarray) -> np.ndarray:
        if not len(q):
            return np.zeros((3, 0))
        outputs = torch.cat([self.network(part) for part in self.inputs(q, tau).split(POINTS_PER_PASS, 1)], dim=1)
        return np.einsum("ijn,jn->in", self.envelope(q, tau), outputs.numpy())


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
        shape = q.shape
        q, tau = q.ravel(), tau.ravel()
        edges = np.array(self.design.edges[: len(self.chunks) + 1])
        # The slack admits an end time that has been through float32.
        outside = ~((edges.min() * (1 - 1e-7) <= tau) & (tau <= edges.max() * (1 + 1e-7)))
        if outside.any() and not extrapolate:
            trained = f"{edges.min():g} to {edges.max():g}"
            raise InputError(f"tau = {tau[outside][0]:g} is outside the trained times, {trained}.")
        q = q - np.round(q)
        sign = np.sign(q) if self.design.odd else 1
        distinct, which = np.unique(q * sign, return_inverse=True)
        forward = np.sign(edges[-1] - edges[0])
        chunk_of = np.searchsorted(forward * edges[1:-1], forward * tau)
        jet = np.empty((3, len(q)))
        state = self.initial.at(distinct)
        # A point needs the chunks before its own, and no later ones.
        last_needed = np.zeros(len(distinct), int)
        np.maximum.at(last_needed, which, chunk_of)
        for number, chunk in enumerate(self.chunks):
            rows = np.flatnonzero(chunk_of == number)
            jet[:, rows] = chunk.advance(state[:, which[rows]], distinct[which[rows]], tau[rows])
            later = np.flatnonzero(last_needed > number)
            state[:, later] = chunk.advance(state[:, later], distinct[later], np.full(len(later), chunk.end))[:2]
        return (jet * sign).reshape(3, *shape)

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
