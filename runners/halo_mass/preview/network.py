"""The network of `preview_cnn`. It convolves over the initial lattice, where a halo's particles start side by side."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from .features import EMPTY, N_SCALARS, N_SIZES, N_VECTORS, Features

MARGIN = 3  # cells that a crop loses at each face
PLANES_A_PASS = 32
PARTICLES_A_PASS = 2**13  # more fall out of the cache


class Outputs(NamedTuple):
    """One row for each particle."""

    membership: torch.Tensor  # the logit of ending in a resolved halo
    log_size: torch.Tensor  # if it does: log10 of that halo's mass in particles
    offset: torch.Tensor  # and the way (rows, 3) from it to that halo's centre in the preview, in spacings


class PreviewNetwork(nn.Module):
    mean: torch.Tensor
    spread: torch.Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        hidden = 2 * width
        self.register_buffer("mean", torch.zeros(N_SCALARS))
        self.register_buffer("spread", torch.ones(N_SCALARS))
        self.encoder = nn.Sequential(nn.Linear(N_SCALARS, hidden), nn.SiLU(inplace=True), nn.Linear(hidden, width))
        self.near = nn.Conv3d(width, width, 3)
        self.far = nn.Conv3d(width, width, 3, dilation=2)
        self.head = nn.Sequential(
            nn.Linear(N_SCALARS + 3 * width, hidden),
            nn.SiLU(),
            nn.Linear(hidden, hidden),
            nn.SiLU(),
            nn.Linear(hidden, 2 + N_SIZES + N_VECTORS),
        )
        self.to(memory_format=torch.channels_last_3d)  # pyright: ignore[reportCallIssue]

    def scale_to(self, scalars: np.ndarray) -> None:
        self.mean.copy_(torch.from_numpy(scalars.mean(axis=0, dtype=float)))
        self.spread.copy_(torch.from_numpy(scalars.std(axis=0, dtype=float)).clamp(min=0.01))

    def encoded(self, features: Features, occupants: np.ndarray) -> torch.Tensor:
        """(…, width) for any array of cells' occupants. An empty cell gives zeros."""
        rows = occupants.ravel()
        parts = [
            self.encoder(self._scaled(self._tensor(features.scalars.take(rows[first : first + PARTICLES_A_PASS], 0))))
            for first in range(0, len(rows), PARTICLES_A_PASS)
        ]
        encoded = torch.cat(parts)
        encoded[self._tensor(np.flatnonzero(rows == EMPTY))] = 0
        return encoded.view(*occupants.shape, -1)

    def context(self, crops: torch.Tensor) -> torch.Tensor:
        """From encoded crops (batch, x, y, z, width) to a row for each cell that is MARGIN from every face."""
        own = crops.permute(0, 4, 1, 2, 3)
        near = functional.silu(self.near(own), inplace=True)
        far = functional.silu(self.far(near), inplace=True)
        layers = [own[..., 3:-3, 3:-3, 3:-3], near[..., 2:-2, 2:-2, 2:-2], far]
        return torch.cat([layer.permute(0, 2, 3, 4, 1) for layer in layers], dim=-1).flatten(0, 3)

    def forward(self, features: Features, rows: np.ndarray, context: torch.Tensor) -> Outputs:
        """For the particles at `rows`, each with the context of its cell.

        It weighs the sizes and vectors that the preview offers. So it holds for heavier halos than it was trained on,
        and its offsets turn with the box.
        """
        scalars = self._tensor(features.scalars.take(rows, axis=0))
        vectors = self._tensor(features.vectors.take(rows, axis=0))
        # Transposed, since torch is slow along an axis of three or four numbers.
        outputs = self.head(torch.cat([self._scaled(scalars), context], dim=1)).T.contiguous()
        membership, correction, of_sizes, of_vectors = outputs.split([1, 1, N_SIZES, N_VECTORS])
        log_size = correction[0] + (of_sizes.softmax(dim=0) * scalars[:, :N_SIZES].T).sum(dim=0)
        offset = (of_vectors[:, None] * vectors.permute(1, 2, 0)).sum(dim=0).T
        return Outputs(membership[0], log_size, offset)

    def everywhere(self, features: Features) -> Iterator[tuple[np.ndarray, Outputs]]:
        """Every particle's row and outputs, some at a time."""
        side = len(features.occupant)
        by_cell = np.argsort(features.cell, kind="stable")
        cells = features.cell[by_cell]
        across = np.arange(-MARGIN, side + MARGIN) % side
        for plane in range(0, side, PLANES_A_PASS):
            beyond = min(plane + PLANES_A_PASS, side)
            occupants = features.occupant[np.ix_(np.arange(plane - MARGIN, beyond + MARGIN) % side, across, across)]
            context = self.context(self.encoded(features, occupants[None]))
            start, stop = np.searchsorted(cells, np.array([plane, beyond], cells.dtype) * side**2)
            for first in range(start, stop, PARTICLES_A_PASS):
                these = slice(first, min(first + PARTICLES_A_PASS, stop))
                own_context = context.index_select(0, self._tensor(cells[these] - plane * side**2))
                yield by_cell[these], self(features, by_cell[these], own_context)

    def _scaled(self, scalars: torch.Tensor) -> torch.Tensor:
        return (scalars - self.mean) / self.spread

    def _tensor(self, array: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(np.asarray(array)).to(self.mean.device)
