"""A network, a loss and a channel."""

from collections.abc import Sequence

import numpy as np
import scipy.fft
import torch
from torch import nn
from torch.nn import functional

from dmreg.runners.halo_mass.bins import MassBins
from dmreg.runners.halo_mass.channels import Grid, density
from dmreg.runners.halo_mass.fourier import inverse_k_squared, wavevectors
from dmreg.runners.halo_mass.losses import PointLoss
from dmreg.runners.halo_mass.networks import FieldNetwork
from dmreg.runners.halo_mass.prior import Prior
from dmreg.store.snapshot import Particles


def block(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Conv3d(inputs, outputs, 3, padding=1), nn.SiLU())


class UNet(FieldNetwork):
    images_per_side = 12
    batch_size = 2 * 12**3

    def __init__(self, size: int, is_vector: Sequence[bool], outputs: int, width: int) -> None:
        super().__init__(size, is_vector)
        if size < 15:
            raise ValueError("unet needs an image.size of 15 or more")
        self.down, self.up = block(len(is_vector), width), block(3 * width, width)
        self.coarse = nn.Sequential(block(width, 2 * width), block(2 * width, 2 * width))
        self.head = nn.Linear(width, outputs)

    def forward(self, crops: torch.Tensor) -> torch.Tensor:
        """From (batch, x, y, z, channel) to the outputs of the voxels whose whole image is in the crop."""
        fine = self.down(crops.movedim(-1, 1))
        coarse = self.coarse(functional.avg_pool3d(fine, 2, ceil_mode=True))
        widened = functional.interpolate(coarse, scale_factor=2)[..., : fine.shape[2], : fine.shape[3], : fine.shape[4]]
        inside = slice(self.size // 2, -(self.size // 2))
        return self.head(self.up(torch.cat([fine, widened], dim=1)).movedim(1, -1)[:, inside, inside, inside])


class HuberLoss(PointLoss):
    def __init__(self, bins: MassBins, prior: Prior, delta: float) -> None:
        super().__init__(bins, prior)
        self.delta = delta

    def penalty(self, predicted: torch.Tensor, true: torch.Tensor) -> torch.Tensor:
        return functional.huber_loss(predicted, true, reduction="none", delta=self.delta)


def tides(particles: Particles, grid: Grid) -> np.ndarray:
    """The size of the tidal tensor, (1, voxels³)."""
    delta = density(particles, grid)[0]
    k, potential = wavevectors(grid.voxels, 1), scipy.fft.rfftn(delta) * inverse_k_squared(grid.voxels, 1)
    squares = [scipy.fft.irfftn(a * b * potential, delta.shape) ** 2 for a in k for b in k]
    return np.sqrt(np.sum(squares, axis=0))[None]
