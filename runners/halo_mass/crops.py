"""Training examples: random crops of periodic boxes, each under one of the 48 symmetries of the cube."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numba
import numpy as np

# (axes, signs): the new axis i runs along the old axis axes[i], backwards if signs[i] is −1.
SYMMETRIES = [
    (np.array(axes), np.array(signs))
    for axes in itertools.permutations(range(3))
    for signs in itertools.product((1, -1), repeat=3)
]


@dataclass(frozen=True)
class LabelledBox:
    field: np.ndarray  # (n, n, n, component)
    labels: np.ndarray  # (n, n, n) log masses; NaN where there is none to learn from


def voxel_labels(chunks: Iterable[tuple[np.ndarray, np.ndarray]], voxels: int, rng: np.random.Generator) -> np.ndarray:
    """Gives each voxel the label of one of its particles, at random. A chunk is their voxels and their log masses."""
    labels = np.full(voxels**3, np.nan, np.float32)
    seen = np.zeros(voxels**3, np.int32)
    for voxel_of, log_mass in chunks:
        _replace_at_random(labels, seen, voxel_of, log_mass, rng.random(len(voxel_of), np.float32))
    return labels.reshape((voxels,) * 3)


@numba.njit(cache=True, nogil=True)
def _replace_at_random(
    labels: np.ndarray, seen: np.ndarray, voxel_of: np.ndarray, log_mass: np.ndarray, draws: np.ndarray
) -> None:
    """A voxel's nth particle takes it with probability 1 / n, which leaves all equally likely."""
    for row, voxel in enumerate(voxel_of):
        seen[voxel] += 1
        if draws[row] * seen[voxel] < 1:
            labels[voxel] = log_mass[row]


def turn(field: np.ndarray, symmetry: int, is_vector: Sequence[bool]) -> np.ndarray:
    """A whole periodic field (n, n, n, component) under one of SYMMETRIES."""
    turned = np.empty_like(field)
    cut(field, np.zeros(3, np.int64), 1, *SYMMETRIES[symmetry], np.flatnonzero(is_vector)[::3].copy(), turned)
    return turned


def turn_voxels(voxels: np.ndarray, side: int, symmetry: int) -> np.ndarray:
    """Where `turn` takes each of these flat indices."""
    old = np.unravel_index(voxels, (side,) * 3)
    new = [old[axis] if sign > 0 else side - 1 - old[axis] for axis, sign in zip(*SYMMETRIES[symmetry], strict=True)]
    return (new[0] * side + new[1]) * side + new[2]


@dataclass(frozen=True)
class CropShape:
    """A crop holds `per_side`³ images of side `size`, whose centres are `stride` voxels apart."""

    size: int
    stride: int
    per_side: int


class Batch(NamedTuple):
    crops: np.ndarray  # (crop, side, side, side, component)
    labels: np.ndarray  # (crop, per_side, per_side, per_side): the log masses at their images' centres


class Crops:
    """Draws crops of these boxes at random."""

    def __init__(
        self,
        boxes: Sequence[LabelledBox],
        is_vector: Sequence[bool],
        shape: CropShape,
        wanted: Callable[[np.ndarray], np.ndarray],
    ) -> None:
        self.boxes = boxes
        self.size = shape.size
        self.stride = shape.stride
        self.per_side = shape.per_side
        self.vector_starts = np.flatnonzero(is_vector)[::3].copy()
        # A lone image can go straight to a wanted label. A crop placed so would favour large halos.
        anchors = [np.flatnonzero(wanted(box.labels) if self.per_side == 1 else ~np.isnan(box.labels)) for box in boxes]
        self.anchors = np.concatenate(anchors).astype(np.int32)
        self.box_ends = np.cumsum([len(box) for box in anchors])

    def draw(self, count: int, rng: np.random.Generator) -> Batch:
        side = self.size + self.stride * (self.per_side - 1)
        crops = np.empty((count, side, side, side, self.boxes[0].field.shape[-1]), np.float32)
        labels = np.empty((count, *(self.per_side,) * 3, 1), np.float32)
        for crop, crop_labels in zip(crops, labels, strict=True):
            anchor = rng.integers(len(self.anchors))
            box = self.boxes[int(np.searchsorted(self.box_ends, anchor, side="right"))]
            place = np.array(np.unravel_index(self.anchors[anchor], box.labels.shape))
            first_centre = place - self.stride * rng.integers(self.per_side, size=3)
            axes, signs = SYMMETRIES[rng.integers(len(SYMMETRIES))]
            cut(box.field, first_centre - self.size // 2, 1, axes, signs, self.vector_starts, crop)
            cut(box.labels[..., None], first_centre, self.stride, axes, signs, self.vector_starts[:0], crop_labels)
        return Batch(crops, labels[..., 0])


@numba.njit(cache=True, nogil=True)
def cut(
    field: np.ndarray,
    corner: np.ndarray,
    stride: int,
    axes: np.ndarray,
    signs: np.ndarray,
    vector_starts: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fills the cube `out` from a periodic field under a symmetry, which turns each vector's components too."""
    n, side, components = len(field), len(out), field.shape[3]
    source, factor = np.empty(components, np.uint64), np.empty(components, np.float32)
    for component in range(components):
        source[component], factor[component] = component, 1
    # For each old axis and each step along it: the offset in `field`, and the offset in `out`.
    reads, writes = np.empty((3, side), np.uint64), np.empty((3, side), np.uint64)
    for new in range(3):
        old = axes[new]
        for start in vector_starts:
            source[start + new], factor[start + new] = start + old, signs[new]
        for step in range(side):
            reads[old, step] = (corner[old] + stride * step) % n * (n * n, n, 1)[old] * components
            writes[old, step] = (step if signs[new] > 0 else side - 1 - step) * (side * side, side, 1)[new] * components
    flat_field, flat_out = field.reshape(-1), out.reshape(-1)
    for i in range(side):
        for j in range(side):
            for component in range(components):
                read = reads[0, i] + reads[1, j] + source[component]
                write = writes[0, i] + writes[1, j] + np.uint64(component)
                for k in range(side):
                    flat_out[write + writes[2, k]] = factor[component] * flat_field[read + reads[2, k]]
