"""What a spec asks of a model, as plain values. It imports nothing heavy, since a cached run plans with it."""

from dataclasses import dataclass
from typing import Any

# The voxels in a step of training, unless the spec says otherwise.
DEFAULT_BATCH_SIZE = 64  # the paper's
IMAGE_CNN_BATCH_SIZE = 128
FIELD_BATCH_SIZE = 2048
PREVIEW_BATCH_SIZE = 16384  # particles
LEAST_PREVIEW_SIDE = 8


@dataclass(frozen=True)
class Part:
    """A network or a loss: dmreg's own, or a plug-in's."""

    implementation: str  # "module:name"
    options: dict[str, Any]  # its keyword arguments


def resolve(name: str) -> Any:
    """Not by importlib: in a logged model, only this hook finds the source that the model carries."""
    module, _, attribute = name.partition(":")
    return getattr(__import__(module, fromlist=[attribute]), attribute)


def build(part: Part, *arguments: Any) -> Any:
    return resolve(part.implementation)(*arguments, **part.options)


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


@dataclass(frozen=True)
class PreviewRecipe:
    steps: int
    cells_per_particle: float  # of the mesh, along a side: a box of any size then gets the same force
    width: int | None  # of the network; None for preview_fof, which has none

    def mesh(self, n_particles: int) -> int:
        return round(self.cells_per_particle * n_particles ** (1 / 3))


def crop_shape(batch_size: int, widest: int) -> tuple[int, int]:
    """The side of a crop, in voxels or particles that are learned from, and the number of crops in a step."""
    side = max(1, min(widest, int(batch_size ** (1 / 3) + 1e-9)))
    return side, round(batch_size / side**3)


def preview_bytes(n_particles: int, cells: int) -> float:
    """The memory that a catalogue takes at its peak: in the preview's steps, or else in its features."""
    return 6e8 + max(160 * n_particles + 17 * cells**3, 260 * n_particles)
