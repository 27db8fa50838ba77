"""Dark-matter particles at one time, in dmreg's units, and their form in a cache entry."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from .box import Box

ARRAYS = ("ids", "positions", "velocities")


@dataclass(frozen=True)
class Snapshot:
    """Rows are in order of ID, so two snapshots of one simulation line up."""

    box: Box
    ids: np.ndarray  # (N,)
    positions: np.ndarray  # (N, 3) float32, comoving Mpc/h, in [0, box.size)
    velocities: np.ndarray  # (N, 3) float32, peculiar km/s

    @classmethod
    def from_rows(cls, box: Box, ids: np.ndarray, positions: np.ndarray, velocities: np.ndarray) -> "Snapshot":
        order = np.argsort(ids)
        return cls(box, ids[order], wrap(positions[order], box.size), velocities[order].astype(np.float32))

    def save(self, folder: Path) -> None:
        (folder / "box.json").write_text(json.dumps(asdict(self.box)))
        for name in ARRAYS:
            np.save(folder / f"{name}.npy", getattr(self, name))

    @classmethod
    def load(cls, folder: Path) -> "Snapshot":
        box = Box(**json.loads((folder / "box.json").read_text()))
        return cls(box, *(np.load(folder / f"{name}.npy", mmap_mode="r") for name in ARRAYS))


def wrap(positions: np.ndarray, size: float) -> np.ndarray:
    """Periodic positions as float32 in [0, size)."""
    wrapped = (positions - size * np.floor(positions / size)).astype(np.float32)
    # Rounding can land a value exactly on either face.
    wrapped[(wrapped >= np.float32(size)) | (wrapped < 0)] = 0
    return wrapped
