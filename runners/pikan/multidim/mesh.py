"""Gravity between equal particles in a periodic unit box, on a mesh and by FFTs.

A particle is a cubic B-spline four cells wide. With the usual cloud in cell, a stretched lattice of particles beats
with the mesh, and the false long waves put a halo's orbits out of step.
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from ...numerics.kernels import inner_kernel, kernel
from ...numerics.lanes import lane, load, store, zeros
from ...numerics.threads import parallel_map, thread_count
from ..cubic import BASES
from .fourier import Fourier

MOST_SHARPENING = 6  # beyond it, the shortest waves would be mostly noise
WIDTH = 4
# Arrays are padded by this much, so that a cloud lies in one piece.
BEHIND, AHEAD = 1, 2
POLYNOMIALS = np.ascontiguousarray(BASES[:2], np.float32)


class Mesh:
    def __init__(self, cells: Sequence[int]) -> None:
        self.cells = tuple(cells)
        self._fourier = fourier = Fourier(cells, np.float32)
        # Clouds blur twice, in the density and in the force. This undoes both.
        axes = zip(fourier.k, cells, strict=True)
        blur = math.prod(np.sinc(k / (2 * np.pi * size)) ** (2 * WIDTH) for k, size in axes)
        self._green = fourier.inverse_laplacian / np.maximum(blur, 1 / MOST_SHARPENING)

    def force(self, x: np.ndarray, shift: np.ndarray) -> np.ndarray:
        """F = −∇φ with ∇²φ = δ, at the particles x (axis, …). `shift` moves the mesh, in cells."""
        flat = np.ascontiguousarray(x, np.float32).reshape(len(x), -1)
        modes = self._fourier.forward(density(flat, self.cells, shift))
        modes *= self._green
        potential = np.pad(self._fourier.backward(modes), (BEHIND, AHEAD), "wrap").ravel()
        del modes
        force = np.empty_like(flat)
        cuts = np.linspace(0, flat.shape[1], thread_count() + 1).astype(int)
        offsets = shift / self.cells
        parallel_map(lambda part: _gather(flat, self.cells, offsets, potential, force, *part), pairwise(cuts))
        force -= force.mean(axis=1, keepdims=True)  # momentum is conserved
        return force.reshape(x.shape)


def density(x: np.ndarray, cells: tuple[int, ...], shift: np.ndarray) -> np.ndarray:
    """1 + δ of particles (axis, n) in float32, at the nodes x = (j − shift) / cells."""
    nodes = np.zeros([size + BEHIND + AHEAD for size in cells], np.float32)
    _deposit(x, cells, shift / cells, nodes.ravel())
    for axis, size in enumerate(cells):
        planes = nodes.swapaxes(0, axis)
        for padding in (*range(-BEHIND, 0), *range(size, size + AHEAD)):
            planes[BEHIND + padding % size] += planes[BEHIND + padding]
        nodes = planes[BEHIND : BEHIND + size].swapaxes(0, axis)
    return nodes * np.float32(nodes.size / x.shape[1])


@inner_kernel
def _cloud(x: float, cells: int) -> tuple[int, Any, Any]:
    """Along one axis: its first node in a padded array, and the four nodes' shares and their slopes."""
    place = (x - np.floor(x)) * cells
    node = np.floor(place)
    within = place - node
    first = int(node) if node < cells else 0  # after rounding, or for what is no number
    shares = slopes = zeros(WIDTH)
    for power in range(WIDTH - 1, -1, -1):
        shares = shares * within + load(POLYNOMIALS, power * WIDTH, WIDTH)
        slopes = slopes * within + load(POLYNOMIALS, (WIDTH + power) * WIDTH, WIDTH)
    return first, shares, slopes * cells


@inner_kernel
def _total(values: Any) -> float:
    return (lane(values, 0) + lane(values, 1)) + (lane(values, 2) + lane(values, 3))


# In these two, i is the first of three axes, and a plane has only j and k.
@kernel
def _deposit(x: np.ndarray, cells: tuple[int, ...], offsets: np.ndarray, nodes: np.ndarray) -> None:
    has_i = len(cells) == 3
    rows, columns = cells[-2] + WIDTH - 1, cells[-1] + WIDTH - 1
    for particle in range(x.shape[1]):
        i, i_shares, _ = _cloud(x[0, particle] + offsets[0], cells[0])
        j, j_shares, _ = _cloud(x[-2, particle] + offsets[-2], cells[-2])
        k, k_shares, _ = _cloud(x[-1, particle] + offsets[-1], cells[-1])
        for a in range(WIDTH if has_i else 1):
            line = k_shares * lane(i_shares, a) if has_i else k_shares
            for b in range(WIDTH):
                at = (((i + a) * rows if has_i else 0) + j + b) * columns + k
                store(nodes, at, line * lane(j_shares, b) + load(nodes, at, WIDTH))


@kernel
def _gather(
    x: np.ndarray,
    cells: tuple[int, ...],
    offsets: np.ndarray,
    potential: np.ndarray,
    force: np.ndarray,
    start: int,
    stop: int,
) -> None:
    has_i = len(cells) == 3
    rows, columns = cells[-2] + WIDTH - 1, cells[-1] + WIDTH - 1
    for particle in range(start, stop):
        i, i_shares, i_slopes = _cloud(x[0, particle] + offsets[0], cells[0])
        j, j_shares, j_slopes = _cloud(x[-2, particle] + offsets[-2], cells[-2])
        k, k_shares, k_slopes = _cloud(x[-1, particle] + offsets[-1], cells[-1])
        along_i = along_j = along_k = zeros(WIDTH)  # each still to be summed over k
        for a in range(WIDTH if has_i else 1):
            value = slope = zeros(WIDTH)
            for b in range(WIDTH):
                line = load(potential, (((i + a) * rows if has_i else 0) + j + b) * columns + k, WIDTH)
                value = line * lane(j_shares, b) + value
                slope = line * lane(j_slopes, b) + slope
            share = lane(i_shares, a) if has_i else np.float32(1)
            along_i = value * lane(i_slopes, a) + along_i
            along_j = slope * share + along_j
            along_k = value * share + along_k
        if has_i:
            force[0, particle] = -_total(along_i * k_shares)
        force[-2, particle] = -_total(along_j * k_shares)
        force[-1, particle] = -_total(along_k * k_slopes)
