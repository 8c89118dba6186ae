"""Keeping up the running input magnitudes by which StyleGAN3's layers are normalised."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch
from torch import Tensor, nn

HALF_LIFE = 20_000
"""In images."""


@contextmanager
def tracking_magnitudes(network: nn.Module) -> Iterator[None]:
    """Inside, each pass in training mode moves every layer's `magnitude_ema` towards the mean square of its input."""
    with ExitStack() as hooks:
        for layer in network.modules():
            if layer.training and hasattr(layer, "magnitude_ema"):
                hooks.enter_context(layer.register_forward_pre_hook(_observe))
        yield


@torch.no_grad()
def _observe(layer: nn.Module, inputs: tuple[Tensor, ...]) -> None:
    x, average = inputs[0], layer.get_buffer("magnitude_ema")
    # A norm over one short axis is accurate in float32, and needs no squared copy of a large map.
    mean_square = torch.linalg.vector_norm(x, dim=1, dtype=average.dtype).square().mean() / x.shape[1]
    average.lerp_(mean_square, 1 - 0.5 ** (len(x) / HALF_LIFE))
