"""StyleGAN3's filtered activation: upsample, leaky ReLU, clamp, downsample."""

from torch import Tensor
from torch.nn import functional as F

from hp_core.nn.equalised import activate_
from hp_core.nn.resample import Padding


def filtered_activation(
    x: Tensor,
    up_filter: Tensor | None,
    down_filter: Tensor | None,
    up: int,
    down: int,
    padding: Padding,
    clamp: float | None,
) -> Tensor:
    """As with `activate_`, callers fold the gain √2 into `x`."""
    x = F.pad(x[:, :, :, None, :, None], (0, up - 1, 0, 0, 0, up - 1)).flatten(4).flatten(2, 3)
    x = activate_(_convolve(F.pad(x, padding) * up**2, up_filter), clamp)
    return _convolve(x, down_filter)[:, :, ::down, ::down]


def _convolve(x: Tensor, taps: Tensor | None) -> Tensor:
    if taps is None:
        return x
    for kernel in [taps] if taps.ndim == 2 else [taps[None], taps[:, None]]:
        x = F.conv2d(x, kernel.flip(0, 1).repeat(x.shape[1], 1, 1, 1), groups=x.shape[1])
    return x
