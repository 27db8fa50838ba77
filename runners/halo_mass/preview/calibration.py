"""What the training boxes say of a preview's groups: how far to link, and what a group weighs."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..boxes.labels import Region, Targets
from .groups import Candidates
from .matching import inherited, match_halos

MOST_KNOTS = 30
LEAST_ABOVE_KNOT = 30  # halos, for all but the last
ABOVE_LAST_KNOT = 4


@dataclass(frozen=True)
class Calibration:
    """Masses are in particles. Between the knots, log(mass / weight) is linear in log(weight), and beyond them flat."""

    linking_length: float  # in mean particle spacings
    least_mass: float
    log_weights: list[float]
    log_ratios: list[float]

    def mass(self, weight: np.ndarray) -> np.ndarray:
        return weight * np.exp(np.interp(np.log(weight), self.log_weights, self.log_ratios))


@dataclass(frozen=True)
class Lesson:
    """A training box: a model's candidates, and the truth."""

    candidates: Candidates
    targets: Targets
    particle_mass: float
    region: Region  # that is learned from


def calibrate(lessons: Iterable[Lesson], linking_lengths: Sequence[float], least_mass: float) -> Calibration:
    """Takes the linking length whose groups overlap the true halos best, and then matches their abundances.

    A halo counts by the root of its members, between counting halos, of which most are barely resolved, and counting
    particles, of which most are in a few.
    """
    overlaps = dict.fromkeys(linking_lengths, 0.0)
    weights: dict[float, list[np.ndarray]] = {length: [] for length in linking_lengths}
    masses = []
    for lesson in lessons:
        targets = lesson.targets
        is_learned = lesson.region.mask(targets.halo_in_slab)
        masses.append(targets.halo_mass[is_learned] / lesson.particle_mass)
        importance = np.where(is_learned, np.sqrt(targets.halo_members), 0)
        for length in linking_lengths:
            groups = lesson.candidates.link(length)
            matches = match_halos(targets.halo, targets.halo_members, groups.group_of, groups.members)
            overlaps[length] += float(matches.overlap @ importance[matches.true])
            in_slab = inherited(targets.in_slab, targets.halo_in_slab, groups.group_of, len(groups.members), matches)
            weights[length].append(groups.weight[lesson.region.holds(in_slab)])
    best = max(linking_lengths, key=lambda length: overlaps[length])
    if not overlaps[best]:
        raise ValueError(
            "no group of the preview matches a halo of the training boxes: raise preview.steps, preview.mesh or, for "
            "preview_cnn, training.steps"
        )
    knots = match_abundances(np.concatenate(weights[best]), np.concatenate(masses), least_mass)
    return Calibration(best, least_mass, *knots)


def match_abundances(weights: np.ndarray, masses: np.ndarray, least_mass: float) -> tuple[list[float], list[float]]:
    """The knots of a Calibration that gives the nth heaviest group about the mass of the nth heaviest true halo.

    It is a least-squares fit. Its knots crowd towards the least mass, where the curve bends most and halos abound, and
    more halos allow more of them.
    """
    count = min(len(weights), len(masses))
    log_weights = np.log(np.sort(weights)[::-1][:count])
    log_masses = np.log(_without_ties(masses)[:count])
    # Where the groups run out before the halos do, nothing would hold a knot below the last pair.
    first_knot = log_masses[-1] if count < len(masses) else np.log(least_mass)
    knots = first_knot + np.arange(MOST_KNOTS) ** 2 / count**0.25
    if count > LEAST_ABOVE_KNOT:
        knots = np.append(knots[knots < log_masses[LEAST_ABOVE_KNOT]], log_masses[ABOVE_LAST_KNOT])
    else:
        knots = knots[:1]
    hats = np.stack([np.interp(log_masses, knots, hat) for hat in np.eye(len(knots))], axis=1)
    log_ratios = np.linalg.lstsq(hats, log_masses - log_weights, rcond=None)[0]
    return np.maximum.accumulate(knots - log_ratios).tolist(), log_ratios.tolist()


def _without_ties(masses: np.ndarray) -> np.ndarray:
    """In falling order. Halos of the same number of particles are spread evenly over half a particle each way."""
    ordered = pd.Series(np.sort(masses)[::-1])
    equals = ordered.groupby(ordered)
    return (ordered + 0.5 - (equals.cumcount() + 0.5) / equals.transform("size")).to_numpy()
