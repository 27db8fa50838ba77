"""Centres of mass in a periodic box."""

import numpy as np

from ....store.snapshot import wrap
from ...numerics.kernels import kernel


def periodic_centres(positions: np.ndarray, group_of: np.ndarray, n_groups: int, size: float) -> np.ndarray:
    """The mean position (n_groups, 3) of each group, as float32 in [0, size). NaN for a group without members.

    `group_of` (N,) gives the group of each of the `positions` (N, 3), or −1. Each member counts at its periodic image
    nearest to the group's first member, which is exact for a group that spans less than half the box.
    """
    if len(group_of) != len(positions) or np.max(group_of, initial=-1) >= n_groups:
        raise ValueError(f"each of the {len(positions)} positions needs a group below {n_groups}, or -1")
    first = np.full((n_groups, 3), np.nan)
    offsets = np.zeros((n_groups, 3))
    members = np.zeros(n_groups)
    _add_offsets(np.asarray(positions), np.asarray(group_of), float(size), first, offsets, members)
    return wrap(first + offsets / np.maximum(members, 1)[:, None], size)


@kernel
def _add_offsets(
    positions: np.ndarray,
    group_of: np.ndarray,
    size: float,
    first: np.ndarray,
    offsets: np.ndarray,
    members: np.ndarray,
) -> None:
    for row in range(len(positions)):
        group = group_of[row]
        if group < 0:
            continue
        for axis in range(3):
            if not members[group]:
                first[group, axis] = positions[row, axis]
            offset = positions[row, axis] - first[group, axis]
            offsets[group, axis] += offset - size * np.rint(offset / size)
        members[group] += 1
