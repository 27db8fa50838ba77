"""What a spec asks of a model, as plain values. It imports nothing heavy, since a cached run plans with it."""

from dataclasses import dataclass
from typing import Any

# The voxels in a step of training, unless the spec says otherwise.
DEFAULT_BATCH_SIZE = 64  # the paper's
IMAGE_CNN_BATCH_SIZE = 128
FIELD_BATCH_SIZE = 2048


@dataclass(frozen=True)
class Part:
    """A network or a loss: dmreg's own, or a plug-in's."""

    implementation: str  # "module:name"
    options: dict[str, Any]  # its keyword arguments


@dataclass(frozen=True)
class Channel:
    name: str
    function: str  # "module:name"
    is_solved_per_image: bool = False  # a density, from which the network solves each image's own velocity


@dataclass(frozen=True)
class Image:
    """What the network sees round a particle."""

    size: int  # voxels a side
    resolution: float  # a voxel's side, in Mpc/h
    window: str
    channels: list[Channel]

    @property
    def channel_names(self) -> list[str]:
        return [channel.name for channel in self.channels]


@dataclass(frozen=True)
class Recipe:
    network: Part
    loss: Part | None  # None for Press–Schechter, which learns nothing
    image: Image
    symmetries: int = 1  # of the cube, that a prediction averages
    scored_particles: int | None = None  # drawn from each box for an evaluation; None is all
