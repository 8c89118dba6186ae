"""A 3x3 convolution with half the multiplications, where that pays (Lavin and Gray, CVPR 2016)."""

import torch
from torch import Tensor
from torch.nn import functional as F

# F(4, 3): four outputs of a three-tap filter from six products, OUTPUT @ ((FILTER @ taps) * (INPUT @ six inputs)).
INPUT = torch.tensor(
    [
        [4.0, 0, -5, 0, 1, 0],
        [0, -4, -4, 1, 1, 0],
        [0, 4, -4, -1, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 2, -1, -2, 1, 0],
        [0, 4, 0, -5, 0, 1],
    ]
)
FILTER = torch.tensor([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
OUTPUT = torch.tensor([[1.0, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]])

FEWEST_CHANNELS, FEWEST_ROWS = 128, 32
"""Below these, the transforms of the activations and of the weights cost more than they save."""


def conv3x3(x: Tensor, weight: Tensor) -> Tensor:
    """`conv2d(x, weight, padding=1)`. GPU libraries make this choice themselves, and gradients gain nothing from it."""
    count, channels, height, width = x.shape
    plain = x.is_cpu and x.dtype == torch.float32 and not (x.requires_grad or torch.is_autocast_enabled("cpu"))
    if not plain or channels < FEWEST_CHANNELS or height < FEWEST_ROWS or height % 4:
        return F.conv2d(x, weight, padding=1)
    # Along the height only, which doubles the rounding error. Both axes would cost PPL's small steps more.
    filters = (FILTER @ weight.permute(0, 2, 3, 1).flatten(2)).unflatten(2, (3, channels))
    images = []
    for image in x.permute(0, 2, 3, 1):  # one at a time stays in the cache
        rows = (INPUT @ F.pad(image.flatten(1), (0, 0, 1, 1)).unfold(0, 6, 4).mT).unflatten(2, (width, channels))
        products = [
            F.conv2d(rows[None, :, i].permute(0, 3, 1, 2), filters[:, i, None].permute(0, 3, 1, 2), padding=(0, 1))
            for i in range(6)
        ]
        images.append(OUTPUT @ torch.stack([product[0].permute(1, 2, 0).flatten(1) for product in products], dim=1))
    return (torch.cat(images) if count > 1 else images[0]).reshape(count, height, width, -1).permute(0, 3, 1, 2)
