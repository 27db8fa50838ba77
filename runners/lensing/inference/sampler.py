"""Markov chains over a sky's halos, with parallel tempering."""

import math

import numpy as np

from ....specs.units import MAX_HALOS
from ..shear import (
    HALO_VALUES,
    MASS,
    X,
    Y,
    compiled,
    isothermal_strength,
)
from .arcs import ARCS, find_arcs
from .moves import SCAN, arc_jump, choose, is_idle, jump, leap, nudge, propose, scan, switch_profile
from .state import COUNT, NFW_ODDS, NOISE, ROWS, SKY, STATE_SHAPE, Target, attempt, copy_state

MAX_SHRINKS = 60
HISTORY = 512  # past states of the main halo that each temperature keeps, for leaps
LEAST_HISTORY = 16
# The shares of a physical model's steps that leap, and that try the other profile.
LEAP_SHARE = 0.2
SWITCH_SHARE = 0.06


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
            scan(target, points[cold], values[cold], shears[cold], sides[cold], guide)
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
            row, column = choose(free, count)
            move = np.random.random() if target.is_physical else 1.0
            is_nfw = values[replica, 0, SKY, NFW_ODDS] > 0
            if target.is_physical and row != SKY and is_idle(column, is_nfw):
                column = MASS
            threshold = likelihoods[replica] + math.log(1 - np.random.random()) / (betas[level] * cooling)
            # A slice move shrinks a box from the whole prior until it draws a point above the threshold (Neal 2003).
            is_slice = by_slices and (row != SKY or column == NOISE)
            is_local = False
            axes = 2 if row != SKY and column == X else 1
            box[0, 0], box[0, 1], box[1, 0], box[1, 1] = 0, 1, 0, 1
            copy_state(point, trial)
            likelihood = 0.0
            for _ in range(MAX_SHRINKS if is_slice else 1):
                if is_slice:
                    for axis in range(axes):
                        drawn = trial[row, column + axis] = box[axis, 0] + np.random.random() * (
                            box[axis, 1] - box[axis, 0]
                        )
                        box[axis, int(drawn > point[row, column + axis])] = drawn
                elif move < LEAP_SHARE and remembered >= LEAST_HISTORY:
                    leap(trial, history[level, :remembered])
                elif LEAP_SHARE <= move < LEAP_SHARE + SWITCH_SHARE and free[SKY, NFW_ODDS]:
                    switch_profile(trial)
                elif target.is_physical and row > 0 and axes == 2 and np.random.random() < 0.25:
                    nudge(trial, row)
                elif is_guided and row > 0 and axes == 2 and np.random.random() < 0.5:
                    if has_arcs and not is_nfw:
                        radius = 2 * isothermal_strength(values[replica, 0, row], target.scales)
                        hastings = arc_jump(trial, row, guide, cumulative, arcs, radius)
                    else:
                        hastings = jump(trial, row, guide, cumulative)
                    threshold -= hastings / (betas[level] * cooling)
                else:
                    is_local = propose(trial, row, column, count, step_sizes[level, row, column])
                if step < 0.9 * burn_in:
                    # Start with every halo that there may be: a spare one dies far more easily than one is born.
                    trial[SKY, COUNT] = 1
                likelihood = attempt(target, trial, values[replica], shears[replica], sides[replica])
                if likelihood > threshold:
                    copy_state(trial, point)
                    copy_state(values[replica, 1], values[replica, 0])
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
            copy_state(values[replica_at[0], 0], samples[kept])
            kept += 1
