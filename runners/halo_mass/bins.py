"""The mass bins, which follow from the particle mass."""

import math
from dataclasses import dataclass
from itertools import pairwise


@dataclass(frozen=True)
class MassBins:
    """Masses are log10 of Msun/h. Class 0 is "no halo", and class c is the bin from edges[c − 1] to edges[c]."""

    edges: list[float]
    sample_low: float  # the range that is scored; both ends are edges
    sample_high: float

    @property
    def classes(self) -> int:
        return len(self.edges)

    @property
    def centres(self) -> list[float]:
        return [(low + high) / 2 for low, high in pairwise(self.edges)]

    @property
    def sample_classes(self) -> slice:
        return slice(self.edges.index(self.sample_low) + 1, self.edges.index(self.sample_high) + 1)


def mass_bins(
    particle_mass: float,
    min_members: int,
    n_particles: int,
    low: float | None,
    high: float | None,
    width: float,
) -> MassBins:
    """Bins of about `width` dex from the least resolved halo to the whole box, with edges at `low` and `high`.

    Each edge lies half way between two particle counts, so that no halo is on one and a narrow bin's number
    density is not biased by rounding.
    """

    def first_count(log_mass: float) -> int:
        return min(max(math.ceil(10**log_mass / particle_mass), min_members), n_particles + 1)

    def edge(count: int) -> float:
        return math.log10((count - 0.5) * particle_mass)

    first = min_members if low is None else first_count(low)
    beyond = n_particles + 1 if high is None else first_count(high)
    counts = {min_members}
    for start, stop in pairwise([min_members, first, beyond, n_particles + 1]):
        steps = max(1, round(math.log10(stop / start) / width))
        counts |= {round(start * (stop / start) ** (step / steps)) for step in range(1, steps + 1)}
    return MassBins([edge(count) for count in sorted(counts)], edge(first), edge(beyond))
