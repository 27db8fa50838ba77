"""Markov chains over a sky's halos.

A state is a point of the unit cube, (ROWS, HALO_VALUES): a row for each halo, and one for the sky. Each prior is a
table of quantiles that turns a coordinate into a value, so every prior is uniform here and only the likelihood decides
a move.
"""

import math
from typing import NamedTuple

import numpy as np

from ....specs.units import MAX_HALOS
from ..shear import (
    ANGLE,
    AXIS_RATIO,
    CONCENTRATION,
    CORED,
    HALO_VALUES,
    ISOTHERMAL,
    MASS,
    NFW,
    X,
    Y,
    compiled,
    halo_shear,
    isothermal_strength,
    log_likelihood,
)
from .arcs import ARCS, arc_density, beside_an_arc, find_arcs
from .competition import competition_log_likelihood, lost_share

ROWS = MAX_HALOS + 1
STATE_SHAPE = (ROWS, HALO_VALUES)
SKY = MAX_HALOS  # the row of the sky's own values, which are
NOISE, NFW_ODDS, COUNT, COMPETITION_ODDS = range(4)
# The count is rounded down. Where their odds are above 0, the profile is NFW, and the shapes are the competition's.
MAX_SHRINKS = 60
SCAN = 48  # cells along a side of the map that guides the smaller halos' jumps
HISTORY = 512  # past states of the main halo that each temperature keeps, for leaps
LEAST_HISTORY = 16
# The shares of a physical model's steps that leap, and that try the other profile.
LEAP_SHARE = 0.2
SWITCH_SHARE = 0.06


class Target(NamedTuple):
    galaxies: np.ndarray
    efficiency: np.ndarray
    quantiles: np.ndarray  # (ROWS, HALO_VALUES, steps + 1)
    scales: np.ndarray  # from lens_scales
    form: int
    is_physical: bool
    core_variance: float


def workspace(target: Target) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Empty `values`, `shears` and `sides` for `attempt`."""
    values = np.zeros((2, *STATE_SHAPE))
    shears = np.zeros((MAX_HALOS, 2, 3, target.galaxies.shape[1]), np.float32)
    sides = np.zeros((2, MAX_HALOS), np.int64)
    return values, shears, sides


@compiled
def attempt(target: Target, point: np.ndarray, values: np.ndarray, shears: np.ndarray, sides: np.ndarray) -> float:
    """The log likelihood at `point`, whose values go into values[1]. values[0] are those of the chain's present state.

    Only a changed halo's shear is computed, into the spare side of `shears` (halo, side, 3, N). sides[0] says which
    side holds each halo's present shear, and sides[1] which holds its new one.
    """
    steps = target.quantiles.shape[2] - 1
    for row in range(ROWS):
        for column in range(HALO_VALUES):
            place = point[row, column] * steps
            step = min(int(place), steps - 1)
            low = target.quantiles[row, column, step]
            values[1, row, column] = low + (place - step) * (target.quantiles[row, column, step + 1] - low)
    is_nfw = values[1, SKY, NFW_ODDS] > 0
    physical_profile = NFW if is_nfw else ISOTHERMAL
    profile = physical_profile if target.is_physical else CORED
    for halo in range(MAX_HALOS):
        is_there = halo < int(values[1, SKY, COUNT])
        changed = is_there != (halo < int(values[0, SKY, COUNT]))
        if is_there:
            changed |= is_nfw != (values[0, SKY, NFW_ODDS] > 0)
            for column in range(HALO_VALUES):
                changed |= values[0, halo, column] != values[1, halo, column]
        side = sides[1, halo] = sides[0, halo] ^ changed
        if changed and is_there:
            halo_shear(target.galaxies, values[1, halo], profile, target.scales, shears[halo, side])
        elif changed:
            shears[halo, side].fill(0)
    a, b, c = shears[0, sides[1, 0]], shears[1, sides[1, 1]], shears[2, sides[1, 2]]
    noise = values[1, SKY, NOISE]
    if values[1, SKY, COMPETITION_ODDS] > 0:
        # The galaxies crowd into what the halos leave of the field. The competition's NFW halos leave all of it.
        lost = 0.0 if is_nfw else lost_share(values[1, : int(values[1, SKY, COUNT])], target.scales)
        crowding = -target.galaxies.shape[1] * math.log1p(-lost)
        return competition_log_likelihood(target.galaxies, a, b, c, noise) + crowding
    return log_likelihood(target.galaxies, target.efficiency, a, b, c, target.form, noise, target.core_variance)


@compiled
def _copy(source: np.ndarray, out: np.ndarray) -> None:
    # Slice assignment takes numba seconds to compile.
    for row in range(ROWS):
        for column in range(HALO_VALUES):
            out[row, column] = source[row, column]


@compiled
def _choose(free: np.ndarray, count: int) -> tuple[int, int]:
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
def _propose(point: np.ndarray, row: int, column: int, count: int, step: float) -> bool:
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
def _leap(point: np.ndarray, history: np.ndarray) -> None:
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
def _nudge(point: np.ndarray, row: int) -> None:
    """Moves a small halo and changes its mass, by a step of any size from 4 px to 130 px in a competition's sky.

    A tuned step suits the plain of its posterior, and would never explore a peak.
    """
    size = 0.001 * 30 ** np.random.random()
    for column in (X, Y):
        point[row, column] = (point[row, column] + size * np.random.standard_normal()) % 1
    point[row, MASS] = (point[row, MASS] + 20 * size * np.random.standard_normal()) % 1


@compiled
def _switch_profile(point: np.ndarray) -> None:
    """Tries the other profile, with new shapes, and a mass near the present one. The move is symmetric."""
    point[SKY, NFW_ODDS] = (point[SKY, NFW_ODDS] + 0.5) % 1
    point[0, MASS] = (point[0, MASS] + 0.15 * np.random.standard_normal()) % 1
    for halo in range(MAX_HALOS):
        for column in (CONCENTRATION, AXIS_RATIO, ANGLE):
            point[halo, column] = np.random.random()


@compiled
def _is_idle(column: int, is_nfw: bool) -> bool:
    """Whether a halo's value belongs to the other profile."""
    return column in (AXIS_RATIO, ANGLE) if is_nfw else column == CONCENTRATION


