"""Which skies of one set are also in another, under any name, in any order, and rounded or with rows left out."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from .sky import Sky

# Galaxies are the same within this x, y, e1 and e2. Two unrelated skies share one about once in 10,000 pairs.
ROUNDING = np.array([1, 1, 0.01, 0.01])


def shared_skies(skies: Sequence[Sky], others: Sequence[Sky]) -> dict[str, str]:
    """Each sky's copy among `others`, by name. In a copy, most galaxies of the smaller sky are in the larger."""
    tree = KDTree(np.vstack([_scaled(other) for other in others]))
    owners = np.repeat(np.arange(len(others)), [other.galaxies.shape[1] for other in others])
    copies = {}
    for sky in skies:
        neighbours = tree.query_ball_point(_scaled(sky), 1, p=np.inf)
        shared = Counter(owner for rows in neighbours for owner in set(owners[rows].tolist()))
        for owner, count in shared.items():
            if 2 * count > min(sky.galaxies.shape[1], others[owner].galaxies.shape[1]):
                copies[sky.name] = others[owner].name
    return copies


def _scaled(sky: Sky) -> np.ndarray:
    return sky.galaxies[:4].T / ROUNDING
