"""A box as the fit and evaluation stages receive it: as the inputs "NAME initial", "NAME halos" and "NAME CHANNEL"."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ....store.box import Box
from ....store.snapshot import Snapshot
from ...pipeline.context import Inputs
from ..targets import Targets, cell_index


@dataclass(frozen=True)
class StoredBox:
    box: Box
    channels: list[np.ndarray]
    voxel_of: np.ndarray  # each particle's flat index into a channel
    targets: Targets
    members: np.ndarray  # of each halo

    @classmethod
    def load(cls, inputs: Inputs, name: str, channels: Sequence[str]) -> "StoredBox":
        initial, halos = Snapshot.load(inputs[f"{name} initial"]), inputs[f"{name} halos"]
        fields = [np.load(inputs[f"{name} {channel}"] / "field.npy") for channel in channels]
        voxel_of = cell_index(initial.positions, initial.box.size, fields[0].shape[-1])
        return cls(initial.box, fields, voxel_of, Targets.load(halos), np.load(halos / "members.npy"))
