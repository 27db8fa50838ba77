"""The networks. Each takes fields as (batch, x, y, z, channel), and gives (batch, x, y, z, output)."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from itertools import count

import numpy as np
import torch
from scipy.fft import next_fast_len
from torch import nn
from torch.nn import functional

from ..numerics import winograd
from .fourier import displacement
from .recipe import DEFAULT_BATCH_SIZE, FIELD_BATCH_SIZE, IMAGE_CNN_BATCH_SIZE

INFERENCE_VOXELS = 2**16  # in one pass: larger passes fall out of the cache
WINOGRAD_CHANNELS = 16


class Network(nn.Module):
    """Maps a crop of side size + stride × (n − 1) to the outputs of the n³ images in it. By default n is 1."""

    vector_mask: torch.Tensor
    stride = 1
    images_per_side = 1  # n, in training
    batch_size = DEFAULT_BATCH_SIZE
    learning_rate = 1e-3  # of Adam
    optimiser = "adam"
    tolerates_bfloat16 = False  # in training

    def __init__(self, size: int, is_vector: Sequence[bool]) -> None:
        super().__init__()
        self.size = size
        self.register_buffer("vector_mask", torch.tensor(is_vector, dtype=torch.float32), persistent=False)

    def at_voxels(self, field: np.ndarray, voxels: np.ndarray) -> Iterator[torch.Tensor]:
        """Outputs (rows, output), piece by piece, at the sorted flat indices `voxels` of a periodic field."""
        offsets = np.arange(self.size) - self.size // 2
        for first in range(0, len(voxels), self.batch_size):
            centres = np.unravel_index(voxels[first : first + self.batch_size], field.shape[:3])
            x, y, z = ((centre[:, None] + offsets) % len(field) for centre in centres)
            images = field[x[:, :, None, None], y[:, None, :, None], z[:, None, None, :]]
            yield self(self._tensor(images)).flatten(0, 3)

    def _tensor(self, array: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(array).to(self.vector_mask.device)


class FieldNetwork(Network):
    """Fully convolutional, so one pass serves every voxel of a slab."""

    images_per_side = 8
    batch_size = FIELD_BATCH_SIZE
    learning_rate = 1e-2

    def everywhere(self, crops: torch.Tensor) -> torch.Tensor:
        """The outputs at a stride of 1."""
        return self(crops)

    def at_voxels(self, field: np.ndarray, voxels: np.ndarray) -> Iterator[torch.Tensor]:
        side = len(field)
        margin = self.size // 2
        # A slab goes in as a batch of its two halves in y: for a batch of one, PyTorch picks a slow convolution.
        half = (side + 1) // 2
        around_y = (np.arange(-margin, half + margin) + np.array([[0], [half]])) % side
        around_z = np.arange(-margin, side + margin) % side
        x, y, z = np.unravel_index(voxels, field.shape[:3])
        first = 0
        while first < len(voxels):
            beyond = np.searchsorted(x, x[first] + max(self.size + 1, INFERENCE_VOXELS // side**2))
            # Stop at a gap too: a held-out slab has voxels on both faces of the box.
            gaps = np.flatnonzero(np.diff(x[first:beyond]) > self.size)
            rows = slice(first, first + gaps[0] + 1 if len(gaps) else beyond)
            planes = field[np.arange(x[first] - margin, x[rows][-1] + margin + 1) % side].take(around_z, axis=2)
            outputs = self.everywhere(self._tensor(np.stack([planes.take(part, axis=1) for part in around_y])))
            place = (y[rows] // half, x[rows] - x[first], y[rows] % half, z[rows])
            yield outputs.flatten(0, 3).index_select(0, self._tensor(np.ravel_multi_index(place, outputs.shape[:4])))
            first = rows.stop


class PointwiseLinear(nn.Linear):
    """For features (batch, x, y, z, feature). On many CPUs, oneDNN's convolution is thrice as fast as BLAS."""

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        if not _is_inference_on_cpu(input):
            return super().forward(input)
        weight = self.weight[..., None, None, None]
        # The dilation changes no number, but without it torch would choose BLAS again.
        return functional.conv3d(input.permute(0, 4, 1, 2, 3), weight, self.bias, dilation=2).permute(0, 2, 3, 4, 1)


