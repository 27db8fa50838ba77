"""The networks, losses and channels that a `halo_mass` spec can name: dmreg's own, and those of installed packages."""

from functools import reduce
from importlib.metadata import entry_points
from operator import or_
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from pydantic import Field

from .plugins import plug_in_channels
from .section import Section

RUNNERS = "dmreg.runners.halo_mass"
IMAGE_POISSON = "image_poisson_velocity"
OWN_CHANNELS = (
    "density",
    "velocity",
    "poisson_velocity",
    IMAGE_POISSON,
    "log_density",
    "voxel_counts",
    "voxel_velocity",
    "shuffled_density",
)


class Choice(Section):
    """A subclass has a literal `type`. Its other fields are passed to its implementation."""

    implementation: ClassVar[str]  # "module:name"

    def implementation_options(self) -> dict[str, Any]:
        """The keyword arguments of its implementation. The fields left out are read by dmreg itself."""
        return self.model_dump(exclude={"type", "symmetries", "scored_particles"})


class Network(Choice):
    symmetries: int = Field(default=1, ge=1, le=48, description="Symmetries of the cube that a prediction averages.")


class ImageNetwork(Network):
    scored_particles: int = Field(
        default=4000, ge=100, description="Particles drawn from each box for evaluation; a whole box would take long."
    )


class FieldCnn(Network):
    implementation: ClassVar[str] = f"{RUNNERS}.networks:FieldCnn"

    type: Literal["field_cnn"] = Field(
        default="field_cnn", description="Fully convolutional; it sees exactly one image."
    )
    width: int = Field(
        default=16, ge=1, le=256, description="Filters in the first layer; later ones have up to 4 times more."
    )


class MultiscaleCnn(Network):
    implementation: ClassVar[str] = f"{RUNNERS}.networks:MultiscaleCnn"

    type: Literal["multiscale_cnn"] = Field(
        default="multiscale_cnn", description="field_cnn with a deeper head, which sees the features of every scale."
    )
    width: int = Field(default=16, ge=1, le=256, description="As in field_cnn.")


class ImageCnn(ImageNetwork):
    implementation: ClassVar[str] = f"{RUNNERS}.networks:ImageCnn"

    type: Literal["image_cnn"] = Field(default="image_cnn", description="field_cnn's layers, on one image a particle.")
    width: int = Field(default=16, ge=1, le=256, description="As in field_cnn.")


class PaperCnn(ImageNetwork):
    implementation: ClassVar[str] = f"{RUNNERS}.networks:PaperCnn"

    type: Literal["paper_cnn"] = Field(
        default="paper_cnn", description="Table 1 of arXiv:2112.14743: one image a particle."
    )


class PressSchechter(Choice):
    implementation: ClassVar[str] = f"{RUNNERS}.simulation.excursion:first_crossing"

    type: Literal["press_schechter"] = Field(
        default="press_schechter",
        description="Extended Press–Schechter, on the whole box's density. It learns nothing.",
    )
    barrier: Literal["spherical", "ellipsoidal"] = Field(
        default="spherical", description="The linear density contrast at which a region collapses."
    )


class PreviewModel(Choice):
    """It makes a catalogue of halos from the preview, and sees no image."""


class PreviewFof(PreviewModel):
    implementation: ClassVar[str] = f"{RUNNERS}.preview.model:PreviewFof"

    type: Literal["preview_fof"] = Field(
        default="preview_fof", description="The preview's own groups, calibrated on the training boxes."
    )


class PreviewCnn(PreviewModel):
    implementation: ClassVar[str] = f"{RUNNERS}.preview.model:PreviewCnn"

    type: Literal["preview_cnn"] = Field(
        default="preview_cnn", description="A network that corrects the preview's halos, particle by particle."
    )
    width: int = Field(default=16, ge=1, le=256, description="Filters in each convolution.")


class MassBins(Choice):
    implementation: ClassVar[str] = f"{RUNNERS}.losses:MassBinsLoss"

    type: Literal["mass_bins"] = Field(
        default="mass_bins", description='Cross-entropy over "no halo" and the mass bins.'
    )


class Mse(Choice):
    implementation: ClassVar[str] = f"{RUNNERS}.losses:MseLoss"

    type: Literal["mse"] = Field(default="mse", description="Mean squared error of log mass.")


class Cauchy(Choice):
    implementation: ClassVar[str] = f"{RUNNERS}.losses:CauchyLoss"

    type: Literal["cauchy"] = Field(
        default="cauchy", description="Truncated Cauchy likelihood of log mass, scaled to [−1, 1]."
    )
    gamma: float = Field(default=0.2, gt=0, description="Width of the distribution, on that scale.")


_INSTALLED = entry_points()
# Each channel's function, as "module:name".
CHANNELS = {point.name: point.value for point in _INSTALLED.select(group="dmreg.channels")} | {
    name: f"{RUNNERS}.channels:{name}" for name in OWN_CHANNELS
}
OwnNetwork = FieldCnn | MultiscaleCnn | ImageCnn | PaperCnn | PressSchechter | PreviewFof | PreviewCnn
OwnLoss = MassBins | Mse | Cauchy

if TYPE_CHECKING:
    AnyNetwork = OwnNetwork
    AnyLoss = OwnLoss
    AnyChannel = str
else:
    AnyNetwork = reduce(or_, (point.load() for point in _INSTALLED.select(group="dmreg.networks")), OwnNetwork)
    AnyLoss = reduce(or_, (point.load() for point in _INSTALLED.select(group="dmreg.losses")), OwnLoss)
    AnyChannel = Literal[tuple(CHANNELS)]


def channel_function(name: str) -> str:
    """As "module:name"."""
    return CHANNELS.get(name) or plug_in_channels()[name]
