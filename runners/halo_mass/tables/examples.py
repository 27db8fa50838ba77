"""Small boxes, whose predictions are logged so that a model can be checked against them later."""

from dataclasses import replace

import numpy as np

from ....store.box import Box
from ....store.snapshot import ARRAYS, Snapshot, pick, wrap

SQUEEZED_PARTICLES = 8000
CLUMPS_SIDE = 10  # particles
CLUMP_MEMBERS = (200, 80, 40)


def squeezed(snapshot: Snapshot, size: float) -> Snapshot:
    """Some of the particles, in a box of `size` Mpc/h."""
    box = snapshot.box
    rows = np.unique(np.random.default_rng(0).integers(box.n_particles, size=SQUEEZED_PARTICLES))
    ids, positions, velocities = (pick(getattr(snapshot, name), rows) for name in ARRAYS)
    return Snapshot(replace(box, size=size), ids, positions * np.float32(size / box.size), velocities)


def clumps(like: Box, final_redshift: float) -> Snapshot:
    """A few halos among scattered particles, just before `final_redshift`.

    Orbits in a halo are chaotic. Over so short a time, another machine's rounding stays small.
    """
    rng = np.random.default_rng(0)
    count = CLUMPS_SIDE**3
    size = CLUMPS_SIDE * like.spacing
    positions = rng.uniform(0, size, (count, 3))
    first = 0
    for members in CLUMP_MEMBERS:
        radius = 0.07 * np.cbrt(members) * like.spacing
        positions[first : first + members] = positions[first] + rng.normal(0, radius, (members, 3))
        first += members
    velocities = rng.normal(0, 200 * like.spacing, (count, 3)).astype(np.float32)
    box = replace(like, size=size, n_particles=count, redshift=final_redshift + 0.001)
    return Snapshot(box, np.arange(count), wrap(positions, size), velocities)
