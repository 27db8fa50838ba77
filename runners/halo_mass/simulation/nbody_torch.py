"""ParticleMesh's step in whole-array operations, for a GPU."""

from collections.abc import Iterator
from itertools import product

import numpy as np
import torch

from ..fourier import mesh_green


class TorchMesh:
    def __init__(self, positions: np.ndarray, momenta: np.ndarray, cells: int, device: str) -> None:
        self.cells = cells
        self.positions, self.momenta, self.green = (
            torch.tensor(array, dtype=torch.float32, device=device)
            for array in (positions, momenta, mesh_green(cells, len(positions)))
        )

    def state(self) -> np.ndarray:
        return torch.hstack([self.positions, self.momenta]).cpu().numpy()

    def step(self, kick: float, drift: float) -> None:
        shape = (self.cells,) * 3
        counts = self.positions.new_zeros(self.cells**3)
        for index, weight in self._corners():
            # On CUDA this sorts before it adds, so it gives the same sums on every run. index_add_ does not.
            counts.index_put_((index,), weight, accumulate=True)
        potential = torch.fft.irfftn(torch.fft.rfftn(counts.view(shape)) * self.green, shape)

        def across(distance: int, axis: int) -> torch.Tensor:
            return potential.roll(-distance, axis) - potential.roll(distance, axis)

        slope = torch.stack([(8 * across(1, axis) - across(2, axis)).ravel() for axis in range(3)], dim=1)
        for index, weight in self._corners():
            self.momenta.addcmul_(slope[index], weight[:, None], value=-kick / 12)
        self.positions.add_(self.momenta, alpha=drift).remainder_(self.cells)

    def _corners(self) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
        """Each particle's eight mesh points, as flat indices, with their cloud-in-cell weights."""
        below = self.positions.floor()
        beyond = self.positions - below
        points = [(below.long() + step) % self.cells for step in (0, 1)]
        weights = (1 - beyond, beyond)
        for x, y, z in product((0, 1), repeat=3):
            index = (points[x][:, 0] * self.cells + points[y][:, 1]) * self.cells + points[z][:, 2]
            yield index, weights[x][:, 0] * weights[y][:, 1] * weights[z][:, 2]
