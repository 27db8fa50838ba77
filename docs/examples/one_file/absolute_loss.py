"""A loss for `halo_mass`: the absolute error of log mass."""

from typing import ClassVar, Literal

import torch

from dmreg.runners.halo_mass.losses import PointLoss
from dmreg.specs.halo_learning import Choice


class Absolute(Choice):
    implementation: ClassVar[str] = "absolute_loss:AbsoluteLoss"
    type: Literal["absolute"] = "absolute"


class AbsoluteLoss(PointLoss):
    def penalty(self, predicted: torch.Tensor, true: torch.Tensor) -> torch.Tensor:
        return (predicted - true).abs()
