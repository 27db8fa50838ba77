"""What surrounds each particle of a preview: means over its neighbours, weighted by 1 − r² / RADIUS².

Lengths are in mean particle spacings.
"""

from itertools import pairwise

import numba
import numpy as np

from ...numerics.threads import parallel_map

RADIUS = 0.8
MOST_IN_CELL = 24  # a fuller cell is sampled evenly, so a dense halo costs no more a particle than a loose one
PLANES_A_TASK = 4

# The columns of the result. An offset or a velocity is the neighbours' less the particle's own.
WEIGHT = 0  # summed, the particle's own included
INNER_WEIGHT = 1  # the same within half the radius
SQUARED_SPEED = 2
EXPANSION = 3  # offset · velocity, with the offset in radii
FIRST_VALUE = 4
SECOND_VALUE = 5
OFFSET = 6  # three columns, in radii
VELOCITY = 9  # three columns
COLUMNS = 12


def surroundings(positions: np.ndarray, velocities: np.ndarray, values: np.ndarray, size: float) -> np.ndarray:
    """(N, COLUMNS), for `positions` (N, 3) in [0, size), their `velocities` (N, 3) and any two `values` (N, 2)."""
    cells = int(size / RADIUS)
    if cells < 3:
        raise ValueError(f"a box of {size:g} particles a side is too small to have neighbourhoods")
    rows, starts, particles = _sort_by_cell(positions, velocities, values, cells, size)
    means = np.empty((len(positions), COLUMNS), np.float32)
    edges = [*range(0, cells, PLANES_A_TASK), cells]
    width = np.float32(size / RADIUS)
    parallel_map(lambda planes: _average(particles, rows, starts, cells, width, *planes, means), pairwise(edges))
    return means


@numba.njit(cache=True, nogil=True)
def _sort_by_cell(
    positions: np.ndarray, velocities: np.ndarray, values: np.ndarray, cells: int, size: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows in order of cell, each cell's start, and the particles (N, 8) in that order, with lengths in radii."""
    cell_of = np.zeros(len(positions), np.int64)
    starts = np.zeros(cells**3 + 2, np.int32)
    for row in range(len(positions)):
        for axis in range(3):
            cell_of[row] = cell_of[row] * cells + min(int(positions[row, axis] * (cells / size)), cells - 1)
        starts[cell_of[row] + 2] += 1
    for cell in range(2, len(starts)):
        starts[cell] += starts[cell - 1]
    rows = np.empty(len(positions), np.int32)
    particles = np.empty((len(positions), 8), np.float32)
    for row in range(len(positions)):
        place = starts[cell_of[row] + 1]
        starts[cell_of[row] + 1] += 1
        rows[place] = row
        for axis in range(3):
            particles[place, axis] = positions[row, axis] / RADIUS
            particles[place, 3 + axis] = velocities[row, axis]
        particles[place, 6] = values[row, 0]
        particles[place, 7] = values[row, 1]
    return rows, starts[:-1], particles


@numba.njit(cache=True, nogil=True, fastmath=True)
def _average(
    particles: np.ndarray,
    rows: np.ndarray,
    starts: np.ndarray,
    cells: int,
    width: np.float32,
    first_plane: int,
    beyond_plane: int,
    means: np.ndarray,
) -> None:
    """Fills the rows of `means` whose particles lie in these planes of cells. `width` is the box's, in radii."""
    # The particles of the 27 cells round one, a row for each quantity so that the sums vectorise.
    near = np.empty((9, 27 * MOST_IN_CELL), np.float32)
    zero, one = np.float32(0), np.float32(1)

    def wrapped(index: int) -> tuple[int, np.float32]:
        if index < 0:
            return index + cells, -width
        if index >= cells:
            return index - cells, width
        return index, zero

    def gather(i: int, j: int, k: int) -> int:
        count = 0
        for plane in range(i - 1, i + 2):
            x, x_shift = wrapped(plane)
            for line in range(j - 1, j + 2):
                y, y_shift = wrapped(line)
                for point in range(k - 1, k + 2):
                    z, z_shift = wrapped(point)
                    cell = np.uint64((x * cells + y) * cells + z)
                    held = starts[cell + np.uint64(1)] - starts[cell]
                    stands_for = max(np.float32(held) / np.float32(MOST_IN_CELL), one)
                    for number in range(min(held, MOST_IN_CELL)):
                        place = np.uint64(starts[cell] + int((number + 0.5) * stands_for))
                        slot = np.uint64(count)
                        near[0, slot] = particles[place, 0] + x_shift
                        near[1, slot] = particles[place, 1] + y_shift
                        near[2, slot] = particles[place, 2] + z_shift
                        for column in range(3, 8):
                            near[column, slot] = particles[place, column]
                        near[8, slot] = stands_for
                        count += 1
        return count

    for cell in range(first_plane * cells**2, beyond_plane * cells**2):
        if starts[cell] == starts[cell + 1]:
            continue
        count = gather(cell // cells**2, cell // cells % cells, cell % cells)
        for place in range(starts[cell], starts[cell + 1]):
            x, y, z = particles[place, 0], particles[place, 1], particles[place, 2]
            vx, vy, vz = particles[place, 3], particles[place, 4], particles[place, 5]
            total = inner = speed = expansion = first = second = zero
            sum_x = sum_y = sum_z = sum_vx = sum_vy = sum_vz = zero
            for slot in range(count):
                dx, dy, dz = near[0, slot] - x, near[1, slot] - y, near[2, slot] - z
                dvx, dvy, dvz = near[3, slot] - vx, near[4, slot] - vy, near[5, slot] - vz
                squared = dx * dx + dy * dy + dz * dz
                weight = max(one - squared, zero) * near[8, slot]
                total += weight
                inner += max(one - np.float32(4) * squared, zero) * near[8, slot]
                speed += weight * (dvx * dvx + dvy * dvy + dvz * dvz)
                expansion += weight * (dx * dvx + dy * dvy + dz * dvz)
                first += weight * near[6, slot]
                second += weight * near[7, slot]
                sum_x += weight * dx
                sum_y += weight * dy
                sum_z += weight * dz
                sum_vx += weight * dvx
                sum_vy += weight * dvy
                sum_vz += weight * dvz
            row = rows[place]
            means[row, WEIGHT] = max(total, one)  # a sample may have missed the particle itself
            means[row, INNER_WEIGHT] = inner
            sums = (speed, expansion, first, second, sum_x, sum_y, sum_z, sum_vx, sum_vy, sum_vz)
            for column in range(len(sums)):
                means[row, SQUARED_SPEED + column] = sums[column] / means[row, WEIGHT]
