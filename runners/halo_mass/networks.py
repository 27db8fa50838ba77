"""The networks. Both take fields as (batch, x, y, z, channel), and give (batch, x, y, z, output)."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional

INFERENCE_VOXELS = 2**16  # in one pass: larger passes fall out of the cache


class Network(nn.Module):
    """Maps a crop of side size + stride × (n − 1) to the outputs of the n³ images in it."""

    vector_mask: torch.Tensor
    stride = 1
    images_per_side = 1  # n, in training
    batch_size: int
    learning_rate: float

    def __init__(self, size: int, is_vector: Sequence[bool]) -> None:
        super().__init__()
        self.size = size
        self.register_buffer("vector_mask", torch.tensor(is_vector, dtype=torch.float32), persistent=False)

    def at_voxels(self, field: np.ndarray, voxels: np.ndarray) -> Iterator[torch.Tensor]:
        """Outputs (rows, output), piece by piece, at the sorted flat indices `voxels` of a periodic field."""
        raise NotImplementedError

    def _tensor(self, array: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(array).to(self.vector_mask.device)


def field_layers(size: int) -> list[tuple[int, int]]:
    """(kernel, dilation) of each convolution. Dilations double, and the receptive field is exactly `size`."""
    depth = (size + 1).bit_length() - 2
    spare = size // 2 - (2**depth - 1)
    return [(5 if spare >> layer & 1 else 3, 2**layer) for layer in range(depth)]


class FieldCnn(Network):
    """Dilated convolutions, so one pass serves every voxel of a box.

    Training asks only for every fourth output, which turns the dilations into strides. Neighbouring outputs
    would cost far more and teach little, because neighbouring particles share their halo.
    """

    images_per_side = 8
    batch_size = 2048
    learning_rate = 1e-2

    def __init__(self, size: int, is_vector: Sequence[bool], outputs: int, width: int) -> None:
        super().__init__(size, is_vector)
        layers = field_layers(size)
        self.dilations = [dilation for _, dilation in layers]
        self.stride = min(4, self.dilations[-1])
        widths = [len(is_vector), *(width * min(dilation, 4) for dilation in self.dilations)]
        self.convolutions = nn.ModuleList(
            nn.Conv3d(widths[layer], widths[layer + 1], kernel) for layer, (kernel, _) in enumerate(layers)
        )
        self.head = nn.Sequential(nn.Linear(widths[-1], 4 * width), nn.SiLU(), nn.Linear(4 * width, outputs))

    def forward(self, crops: torch.Tensor, stride: int | None = None) -> torch.Tensor:
        stride = stride or self.stride
        features, spacing = crops.permute(0, 4, 1, 2, 3), 1
        for layer, (convolution, dilation) in enumerate(zip(self.convolutions, self.dilations, strict=True)):
            assert isinstance(convolution, nn.Conv3d)
            weight = convolution.weight
            if layer == 0:
                # Velocity kernels sum to zero, so that a bulk flow cannot swamp the local signal.
                weight = weight - weight.mean((2, 3, 4), keepdim=True) * self.vector_mask.view(-1, 1, 1, 1)
            next_spacing = min(2 * dilation, stride)
            features = functional.conv3d(
                features,
                weight,
                convolution.bias,
                stride=next_spacing // spacing,
                dilation=dilation // spacing,
            )
            features, spacing = functional.silu(features, inplace=not torch.is_grad_enabled()), next_spacing
        return self.head(features.permute(0, 2, 3, 4, 1))

    def at_voxels(self, field: np.ndarray, voxels: np.ndarray) -> Iterator[torch.Tensor]:
        side, margin = len(field), self.size // 2
        # A slab goes in as a batch of its two halves in y: for a batch of one, PyTorch picks a slow convolution.
        half = (side + 1) // 2
        around_y = (np.arange(-margin, half + margin) + np.array([[0], [half]])) % side
        around_z = np.arange(-margin, side + margin) % side
        x, y, z = np.unravel_index(voxels, field.shape[:3])
        first = 0
        while first < len(voxels):
            beyond = np.searchsorted(x, x[first] + max(self.size, INFERENCE_VOXELS // side**2))
            # Stop at a gap too: a held-out slab has voxels on both faces of the box.
            gaps = np.flatnonzero(np.diff(x[first:beyond]) > self.size)
            rows = slice(first, first + gaps[0] + 1 if len(gaps) else beyond)
            planes = field[np.arange(x[first] - margin, x[rows][-1] + margin + 1) % side].take(around_z, axis=2)
            outputs = self(self._tensor(np.stack([planes.take(part, axis=1) for part in around_y])), stride=1)
            place = (y[rows] // half, x[rows] - x[first], y[rows] % half, z[rows])
            yield outputs.flatten(0, 3).index_select(0, self._tensor(np.ravel_multi_index(place, outputs.shape[:4])))
            first = rows.stop


class PaperCnn(Network):
    """Table 1 of arXiv:2112.14743. Its last layer has as many outputs as the loss needs: one, for the paper's."""

    batch_size = 64
    learning_rate = 1e-3

    def __init__(self, size: int, is_vector: Sequence[bool], outputs: int) -> None:
        super().__init__(size, is_vector)
        pooled = ((size - 1) // 2 - 3) // 2
        self.layers = nn.Sequential(
            *(nn.Conv3d(len(is_vector), 32, 5, padding="same"), nn.Sigmoid()),
            *(nn.Conv3d(32, 32, (3, 3, 1)), nn.ReLU()),
            nn.MaxPool3d((2, 2, 1), ceil_mode=True),
            *(nn.Conv3d(32, 64, (3, 3, 1), padding="same"), nn.ReLU()),
            *(nn.Conv3d(64, 64, (4, 4, 1)), nn.ReLU()),
            nn.MaxPool3d((2, 2, 1)),
            nn.Dropout(0.25),
            nn.Flatten(),
            *(nn.Linear(pooled * pooled * size * 64, 120), nn.ReLU()),
            *(nn.Linear(120, 60), nn.ReLU()),
            nn.Linear(60, outputs),
        )

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        # Each image loses its mean velocity, so that a bulk flow cannot swamp the local signal.
        images = images - images.mean((1, 2, 3), keepdim=True) * self.vector_mask
        return self.layers(images.permute(0, 4, 1, 2, 3))[:, None, None, None]

    def at_voxels(self, field: np.ndarray, voxels: np.ndarray) -> Iterator[torch.Tensor]:
        offsets = np.arange(self.size) - self.size // 2
        for first in range(0, len(voxels), self.batch_size):
            centres = np.unravel_index(voxels[first : first + self.batch_size], field.shape[:3])
            x, y, z = ((centre[:, None] + offsets) % len(field) for centre in centres)
            images = field[x[:, :, None, None], y[:, None, :, None], z[:, None, None, :]]
            yield self(self._tensor(images)).flatten(0, 3)


def build_network(model: dict[str, Any], size: int, is_vector: Sequence[bool], outputs: int) -> Network:
    """`model` is the spec's section."""
    if model["type"] == "paper_cnn":
        network = PaperCnn(size, is_vector, outputs)
    else:
        network = FieldCnn(size, is_vector, outputs, model["width"])
    return network.to(memory_format=torch.channels_last_3d)  # pyright: ignore[reportCallIssue]
