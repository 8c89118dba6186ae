"""The discriminator on batches whose activations would not fit in memory together."""

from copy import copy

from torch import Tensor, nn

from hp_core.nn.discriminator import Discriminator
from hp_core.nn.recompute import in_parts

CPU_PIXELS, ACCELERATOR_PIXELS = 2**20, 2**22
"""In one pass. R1 holds some 5 GB for each 2**20 pixels in a discriminator of the usual widths."""


def discriminate(D: Discriminator, images: Tensor, c: Tensor | None) -> Tensor:
    """`D(images, c)`. Only the last stage compares images, so the others can take a few at a time."""
    count = max(1, (CPU_PIXELS if images.is_cpu else ACCELERATOR_PIXELS) // (images.shape[2] * images.shape[3]))
    if len(images) <= count:
        return D(images, c)
    blocks, last = nn.Sequential(*map(D.get_submodule, D.stages[:-1])), copy(D)
    last.stages = D.stages[-1:]
    return last(in_parts(blocks, images, count, blocks.parameters()).to(images.dtype), c)
