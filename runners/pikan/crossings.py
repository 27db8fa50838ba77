"""Shell crossings at a halo's centre: the times at which its core turns inside out."""

import numpy as np

CORE_RADIUS = 0.003  # in q. The slope at the very centre is too sensitive for the sheets to follow.


def core_edges(centres: list[float]) -> np.ndarray:
    """The q of both ends of each core, (centres, 2)."""
    return np.add.outer(centres, [-CORE_RADIUS, CORE_RADIUS]).reshape(-1, 2)


def crossing_times(times: np.ndarray, zeta: np.ndarray) -> np.ndarray:
    """From ζ at both ends of one core, (times, 2)."""
    width = 2 * CORE_RADIUS + zeta[:, 1] - zeta[:, 0]
    before = np.flatnonzero((width[:-1] > 0) != (width[1:] > 0))
    share = width[before] / (width[before] - width[before + 1])
    return times[before] + share * (times[before + 1] - times[before])
