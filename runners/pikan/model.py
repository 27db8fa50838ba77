"""A solution in any number of dimensions: trained chunks of time, joined into one function of (q, τ)."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import safetensors.torch
import torch
from pydantic import TypeAdapter

from ...specs.errors import InputError

WEIGHTS = "weights.safetensors"


@dataclass(frozen=True)
class Motion:
    """What a solution gives at some points."""

    jet: np.ndarray  # ζ, ζ′ and ζ″: (3, component, point)
    gradient: np.ndarray  # ∂ζ_i/∂q_j: (i, j, point)

    @property
    def stream_density(self) -> np.ndarray:
        """1 / |det(∂x/∂q)|, in units of the mean density. It is infinite on a caustic."""
        with np.errstate(divide="ignore"):
            return 1 / abs(determinant(deformation(self.gradient)))


def deformation(gradient: np.ndarray) -> np.ndarray:
    """∂x/∂q from ∂ζ/∂q, both (i, j, …)."""
    matrix = gradient.copy()
    for axis in range(len(matrix)):
        matrix[axis, axis] += 1
    return matrix


def cofactors(matrix: np.ndarray) -> np.ndarray:
    """Of matrices (i, j, …) with up to three rows."""
    if len(matrix) == 1:
        return np.ones_like(matrix)
    if len(matrix) == 2:
        return np.array([[matrix[1, 1], -matrix[1, 0]], [-matrix[0, 1], matrix[0, 0]]])
    return np.array([np.cross(matrix[row - 2], matrix[row - 1], axis=0) for row in range(3)])


def determinant(matrix: np.ndarray) -> np.ndarray:
    return np.sum(matrix[0] * cofactors(matrix)[0], axis=0)


class ChunkedSolution:
    design_file: ClassVar[str]
    design_type: ClassVar[type]

    def __init__(self, design: Any, initial: Any) -> None:
        self.design = design  # a dataclass of all but the weights and the first state, with the chunks' `edges`
        self.initial = initial
        self.chunks: list[Any] = []  # those trained so far, each with its `network`

    @property
    def dimensions(self) -> int:
        raise NotImplementedError

    def add_chunk(self, weights: Mapping[str, torch.Tensor]) -> None:
        """Weights are trained in float32, and used in float64 so that the result is smooth to differentiate."""
        raise NotImplementedError

    def motion(self, q: np.ndarray, tau: np.ndarray, extrapolate: bool = False) -> Motion:
        """At `q` (dimensions, points) and `tau` (points,)."""
        raise NotImplementedError

    def displacement(self, q: torch.Tensor, tau: torch.Tensor, extrapolate: bool) -> torch.Tensor:
        """ζ (points, dimensions), at such `q` and at `tau` (points,), in operations that autograd follows."""
        raise NotImplementedError

    @classmethod
    def load_initial(cls, folder: Path) -> Any:
        raise NotImplementedError

    def require_trained(self, tau: np.ndarray) -> None:
        edges = self.design.edges[: len(self.chunks) + 1]
        early, late = min(edges), max(edges)
        # The slack admits an end time that has been through float32.
        outside = ~((early * (1 - 1e-7) <= tau) & (tau <= late * (1 + 1e-7)))
        if outside.any():
            raise InputError(f"tau = {tau[outside][0]:g} is outside the trained times, {early:g} to {late:g}.")

    def chunk_of(self, tau: np.ndarray) -> np.ndarray:
        """The first and the last also take the times beyond them."""
        edges = np.array(self.design.edges[: len(self.chunks) + 1])
        forward = np.sign(edges[-1] - edges[0])
        return np.searchsorted(forward * edges[1:-1], forward * tau).astype(np.int16)

    def weights(self) -> dict[str, torch.Tensor]:
        """Each layer's, stacked over the chunks."""
        trained = [chunk.network.state_dict() for chunk in self.chunks]
        if not trained:
            return {}
        return {name: torch.stack([one[name] for one in trained]).float() for name in trained[0]}

    def add_chunks(self, stacked: Mapping[str, torch.Tensor]) -> None:
        for layers in zip(*stacked.values(), strict=True):
            self.add_chunk(dict(zip(stacked, layers, strict=True)))

    def counts(self) -> dict[str, int]:
        return {"parameters": sum(weight.numel() for chunk in self.chunks for weight in chunk.network.parameters())}

    def save(self, folder: Path) -> None:
        (folder / self.design_file).write_bytes(TypeAdapter(self.design_type).dump_json(self.design, indent=1))
        (folder / WEIGHTS).write_bytes(safetensors.torch.save(self.weights()))
        self.initial.save(folder)

    @classmethod
    def load_design(cls, folder: Path) -> Any:
        return TypeAdapter(cls.design_type).validate_json((folder / cls.design_file).read_bytes())

    @classmethod
    def load(cls, folder: Path) -> Self:
        solution = cls(cls.load_design(folder), cls.load_initial(folder))
        solution.add_chunks(safetensors.torch.load_file(folder / WEIGHTS))
        return solution


class Displacement(torch.nn.Module):
    """ζ(q, τ), for autograd. It computes in float64 on the CPU, and its weights are fixed."""

    def __init__(self, solution: ChunkedSolution) -> None:
        super().__init__()
        self.solution = solution

    def forward(self, q: Any, tau: Any, allow_extrapolation: bool = False) -> torch.Tensor:
        """Beyond one dimension, the last axis of `q` and of the result holds the components. The rest broadcast."""
        dimensions = self.solution.dimensions
        q = torch.as_tensor(q, dtype=torch.float64)
        tau = torch.as_tensor(tau, dtype=torch.float64, device=q.device)
        vectors = q[..., None] if dimensions == 1 else q
        if vectors.shape[-1:] != (dimensions,):
            raise InputError(f"q has the shape {tuple(q.shape)}, but its last axis must hold {dimensions} numbers.")
        if not (vectors.isfinite().all() and tau.isfinite().all()):
            raise InputError("q and tau must be finite numbers.")
        vectors, times = torch.broadcast_tensors(vectors, tau[..., None])
        points = vectors.reshape(-1, dimensions).cpu()
        zeta = self.solution.displacement(points, times[..., 0].reshape(-1).cpu(), allow_extrapolation)
        return zeta.view(vectors.shape[:-1] if dimensions == 1 else vectors.shape).to(q.device)
