"""The particles of a Gadget format 1 snapshot."""

from pathlib import Path

import numpy as np

from ...specs.errors import InputError
from ..snapshot import Snapshot
from .gadget_header import LENGTH_UNITS, Block, Part, read_layout

SPEED_OF_LIGHT = 299_792.458  # km/s


def read_snapshot(path: Path) -> Snapshot:
    layout = read_layout(path)
    header = layout.parts[0].header
    ids = np.concatenate([_numbers(part, part.ids, "u", 1) for part in layout.parts]).astype(np.int64)
    # Some codes leave positions a little outside the box, to be wrapped.
    positions = [_vectors(part, part.positions, "positions", 2 * header.size) for part in layout.parts]
    # Gadget stores the peculiar velocity divided by √a.
    root_a = header.a**0.5
    velocities = [_vectors(part, part.velocities, "velocities", SPEED_OF_LIGHT / root_a) for part in layout.parts]
    snapshot = Snapshot.from_rows(
        layout.box,
        ids,
        np.concatenate(positions, dtype=np.float64) * LENGTH_UNITS[layout.length_unit],
        np.concatenate(velocities) * root_a,
    )
    if repeated := np.count_nonzero(snapshot.ids[1:] == snapshot.ids[:-1]):
        cause = "its parts are mismatched" if len(layout.parts) > 1 else "it is corrupt"
        raise InputError(f"{layout.name} has {repeated:,} duplicate particle IDs: {cause}.")
    return snapshot


def _numbers(part: Part, block: Block, kind: str, per_particle: int) -> np.ndarray:
    return np.fromfile(part.path, f"<{kind}{block.width}", part.count * per_particle, offset=block.offset)


def _vectors(part: Part, block: Block, name: str, limit: float) -> np.ndarray:
    values = _numbers(part, block, "f", 3)
    if bad := np.count_nonzero(~np.isfinite(values)):
        raise InputError(
            f"{part.path}: {bad:,} of the {values.size:,} numbers in its {name} are NaN or infinite. "
            "The run that wrote it may have failed."
        )
    if (largest := float(np.abs(values).max(initial=0))) > limit:
        raise InputError(f"{part.path} is corrupt: its {name} reach {largest:g}, past the possible {limit:g}.")
    return values.reshape(-1, 3)