def convolve(
    features: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None, stride: int, dilation: int
) -> torch.Tensor:
    # Winograd's transforms are bound by memory, so they repay only many channels on one thread.
    suits_winograd = stride == 1 and dilation > 1 and weight.shape[2] == 3 and weight.shape[1] >= WINOGRAD_CHANNELS
    if suits_winograd and _is_inference_on_cpu(features) and torch.get_num_threads() == 1:
        return winograd.conv3d(features, weight, bias, dilation)
    return functional.conv3d(features, weight, bias, stride=stride, dilation=dilation)


def _is_inference_on_cpu(features: torch.Tensor) -> bool:
    return features.is_cpu and features.dtype == torch.float32 and not torch.is_grad_enabled()


def field_layers(size: int) -> list[tuple[int, int]]:
    """(kernel, dilation) of each convolution. Dilations double, and the receptive field is exactly `size`."""
    depth = (size + 1).bit_length() - 2
    spare = size // 2 - (2**depth - 1)
    return [(5 if spare >> layer & 1 else 3, 2**layer) for layer in range(depth)]


class FieldCnn(FieldNetwork):
    """Dilated convolutions that see exactly one image.

    Training asks only for every fourth output, which turns the dilations into strides. Neighbouring outputs
    would cost far more and teach little, because neighbouring particles share their halo.
    """

    optimiser = "muon"
    tolerates_bfloat16 = True

    def __init__(self, size: int, is_vector: Sequence[bool], outputs: int, width: int) -> None:
        super().__init__(size, is_vector)
        layers = field_layers(size)
        self.dilations = [dilation for _, dilation in layers]
        self.stride = min(4, self.dilations[-1])
        self.widths = widths = [len(is_vector), *(width * min(dilation, 4) for dilation in self.dilations)]
        self.convolutions = nn.ModuleList(
            nn.Conv3d(widths[layer], widths[layer + 1], kernel) for layer, (kernel, _) in enumerate(layers)
        )
        self.head = nn.Sequential(
            PointwiseLinear(widths[-1], 4 * width), nn.SiLU(inplace=True), PointwiseLinear(4 * width, outputs)
        )

    def forward(self, crops: torch.Tensor, stride: int | None = None) -> torch.Tensor:
        ((features, _),) = deque(self.scales(crops, stride or self.stride), maxlen=1)
        return self.head(features.permute(0, 2, 3, 4, 1))

    def everywhere(self, crops: torch.Tensor) -> torch.Tensor:
        return self(crops, stride=1)

    def scales(self, crops: torch.Tensor, stride: int) -> Iterator[tuple[torch.Tensor, int]]:
        """Each layer's features (batch, feature, x, y, z), and their spacing in voxels."""
        features = crops.permute(0, 4, 1, 2, 3)
        spacing = 1
        for layer, (convolution, dilation) in enumerate(zip(self.convolutions, self.dilations, strict=True)):
            assert isinstance(convolution, nn.Conv3d)
            weight = convolution.weight
            if layer == 0:
                # Velocity kernels sum to zero, so that a bulk flow cannot swamp the local signal.
                weight = weight - weight.mean((2, 3, 4), keepdim=True) * self.vector_mask.view(-1, 1, 1, 1)
            next_spacing = min(2 * dilation, stride)
            # In bfloat16, a fast bulk flow would leave too few digits for the first layer's differences.
            with torch.autocast("cpu", enabled=layer > 0 and torch.is_autocast_enabled("cpu")):
                features = convolve(features, weight, convolution.bias, next_spacing // spacing, dilation // spacing)
            features = functional.silu(features, inplace=not torch.is_grad_enabled())
            spacing = next_spacing
            yield features, spacing


class MultiscaleCnn(FieldCnn):
    """The head takes every layer's features at the image's centre, and so sets the scales against each other."""

    learning_rate = 5e-3

    def __init__(self, size: int, is_vector: Sequence[bool], outputs: int, width: int) -> None:
        super().__init__(size, is_vector, outputs, width)
        hidden = 8 * width
        self.head = nn.Sequential(
            *(PointwiseLinear(sum(self.widths[1:]), hidden), nn.SiLU(inplace=True)),
            *(PointwiseLinear(hidden, hidden), nn.SiLU(inplace=True)),
            PointwiseLinear(hidden, outputs),
        )

    def forward(self, crops: torch.Tensor, stride: int | None = None) -> torch.Tensor:
        stride = stride or self.stride
        centres = []
        spans = [side - self.size for side in crops.shape[1:4]]
        for features, spacing in self.scales(crops, stride):
            margins = [(side - 1 - span // spacing) // 2 for side, span in zip(features.shape[2:], spans, strict=True)]
            inside = (slice(m, m + s // spacing + 1, stride // spacing) for m, s in zip(margins, spans, strict=True))
            centres.append(features.permute(0, 2, 3, 4, 1)[:, *inside])
        return self.head(torch.cat(centres, dim=-1))


class ImageCnn(Network):
    """FieldCnn's layers on one image at a time, for a channel that differs from image to image."""

    batch_size = IMAGE_CNN_BATCH_SIZE
    learning_rate = 5e-3
    optimiser = "muon"
    tolerates_bfloat16 = True

    def __init__(self, size: int, is_vector: Sequence[bool], outputs: int, width: int) -> None:
        super().__init__(size, is_vector)
        self.layers = FieldCnn(size, is_vector, outputs, width)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        return self.layers(images, stride=self.layers.dilations[-1])


class PaperCnn(Network):
    """Table 1 of arXiv:2112.14743. Its last layer has as many outputs as the loss needs: one, for the paper's."""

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


class WithImagePoisson(Network):
    """Turns one component, a density, into the displacement that it alone gives: nothing outside the image counts."""

    kernel: torch.Tensor

    def __init__(self, is_vector: Sequence[bool], component: int, build: Callable[[list[bool]], Network]) -> None:
        inner = build([*is_vector[:component], True, True, True, *is_vector[component + 1 :]])
        super().__init__(inner.size, is_vector)
        self.inner = inner
        self.component = component
        self.batch_size = inner.batch_size
        self.learning_rate = inner.learning_rate
        self.optimiser = inner.optimiser
        self.tolerates_bfloat16 = inner.tolerates_bfloat16
        # Empty padding keeps the image's periodic copies away. An odd side has no Nyquist mode, which would not turn.
        self.padded = (next(side for side in count(3 * self.size // 2 | 1, 2) if next_fast_len(side) == side),) * 3
        impulse = np.zeros(self.padded, np.float32)
        impulse[0, 0, 0] = 1
        response = torch.from_numpy(displacement(impulse, len(impulse)))
        self.register_buffer("kernel", torch.fft.rfftn(response, self.padded), persistent=False)

    def solve(self, density: torch.Tensor) -> torch.Tensor:
        """From δ (batch, x, y, z) to Ψ in voxels (batch, x, y, z, 3), with ∇·Ψ = −δ."""
        shift = torch.fft.irfftn(torch.fft.rfftn(density[:, None], self.padded) * self.kernel, self.padded)
        return shift[..., : self.size, : self.size, : self.size].movedim(1, -1)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        before = images[..., : self.component]
        after = images[..., self.component + 1 :]
        return self.inner(torch.cat([before, self.solve(images[..., self.component]), after], dim=-1))
