"""The mesh, the steps and the cost of a run under each force. It imports nothing heavy, since a plan uses it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ForceSettings:
    cells_per_particle: float  # along a side, unless the spec gives a mesh
    steps: int  # unless the spec gives them
    seconds_per_particle: float  # of one step
    resolved_members: int  # halos of fewer particles are too few
    has_gpu_path: bool


FORCES = {
    "mesh": ForceSettings(2, 40, 3e-8, 200, has_gpu_path=True),
    "p3m": ForceSettings(2, 80, 3e-7, 20, has_gpu_path=False),
}

CUTOFF_CELLS = 4.0
SOFTENING_SPACINGS = 0.15


def softening_cells(spacing: float) -> float:
    return SOFTENING_SPACINGS * spacing


def cutoff_cells(spacing: float) -> float:
    return max(CUTOFF_CELLS, 3 * softening_cells(spacing))