@compiled
def _scan(
    target: Target, point: np.ndarray, values: np.ndarray, shears: np.ndarray, sides: np.ndarray, guide: np.ndarray
) -> None:
    """Fills `guide` with a chance for each cell, which is high where a second halo would fit.

    A small halo's posterior is a few narrow peaks over a plain, and a blind jump seldom lands on one.
    """
    trial = np.empty(STATE_SHAPE)
    fits = np.empty(len(guide))
    _copy(point, trial)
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
def _jump(point: np.ndarray, row: int, guide: np.ndarray, cumulative: np.ndarray) -> float:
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
def _arc_jump(
    point: np.ndarray, row: int, guide: np.ndarray, cumulative: np.ndarray, arcs: np.ndarray, radius: float
) -> float:
    """As `_jump`, but half the time to the side of an arc. `radius` is the halo's Einstein radius in px."""
    old_x, old_y = point[row, X], point[row, Y]
    if np.random.random() < 0.5:
        _jump(point, row, guide, cumulative)
    else:
        x, y = beside_an_arc(arcs, radius)
        if not (0 <= x <= 1 and 0 <= y <= 1):
            return 0.0
        point[row, X], point[row, Y] = x, y
    x, y = point[row, X], point[row, Y]
    back = guide[_cell(old_x, old_y)] * len(guide) + arc_density(arcs, radius, old_x, old_y)
    forth = guide[_cell(x, y)] * len(guide) + arc_density(arcs, radius, x, y)
    return math.log(back / forth)


