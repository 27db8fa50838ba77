"""The moves that a chain may propose. Each changes a point of the unit cube in place."""

import math

import numpy as np

from ....specs.units import MAX_HALOS
from ..shear import (
    ANGLE,
    AXIS_RATIO,
    CONCENTRATION,
    HALO_VALUES,
    MASS,
    X,
    Y,
    compiled,
)
from .arcs import arc_density, beside_an_arc
from .state import COUNT, NFW_ODDS, NOISE, SKY, STATE_SHAPE, Target, attempt, copy_state

SCAN = 48  # cells along a side of the map that guides the smaller halos' jumps


@compiled
def choose(free: np.ndarray, count: int) -> tuple[int, int]:
    """A row, and a column of it that the priors leave free. X stands for the position, which moves most often."""
    if free[SKY, COUNT] and np.random.random() < 0.25:
        return SKY, COUNT
    for _ in range(50):
        row = SKY if count == 0 or np.random.random() < 0.1 else int(np.random.random() * count)
        column = X if row != SKY and np.random.random() < 0.5 else int(np.random.random() * HALO_VALUES)
        column = X if row != SKY and column == Y else column
        if free[row, column] or (row != SKY and column == X and free[row, Y]):
            return row, column
    return SKY, NOISE


@compiled
def propose(point: np.ndarray, row: int, column: int, count: int, step: float) -> bool:
    """Changes `point` by a symmetric move. Returns whether it was a local step, whose size may be tuned."""
    is_position = row != SKY and column == X
    draw = np.random.random()
    if row == SKY and column != NOISE:
        point[row, column] = np.random.random()
        # Halos that are not there follow their priors. Another profile suits another mass.
        for halo in range(MAX_HALOS):
            for other in range(HALO_VALUES):
                if halo >= count or (column == NFW_ODDS and halo == 0 and other > Y and draw < 0.5):
                    point[halo, other] = np.random.random()
        return False
    if is_position and draw < 0.06 and count > 1:
        partner = (row + 1 + int(np.random.random() * (count - 1))) % count
        for other in range(HALO_VALUES if min(row, partner) > 0 else 2):
            point[row, other], point[partner, other] = point[partner, other], point[row, other]
        return False
    if draw < (0.3 if is_position else 0.1):
        for other in range(HALO_VALUES):
            if other == column or (is_position and (other == Y or draw < 0.15)):
                point[row, other] = np.random.random()
        return False
    size = step * math.exp(np.random.standard_normal())
    axes = 2 if is_position else 1
    for other in range(column, column + axes):
        moved = (point[row, other] + size * np.random.standard_normal()) % 2
        point[row, other] = min(moved, 2 - moved)
    return True


@compiled
def leap(point: np.ndarray, history: np.ndarray) -> None:
    """Moves all the main halo's values along the difference of two of its past states (ter Braak and Vrugt 2008).

    So the move follows the ridges on which position, mass and shape trade off, and at full length it joins two peaks.
    """
    start, end = int(np.random.random() * len(history)), int(np.random.random() * len(history))
    length = 1.0 if np.random.random() < 0.15 else 0.1 ** np.random.random()
    for column in range(HALO_VALUES):
        difference = history[end, column] - history[start, column]
        if column == ANGLE:
            difference -= round(difference)
        point[0, column] = (point[0, column] + length * difference) % 1


@compiled
def nudge(point: np.ndarray, row: int) -> None:
    """Moves a small halo and changes its mass, by a step of any size from 4 px to 130 px in a competition's sky.

    A tuned step suits the plain of its posterior, and would never explore a peak.
    """
    size = 0.001 * 30 ** np.random.random()
    for column in (X, Y):
        point[row, column] = (point[row, column] + size * np.random.standard_normal()) % 1
    point[row, MASS] = (point[row, MASS] + 20 * size * np.random.standard_normal()) % 1


@compiled
def switch_profile(point: np.ndarray) -> None:
    """Tries the other profile, with new shapes, and a mass near the present one. The move is symmetric."""
    point[SKY, NFW_ODDS] = (point[SKY, NFW_ODDS] + 0.5) % 1
    point[0, MASS] = (point[0, MASS] + 0.15 * np.random.standard_normal()) % 1
    for halo in range(MAX_HALOS):
        for column in (CONCENTRATION, AXIS_RATIO, ANGLE):
            point[halo, column] = np.random.random()


@compiled
def is_idle(column: int, is_nfw: bool) -> bool:
    """Whether a halo's value belongs to the other profile."""
    return column in (AXIS_RATIO, ANGLE) if is_nfw else column == CONCENTRATION


@compiled
def scan(
    target: Target, point: np.ndarray, values: np.ndarray, shears: np.ndarray, sides: np.ndarray, guide: np.ndarray
) -> None:
    """Fills `guide` with a chance for each cell, which is high where a second halo would fit.

    A small halo's posterior is a few narrow peaks over a plain, and a blind jump seldom lands on one.
    """
    trial = np.empty(STATE_SHAPE)
    fits = np.empty(len(guide))
    copy_state(point, trial)
    # The third halo waits in a corner, or it would hide the peak that it sits on.
    trial[2, X], trial[2, Y], trial[2, MASS] = 0, 0, 0
    trial[1, MASS] = 0.5
    best = -1e30
    for cell in range(len(guide)):
        trial[1, X], trial[1, Y] = (cell // SCAN + 0.5) / SCAN, (cell % SCAN + 0.5) / SCAN
        fits[cell] = attempt(target, trial, values, shears, sides)
        best = max(best, fits[cell])
        guide[cell] = 0
    for power in (1.0, 0.5, 0.25, 0.0):
        total = 0.0
        for fit in fits:
            total += math.exp(power * (fit - best))
        for cell in range(len(guide)):
            guide[cell] += math.exp(power * (fits[cell] - best)) / (4 * total)


@compiled
def _cell(x: float, y: float) -> int:
    return min(int(x * SCAN), SCAN - 1) * SCAN + min(int(y * SCAN), SCAN - 1)


@compiled
def jump(point: np.ndarray, row: int, guide: np.ndarray, cumulative: np.ndarray) -> float:
    """Moves a halo to a cell that `guide` draws. Returns the log of Hastings's ratio."""
    old = _cell(point[row, X], point[row, Y])
    drawn = np.random.random()
    new, beyond = 0, len(guide) - 1
    while new < beyond:
        middle = (new + beyond) // 2
        if cumulative[middle] < drawn:
            new = middle + 1
        else:
            beyond = middle
    point[row, X], point[row, Y] = (new // SCAN + np.random.random()) / SCAN, (new % SCAN + np.random.random()) / SCAN
    return math.log(guide[old] / guide[new])


@compiled
def arc_jump(
    point: np.ndarray, row: int, guide: np.ndarray, cumulative: np.ndarray, arcs: np.ndarray, radius: float
) -> float:
    """As `jump`, but half the time to the side of an arc. `radius` is the halo's Einstein radius in px."""
    old_x, old_y = point[row, X], point[row, Y]
    if np.random.random() < 0.5:
        jump(point, row, guide, cumulative)
    else:
        x, y = beside_an_arc(arcs, radius)
        if not (0 <= x <= 1 and 0 <= y <= 1):
            return 0.0
        point[row, X], point[row, Y] = x, y
    x, y = point[row, X], point[row, Y]
    back = guide[_cell(old_x, old_y)] * len(guide) + arc_density(arcs, radius, old_x, old_y)
    forth = guide[_cell(x, y)] * len(guide) + arc_density(arcs, radius, x, y)
    return math.log(back / forth)
