"""Centres of mass in a periodic box."""

import numba
import numpy as np

from ....store.snapshot import wrap


def periodic_centres(positions: np.ndarray, group_of: np.ndarray, n_groups: int, size: float) -> np.ndarray:
    """The mean position (n_groups, 3) of each group, as float32 in [0, size). NaN for a group without members.

    `group_of` (N,) gives the group of each of the `positions` (N, 3), or −1. Each member counts at its periodic image
    nearest to the group's first member, which is exact for a group that spans less than half the box.
    """
    if len(group_of) != len(positions) or np.max(group_of, initial=-1) >= n_groups:
        raise ValueError(f"each of the {len(positions)} positions needs a group below {n_groups}, or -1")
    return wrap(_unwrapped_means(np.asarray(positions), np.asarray(group_of), n_groups, float(size)), size)


@numba.njit(cache=True, nogil=True)
def _unwrapped_means(positions: np.ndarray, group_of: np.ndarray, n_groups: int, size: float) -> np.ndarray:
    first = np.full((n_groups, 3), np.nan)
    offsets = np.zeros((n_groups, 3))
    members = np.zeros((n_groups, 1))
    for row in range(len(positions)):
        group = group_of[row]
        if group < 0:
            continue
        for axis in range(3):
            if not members[group, 0]:
                first[group, axis] = positions[row, axis]
            offset = positions[row, axis] - first[group, axis]
            offsets[group, axis] += offset - size * np.rint(offset / size)
        members[group, 0] += 1
    return first + offsets / np.maximum(members, 1)
