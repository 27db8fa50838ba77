"""The short-range half of the P³M force, and the Green's function that leaves the mesh the other half.

The mesh gives each particle the pull of a cloud of density ∝ (1 − r²/c²)², where c is the cutoff. Beyond c that is
Newton's pull exactly, so only closer pairs lack anything. Lengths are in mesh cells.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import spherical_jn

from ...numerics.kernels import fastmath_inner_kernel, fastmath_kernel, kernel
from ...numerics.threads import parallel_map
from ..fourier import mesh_green, wavevectors
from .tree import LEAF_PARTICLES, Tree, build_tree

CUTOFF_CELLS = 4.5
SOFTENING_SPACINGS = 0.125  # of the mean distance between particles
GROUP_PARTICLES = 64  # at most this many neighbours share one list of sources
GROUPS_PER_TASK = 256
OPENING = 0.7  # a clump pulls as one point if its diagonal is under this share of its distance
CLUMP_SPACINGS = 0.7  # and under this many particle spacings, so that a smooth early box is summed pair by pair
LIST_LENGTH = 2048  # sources that are summed at a time, which fit the fastest cache
LANES = 32  # a list is padded to a multiple of this, so that its sum is all in vector instructions


class PairLaw(NamedTuple):
    size: float  # of the periodic box
    cutoff: float
    softening: float  # the radius of a particle, which is a uniform ball
    largest_clump: float  # the longest diagonal of a clump that may pull as one point
    strength: float  # a particle pulls with strength / r²

    @classmethod
    def of(cls, cells: int, n_particles: int) -> "PairLaw":
        spacing = cells / n_particles ** (1 / 3)
        softening = SOFTENING_SPACINGS * spacing
        # On a very fine mesh the clouds would be smaller than the particles.
        cutoff = max(CUTOFF_CELLS, 3 * softening)
        if cutoff >= cells:
            raise ValueError(f"p3m needs a mesh of more than {cutoff:g} cells a side, the reach of its pairs")
        return cls(float(cells), cutoff, softening, CLUMP_SPACINGS * spacing, spacing**3 / (4 * np.pi))


def long_range_green(cells: int, n_particles: int, cutoff: float) -> np.ndarray:
    """`mesh_green` for clouds of radius `cutoff`, whose transform is 105 j₃(kc) / (kc)³.

    It divides out what the mesh does to a mode: the cloud-in-cell window, twice, and the four-point difference.
    """
    green = mesh_green(cells, n_particles)
    kx, ky, kz = wavevectors(cells, cells)
    table = np.linspace(1e-3, np.sqrt(3) * np.pi * cutoff, 4096)
    cloud = 105 * spherical_jn(3, table) / table**3
    for plane, k in enumerate(kx):
        vector = k, ky[0], kz[0]
        k_squared = sum(part**2 for part in vector)
        slopes = [(8 * np.sin(part) - np.sin(2 * part)) / 6 for part in vector]
        along = sum(part * slope for part, slope in zip(vector, slopes, strict=True))
        slope_squared = sum(slope**2 for slope in slopes)
        factor = np.interp(np.sqrt(k_squared) * cutoff, table, cloud) * along / np.maximum(slope_squared, 1e-9)
        for part in vector:
            # Hockney and Eastwood's optimal form, less the aliases of the cloud, which has little power there.
            factor *= np.sinc(part / (2 * np.pi)) ** 4 / (1 - 2 / 3 * np.sin(part / 2) ** 2) ** 2
        green[plane] *= factor
    return green


def kick_pairs(particles: np.ndarray, kick: float, law: PairLaw) -> None:
    """Adds `kick` × the short-range force to the momenta of `particles` (N, 6).

    Each particle's sum is made by one thread, in the tree's order, so it does not depend on the thread count.
    """
    tree = build_tree(particles[:, :3], law.size)
    groups = _groups(tree)
    tasks = [groups[start : start + GROUPS_PER_TASK] for start in range(0, len(groups), GROUPS_PER_TASK)]

    def kick_task(task: np.ndarray) -> None:
        sources = np.zeros((4, LIST_LENGTH + LANES), np.float32)
        pull = np.zeros((GROUP_PARTICLES, 3), np.float32)
        _kick_groups(tree, task, law, float(kick), particles, sources, pull)

    parallel_map(kick_task, tasks)


@kernel
def _groups(tree: Tree) -> np.ndarray:
    """The largest nodes of at most GROUP_PARTICLES, which together hold every particle once."""
    groups = []
    node = 0
    while node < len(tree.after):
        if tree.first[tree.after[node]] - tree.first[node] <= GROUP_PARTICLES:
            groups.append(node)
            node = tree.after[node]
        else:
            node += 1
    return np.array(groups)


@fastmath_kernel
def _kick_groups(
    tree: Tree,
    groups: np.ndarray,
    law: PairLaw,
    kick: float,
    particles: np.ndarray,
    sources: np.ndarray,
    pull: np.ndarray,
) -> None:
    for group in groups:
        count = np.int64(0)  # a plain 0 would have what takes it compiled twice
        # The periodic images of the box that lie within reach.
        low, high = tree.low[group], tree.high[group]
        for i in range(-1 if low[0] < law.cutoff else 0, 2 if high[0] + law.cutoff > law.size else 1):
            for j in range(-1 if low[1] < law.cutoff else 0, 2 if high[1] + law.cutoff > law.size else 1):
                for k in range(-1 if low[2] < law.cutoff else 0, 2 if high[2] + law.cutoff > law.size else 1):
                    shift = np.float32(i * law.size), np.float32(j * law.size), np.float32(k * law.size)
                    count = _list_sources(tree, group, shift, law, sources, count, pull)
        _add_pull(tree, group, law, sources, count, pull)
        begin = tree.first[group]
        for place in range(begin, tree.first[tree.after[group]]):
            for axis in range(3):
                particles[tree.rows[place], 3 + axis] += kick * law.strength * pull[place - begin, axis]
                pull[place - begin, axis] = 0


@fastmath_inner_kernel
def _list_sources(
    tree: Tree,
    group: int,
    shift: tuple[np.float32, np.float32, np.float32],
    law: PairLaw,
    sources: np.ndarray,
    count: int,
    pull: np.ndarray,
) -> int:
    """Appends what pulls on `group`, in one image of the box, to the `count` columns of x, y, z and mass in `sources`.

    A full list is summed into `pull` and begun again. Returns the new count.
    """
    points, first, after, low, high = tree.points, tree.first, tree.after, tree.low, tree.high
    zero = np.float32(0)
    reach = np.float32(law.cutoff**2)
    largest_clump = np.float32(law.largest_clump**2)
    group_low = low[group, 0] - shift[0], low[group, 1] - shift[1], low[group, 2] - shift[2]
    group_high = high[group, 0] - shift[0], high[group, 1] - shift[1], high[group, 2] - shift[2]
    node = np.uint64(0)
    while node < len(after):
        # These three lengths are squared.
        gap = diagonal = distance = zero
        for axis in range(3):
            gap += max(low[node, axis] - group_high[axis], group_low[axis] - high[node, axis], zero) ** 2
        beyond = np.uint64(after[node])
        if gap >= reach:
            node = beyond
            continue
        for axis in range(3):
            centre = tree.centre[node, axis]
            diagonal += (high[node, axis] - low[node, axis]) ** 2
            distance += max(centre - group_high[axis], group_low[axis] - centre, zero) ** 2
        if diagonal < min(largest_clump, np.float32(OPENING**2) * distance):
            for axis in range(3):
                sources[axis, count] = tree.centre[node, axis] + shift[axis]
            sources[3, count] = first[beyond] - first[node]
            count += 1
            node = beyond
        else:
            if beyond == node + np.uint64(1):
                for place in range(np.uint64(first[node]), np.uint64(first[beyond])):
                    distance = zero
                    for axis in range(3):
                        point = points[axis, place]
                        distance += max(point - group_high[axis], group_low[axis] - point, zero) ** 2
                        sources[axis, np.uint64(count)] = point + shift[axis]
                    sources[3, np.uint64(count)] = 1
                    count += 1 if distance < reach else 0
            node += np.uint64(1)
        if count > LIST_LENGTH - LEAF_PARTICLES:
            _add_pull(tree, group, law, sources, count, pull)
            count = 0
    return count


@fastmath_inner_kernel
def _add_pull(tree: Tree, group: int, law: PairLaw, sources: np.ndarray, count: int, pull: np.ndarray) -> None:
    """Σ m r [1/r³ − (35 − 42 r²/c² + 15 r⁴/c⁴) / 8c³]: a point's pull less its cloud's, for r up to the cutoff c."""
    padded = (count + LANES - 1) // LANES * LANES
    for source in range(count, padded):
        sources[3, source] = 0
    nearest, reach = np.float32(law.softening**2), np.float32(law.cutoff**2)
    constant = np.float32(35 / 8 / law.cutoff**3)
    linear = np.float32(-42 / 8 / law.cutoff**5)
    quadratic = np.float32(15 / 8 / law.cutoff**7)
    begin = tree.first[group]
    for place in range(begin, tree.first[tree.after[group]]):
        x, y, z = tree.points[0, place], tree.points[1, place], tree.points[2, place]
        fx = fy = fz = np.float32(0)
        for source in range(padded):
            dx, dy, dz = sources[0, source] - x, sources[1, source] - y, sources[2, source] - z
            squared = dx * dx + dy * dy + dz * dz
            squared = squared if squared > nearest else nearest
            cloud = constant + squared * (linear + squared * quadratic)
            weight = sources[3, source] * (np.float32(1) / (squared * np.sqrt(squared)) - cloud)
            weight = weight if squared < reach else np.float32(0)
            fx += weight * dx
            fy += weight * dy
            fz += weight * dz
        pull[place - begin, 0] += fx
        pull[place - begin, 1] += fy
        pull[place - begin, 2] += fz
