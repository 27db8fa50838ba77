"""The numbers behind the pictures of a box: a slice through it, and the clustering of its halos."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import finufft
import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from ....store.box import Box
from ....store.snapshot import Snapshot, pieces, take
from .catalogue import LARGE

MOST_PIXELS = 128  # along a side of a slice; a larger box shows one corner
HIGHEST_MODE = 24  # of a power spectrum, in waves across the box
K_BINS = 10
POWER_COLUMNS = ["k", "power_true", "power_pred", "shot_true", "shot_pred", "correlation", "n_modes"]


def box_table(boxes: Sequence[Box], numbers: Sequence[int]) -> pd.DataFrame:
    """`redshift` is that of the input. Completeness, purity and scatter are of the halos above `large_mass`."""
    return pd.DataFrame(
        {
            "box": number,
            "size": box.size,
            "spacing": box.spacing,
            "particle_mass": box.particle_mass,
            "large_mass": (LARGE + 0.5) * box.particle_mass,
            "redshift": box.redshift,
        }
        for number, box in zip(numbers, boxes, strict=True)
    )


@dataclass(frozen=True)
class Slice:
    """A plane of voxels through the middle of a box, across its x axis."""

    pixels: pd.DataFrame  # x, y, z of each voxel's centre, and the field there
    rows: np.ndarray  # of the particle that is nearest to each

    @classmethod
    def of(cls, particles: Snapshot, field: np.ndarray) -> "Slice":
        """`field` is (n, n, n), over the whole box."""
        size = particles.box.size
        side = min(len(field), MOST_PIXELS)
        plane = len(field) // 2
        voxel = size / len(field)
        y, z = ((np.indices((side, side)) + 0.5) * voxel).reshape(2, -1)
        pixels = pd.DataFrame({"x": (plane + 0.5) * voxel, "y": y, "z": z})
        rows, positions = [], []
        for piece in pieces(particles.box.n_particles):
            of_piece = take(particles.positions, piece)
            near = np.flatnonzero(abs(of_piece[:, 0] - pixels["x"][0]) < 2 * particles.box.spacing)
            rows.append(near + piece.start)
            positions.append(of_piece[near].astype(float) % size)
        tree = KDTree(np.concatenate(positions), boxsize=size)  # pyright: ignore[reportCallIssue, reportArgumentType]
        _, nearest = tree.query(pixels.to_numpy())
        return cls(pixels.assign(field=field[plane, :side, :side].ravel()), np.concatenate(rows)[nearest])


@dataclass(frozen=True)
class HaloPositions:
    """Of one box, each (n, 3) in Mpc/h."""

    size: float
    true: np.ndarray
    predicted: np.ndarray


def halo_power(boxes: Sequence[HaloPositions]) -> pd.DataFrame:
    """P(k) = V |δ_k|² of the true and of the predicted halos, in (Mpc/h)³, with δ_k = Σ exp(−i k·x) / n.

    Each halo counts once, and the shot noise V / n is left in. `correlation` is the cross power over the root of the
    two powers. `n_modes` counts the independent waves of all the boxes, so that a power's own scatter is P / √n_modes.
    A box with no true or no predicted halo has no δ_k, and is left out.
    """
    filled = [box for box in boxes if len(box.true) and len(box.predicted)]
    if not filled:
        return pd.DataFrame(columns=POWER_COLUMNS, dtype=float)
    waves = pd.concat([pd.DataFrame(_waves(box)) for box in filled], ignore_index=True)
    grouped = waves.groupby(pd.cut(waves["k"].apply(np.log), K_BINS), observed=True)
    means = grouped.mean()
    correlation = means.pop("cross") / np.sqrt(means["power_true"] * means["power_pred"])
    return means.assign(correlation=correlation, n_modes=grouped.size() // 2).reset_index(drop=True)


def _waves(box: HaloPositions) -> Mapping[str, np.ndarray]:
    count = 2 * HIGHEST_MODE + 1
    number = np.linalg.norm(np.indices((count,) * 3) - HIGHEST_MODE, axis=0)
    kept = (number > 0) & (number <= HIGHEST_MODE)

    def contrast(positions: np.ndarray) -> np.ndarray:
        x, y, z = np.ascontiguousarray(positions.T, float) * (2 * np.pi / box.size)
        weights = np.full(len(positions), 1 / len(positions), complex)
        return finufft.nufft3d1(x, y, z, weights, (count,) * 3, isign=-1, eps=1e-6, nthreads=1)[kept]

    true = contrast(box.true)
    predicted = contrast(box.predicted)
    volume = box.size**3
    return {
        "k": number[kept] * 2 * np.pi / box.size,
        "power_true": volume * abs(true) ** 2,
        "power_pred": volume * abs(predicted) ** 2,
        "shot_true": np.full(len(true), volume / len(box.true)),
        "shot_pred": np.full(len(true), volume / len(box.predicted)),
        "cross": volume * np.real(true * predicted.conj()),
    }
