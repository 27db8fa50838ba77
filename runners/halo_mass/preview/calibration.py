"""What the training boxes say of a preview's groups: how far to link, and what a group weighs."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import count

import numpy as np

from ..boxes.labels import Region, Targets
from .groups import Candidates
from .matching import inherited, match_halos

KNOT_STEP = 0.12  # dex. A wider step misses how sharply the masses bend near the least halo
LEAST_ABOVE_KNOT = 20  # halos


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
    """The knots of a Calibration, such that as many groups as true halos lie above the mass of each."""
    log_weights = np.log(np.sort(weights)[::-1])
    log_masses = np.log(np.sort(masses)[::-1])
    knots = {}
    for step in count():
        # Half way between two particle counts, where no halo lies.
        log_mass = np.log(np.floor(least_mass * 10 ** (KNOT_STEP * step)) + 0.5)
        above = np.count_nonzero(log_masses > log_mass)
        if above < LEAST_ABOVE_KNOT:
            break
        if above < len(log_weights):
            knots[log_weights[above - 1 : above + 1].mean()] = log_mass
    heaviest = min(LEAST_ABOVE_KNOT, len(log_weights), len(log_masses))
    knots[log_weights[:heaviest].mean()] = log_masses[:heaviest].mean()
    return [float(knot) for knot in knots], [float(log_mass - knot) for knot, log_mass in knots.items()]
