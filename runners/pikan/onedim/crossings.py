"""Shell crossings at a halo's centre: the times at which its core turns inside out."""

import numpy as np

# In q. The slope at the very centre is too sensitive for the sheets to follow, so it is fitted over these points.
CORE = np.linspace(-0.004, 0.004, 17)


def crossing_times(times: np.ndarray, zeta: np.ndarray) -> np.ndarray:
    """When dx/dq changes sign, from ζ (times, len(CORE)) round one centre."""
    slope = (CORE + zeta) @ CORE
    before = np.flatnonzero((slope[:-1] > 0) != (slope[1:] > 0))
    share = slope[before] / (slope[before] - slope[before + 1])
    return times[before] + share * (times[before + 1] - times[before])