@compiled
def run_chain(target: Target, betas: np.ndarray, steps: int, by_slices: bool, seed: int, samples: np.ndarray) -> None:
    """Fills `samples` (kept, ROWS, HALO_VALUES) with values, evenly from the last two thirds of the steps.

    There is one replica for each inverse temperature in `betas`, whose first is 1, and neighbours swap. Burn-in cools
    them from the prior, and tunes the step sizes.
    """
    np.random.seed(seed)
    levels = len(betas)
    burn_in = steps // 3
    kept = 0
    free = np.empty(STATE_SHAPE, np.bool_)
    points = np.empty((levels, ROWS, HALO_VALUES))
    trial = np.empty(STATE_SHAPE)
    for row in range(ROWS):
        for column in range(HALO_VALUES):
            free[row, column] = target.quantiles[row, column, 0] != target.quantiles[row, column, -1]
            for level in range(levels):
                points[level, row, column] = np.random.random()
    # For each replica, what `attempt` works in.
    values = np.zeros((levels, 2, ROWS, HALO_VALUES))
    sides = np.zeros((levels, 2, MAX_HALOS), np.int64)
    shears = np.zeros((levels, MAX_HALOS, 2, 3, target.galaxies.shape[1]), np.float32)
    likelihoods = np.full(levels, -1e30)
    step_sizes = np.full((levels, ROWS, HALO_VALUES), 0.05)
    replica_at = np.arange(levels)
    box = np.empty((2, 2))  # of a slice move: (axis, least or greatest)
    guide = np.empty(SCAN**2)
    cumulative = np.empty(SCAN**2)
    is_guided = False
    history = np.empty((levels, HISTORY, HALO_VALUES))
    remembered = 0
    arcs = np.empty((2 * ARCS, 4))
    has_arcs = target.is_physical and free[1, X] and free[1, Y]
    for step in range(steps):
        cold = replica_at[0]
        if step == 2 * burn_in // 3 and values[cold, 0, SKY, COUNT] >= 2 and not by_slices:
            _scan(target, points[cold], values[cold], shears[cold], sides[cold], guide)
            is_guided = True
            if has_arcs:
                main_shear = shears[cold, 0, sides[cold, 0, 0]]
                find_arcs(target.galaxies, main_shear, target.quantiles[1, :2, :: target.quantiles.shape[2] - 1], arcs)
            total = 0.0
            for cell in range(len(guide)):
                total = cumulative[cell] = total + guide[cell]
        cooling = 0.02 ** max(0.0, 1 - 2 * step / burn_in)
        for level in range(levels):
            replica = replica_at[level]
            point = points[replica]
            count = int(values[replica, 0, SKY, COUNT])
            row, column = _choose(free, count)
            move = np.random.random() if target.is_physical else 1.0
            is_nfw = values[replica, 0, SKY, NFW_ODDS] > 0
            if target.is_physical and row != SKY and _is_idle(column, is_nfw):
                column = MASS
            threshold = likelihoods[replica] + math.log(1 - np.random.random()) / (betas[level] * cooling)
            # A slice move shrinks a box from the whole prior until it draws a point above the threshold (Neal 2003).
            is_slice = by_slices and (row != SKY or column == NOISE)
            is_local = False
            axes = 2 if row != SKY and column == X else 1
            box[0, 0], box[0, 1], box[1, 0], box[1, 1] = 0, 1, 0, 1
            _copy(point, trial)
            likelihood = 0.0
            for _ in range(MAX_SHRINKS if is_slice else 1):
                if is_slice:
                    for axis in range(axes):
                        drawn = trial[row, column + axis] = box[axis, 0] + np.random.random() * (
                            box[axis, 1] - box[axis, 0]
                        )
                        box[axis, int(drawn > point[row, column + axis])] = drawn
                elif move < LEAP_SHARE and remembered >= LEAST_HISTORY:
                    _leap(trial, history[level, :remembered])
                elif LEAP_SHARE <= move < LEAP_SHARE + SWITCH_SHARE and free[SKY, NFW_ODDS]:
                    _switch_profile(trial)
                elif target.is_physical and row > 0 and axes == 2 and np.random.random() < 0.25:
                    _nudge(trial, row)
                elif is_guided and row > 0 and axes == 2 and np.random.random() < 0.5:
                    if has_arcs and not is_nfw:
                        radius = 2 * isothermal_strength(values[replica, 0, row], target.scales)
                        hastings = _arc_jump(trial, row, guide, cumulative, arcs, radius)
                    else:
                        hastings = _jump(trial, row, guide, cumulative)
                    threshold -= hastings / (betas[level] * cooling)
                else:
                    is_local = _propose(trial, row, column, count, step_sizes[level, row, column])
                if step < 0.9 * burn_in:
                    # Start with every halo that there may be: a spare one dies far more easily than one is born.
                    trial[SKY, COUNT] = 1
                likelihood = attempt(target, trial, values[replica], shears[replica], sides[replica])
                if likelihood > threshold:
                    _copy(trial, point)
                    _copy(values[replica, 1], values[replica, 0])
                    for halo in range(MAX_HALOS):
                        sides[replica, 0, halo] = sides[replica, 1, halo]
                    likelihoods[replica] = likelihood
                    break
            if is_local and step < burn_in:
                accepted = 1.0 if likelihood > threshold else 0.0
                tuned = step_sizes[level, row, column] * math.exp(0.1 * (accepted - 0.35))
                step_sizes[level, row, column] = min(tuned, 0.3)
        for level in range(step % 2, levels - 1, 2):
            cold, hot = replica_at[level], replica_at[level + 1]
            gain = (betas[level] - betas[level + 1]) * cooling * (likelihoods[hot] - likelihoods[cold])
            if math.log(1 - np.random.random()) < gain:
                replica_at[level], replica_at[level + 1] = hot, cold
        if remembered < HISTORY and (step - burn_in // 2) * HISTORY >= remembered * (steps - burn_in // 2):
            for level in range(levels):
                for column in range(HALO_VALUES):
                    history[level, remembered, column] = points[replica_at[level], 0, column]
            remembered += 1
        while kept < len(samples) and (step + 1 - burn_in) * len(samples) >= (kept + 1) * (steps - burn_in):
            _copy(values[replica_at[0], 0], samples[kept])
            kept += 1
