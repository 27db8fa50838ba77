"""The spec's sections. They import nothing heavy, since every command loads them."""

from typing import ClassVar, Literal

from pydantic import Field

from dmreg.specs.halo_learning import Choice, Network


class UNetSpec(Network):
    implementation: ClassVar[str] = "dmreg_unet.parts:UNet"

    type: Literal["unet"] = Field(default="unet", description="A U-Net of two levels, which sees 15 voxels.")
    width: int = Field(default=8, ge=1, description="Filters at the fine level.")


class HuberSpec(Choice):
    implementation: ClassVar[str] = "dmreg_unet.parts:HuberLoss"

    type: Literal["huber"] = Field(default="huber", description="Squared error, which turns linear for outliers.")
    delta: float = Field(default=0.3, gt=0, description="Where it turns, with log mass scaled to [−1, 1].")
