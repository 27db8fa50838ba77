"""The mesh, the steps and the cost of a run under each force. It imports nothing heavy, since a plan uses it.

The halo sizes were measured against Gadget-4 from the same initial conditions, by benchmarks/p3m.py.
"""

import math
from dataclasses import dataclass

LEAST_MEMBERS = 20  # of a group in Gadget-4's catalogues


@dataclass(frozen=True)
class ForceSettings:
    cells_per_particle: float  # along a side, unless the spec gives a mesh
    steps: int  # unless the spec gives them
    seconds_per_particle: float  # of one step
    resolved_members: int  # on the default mesh, halos of fewer particles are over 10% too few
    least_steps: int  # to z = 0. With half as many, large halos are too few as well
    has_gpu_path: bool


FORCES = {
    "mesh": ForceSettings(2, 40, 1e-8, 180, least_steps=20, has_gpu_path=True),
    "p3m": ForceSettings(2, 80, 2e-7, LEAST_MEMBERS, least_steps=40, has_gpu_path=False),
}


def mesh_cells(force: str, mesh: int, particles: int) -> int:
    """The cells a side that a run uses, when `mesh` is asked for with `particles` a side.

    Any mesh but a multiple of the initial lattice beats against it, and the beats grow like real structure.
    Under p3m the mesh only shares the work with the pairs, so it is rounded up to one.
    """
    if force == "p3m":
        return math.ceil(mesh / particles) * particles
    return mesh


def resolved_members(force: str, mesh: int, particles: int, steps: int | None = None) -> int:
    """The particles that a halo needs for its counts to be within 10%, with `mesh` cells and `particles` a side.

    `steps` are those of a run to z = 0. With too few no size is known to be resolved, and this is the whole box.
    """
    settings = FORCES[force]
    if steps is not None and steps < settings.least_steps:
        return particles**3
    if force == "p3m":
        return settings.resolved_members
    coarseness = settings.cells_per_particle * particles / mesh
    power = 3 if coarseness > 1 else 2  # a fit to meshes of 0.5 to 6 cells a particle
    return max(LEAST_MEMBERS, round(settings.resolved_members * coarseness**power))
