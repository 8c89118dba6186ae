"""Networks with a shared trunk and one head for each domain."""

import math
from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from hp_core.nn.residual import SLOPE, DownBlock, he_initialise


class WholeConv(nn.Conv2d):
    """A convolution as large as its input, run as the matrix product that it is. It gives [N, C]."""

    def forward(self, x: Tensor) -> Tensor:
        return F.linear(x.permute(0, 2, 3, 1).flatten(1), self.weight.permute(0, 2, 3, 1).flatten(1), self.bias)


class DomainEncoder(nn.Module):
    """Images to `outputs` numbers from their domain's head: StarGAN v2's style encoder, and its discriminator."""

    def __init__(self, channels: int, widths: Sequence[int], domains: int, outputs: int) -> None:
        super().__init__()
        self.outputs = outputs
        self.shared = nn.Sequential(
            nn.Conv2d(channels, widths[0], 3, padding=1),
            *(DownBlock(a, b, halve=True, normalise=False) for a, b in pairwise(widths)),
            nn.LeakyReLU(SLOPE),
            WholeConv(widths[-1], widths[-1], 4),
            nn.LeakyReLU(SLOPE),
        )
        self.heads = nn.Linear(widths[-1], domains * outputs)
        he_initialise(self)

    def forward(self, x: Tensor, domain: Tensor) -> Tensor:
        every = self.heads(self.shared(x)).unflatten(1, (-1, self.outputs))
        return every[torch.arange(len(x), device=x.device), domain]


class DomainMapping(nn.Module):
    """Latents to styles: four shared layers, then four of the domain's own. All heads run as one batched product."""

    def __init__(self, z_dim: int, width: int, domains: int, style_dim: int) -> None:
        super().__init__()
        layers = (nn.Linear(inputs, width) for inputs in (z_dim, width, width, width))
        self.shared = nn.Sequential(*(module for layer in layers for module in (layer, nn.ReLU())))
        he_initialise(self.shared)
        sizes = width, width, width, style_dim
        self.weights = nn.ParameterList(torch.randn(domains, width, size) * math.sqrt(2 / width) for size in sizes)
        self.biases = nn.ParameterList(torch.zeros(domains, 1, size) for size in sizes)

    def forward(self, z: Tensor, domain: Tensor) -> Tensor:
        x = self.shared(z).expand(len(self.weights[0]), -1, -1)
        for index, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            x = torch.baddbmm(bias, x.relu() if index else x, weight)
        return x[domain, torch.arange(len(z), device=z.device)]
