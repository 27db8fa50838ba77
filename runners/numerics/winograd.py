"""A 3 × 3 × 3 convolution with half the products, for inference on the CPU (Lavin and Gray 2016, F(4, 3)).

Along x, four outputs are a product of polynomials in six inputs and three weights, which six values fix.
For each value there is left a convolution in y and z alone.
"""

import math

import torch
from torch.nn import functional

OUTPUTS = 4  # of one tile
POINTS = torch.tensor([1, -1, 0.5, -0.5, 2, -2], dtype=torch.float64)  # these keep rounding errors near 1e-6
_POWERS = torch.linalg.vander(POINTS)
FROM_INPUTS = torch.linalg.inv(_POWERS).T.float().contiguous()
FROM_WEIGHTS = _POWERS[:, :3].float()
TO_OUTPUTS = _POWERS[:, :OUTPUTS].T.float().contiguous()


def conv3d(features: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None, dilation: int) -> torch.Tensor:
    """As torch's, with no stride and no padding. `features` (batch, channel, x, y, z) should be channels last."""
    batch, channels, *sides = features.shape
    x, y, z = (side - 2 * dilation for side in sides)
    tiles = math.ceil(x / (OUTPUTS * dilation))
    planes = features.permute(0, 2, 3, 4, 1)
    if missing := tiles * OUTPUTS * dilation - x:
        planes = functional.pad(planes, (0, 0, 0, 0, 0, 0, 0, missing))
    # A row is `dilation` planes, so the kernel's three taps are in rows that follow each other.
    rows = planes.reshape(batch, tiles * OUTPUTS + 2, -1)
    kernels = torch.einsum("px,ocxyz->poyzc", FROM_WEIGHTS, weight).contiguous().permute(0, 1, 4, 2, 3)
    # Every power of the first point is 1, so what is added there reaches each output.
    biases = [bias, *[None] * (len(POINTS) - 1)]
    outputs = features.new_empty(batch, tiles, OUTPUTS, dilation * y * z * len(weight))
    images = features.new_empty(len(POINTS), dilation, *sides[1:], channels)
    products = features.new_empty(len(POINTS), dilation, y, z, len(weight))
    for item in range(batch):
        for tile in range(tiles):
            inputs = rows[item, tile * OUTPUTS : tile * OUTPUTS + len(POINTS)]
            torch.mm(FROM_INPUTS, inputs, out=images.flatten(1))
            for point, image in enumerate(images.permute(0, 1, 4, 2, 3)):
                product = functional.conv2d(image, kernels[point], biases[point], dilation=dilation)
                products[point] = product.permute(0, 2, 3, 1)
            torch.mm(TO_OUTPUTS, products.flatten(1), out=outputs[item, tile])
    return outputs.view(batch, -1, y, z, len(weight))[:, :x].permute(0, 4, 1, 2, 3)
