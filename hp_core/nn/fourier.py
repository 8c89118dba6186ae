"""StyleGAN3's input: Fourier features that w rotates and translates."""

import math
from typing import Annotated, Self

import torch
from pydantic import Field, PositiveFloat, PositiveInt, model_validator
from torch import Tensor, nn
from torch.nn import functional as F

from hp_core.errors import UserError
from hp_core.nn.equalised import EqualisedLinear
from hp_core.spec import Spec

Side = Annotated[int, Field(gt=0, le=2**14)]
Size = tuple[Side, Side]
"""Height and width."""


class FourierSpec(Spec):
    channels: PositiveInt
    size: Size
    sampling_rate: PositiveFloat
    """Pixels in one unit of the canvas, which is the image's height."""
    bandwidth: PositiveFloat

    @model_validator(mode="after")
    def _is_oversampled(self) -> Self:
        if self.sampling_rate <= 2 * self.bandwidth:
            raise UserError(f"A bandwidth of {self.bandwidth:g} needs a sampling rate above twice that.")
        return self


class FourierInput(nn.Module):
    transform: Tensor
    """[3, 3], the inverse of a transformation of the finished image. Users may set it."""
    freqs: Tensor
    phases: Tensor

    def __init__(self, spec: FourierSpec, w_dim: int) -> None:
        super().__init__()
        self.spec = spec
        self.weight = nn.Parameter(torch.randn(spec.channels, spec.channels))
        self.affine = EqualisedLinear(w_dim, 4)
        nn.init.zeros_(self.affine.weight)
        nn.init.ones_(self.affine.bias[:1])
        radii, angles = spec.bandwidth * torch.rand(spec.channels, 1).sqrt(), 2 * math.pi * torch.rand(spec.channels)
        self.register_buffer("transform", torch.eye(3))
        self.register_buffer("freqs", radii * torch.stack([angles.cos(), angles.sin()], dim=1))
        self.register_buffer("phases", torch.rand(spec.channels) - 0.5)

    def forward(self, w: Tensor) -> Tensor:
        """[N, channels, H, W]. Phases need more bits than autocast leaves."""
        with torch.autocast(w.device.type, enabled=False):
            freqs, phases = self._waves(w)
            nyquist = self.spec.sampling_rate / 2
            amplitudes = ((nyquist - freqs.norm(dim=2)) / (nyquist - self.spec.bandwidth)).clamp(0, 1)
            ys, xs = (
                (torch.arange(side, device=w.device, dtype=w.dtype) - (side - 1) / 2) / self.spec.sampling_rate
                for side in self.spec.size
            )
            across = xs[:, None] * freqs[:, None, :, 0] + phases[:, None]
            down = ys[:, None] * freqs[:, None, :, 1]
            waves = (2 * math.pi * (across[:, None] + down[:, :, None])).sin() * amplitudes[:, None, None]
        return F.conv2d(waves.permute(0, 3, 1, 2), self.weight[..., None, None] / math.sqrt(self.spec.channels))

    def _waves(self, w: Tensor) -> tuple[Tensor, Tensor]:
        """Frequencies [N, channels, 2] and phases [N, channels], after w's rotation and shift and then `transform`."""
        if self.transform.shape != (3, 3):
            raise UserError(f"The input transform must be a 3x3 matrix; got shape {list(self.transform.shape)}.")
        pose = self.affine(w)
        pose = pose / pose[:, :2].norm(dim=1, keepdim=True)
        cos, sin, shift = pose[:, :1], pose[:, 1:2], pose[:, None, 2:]
        fx, fy = self.freqs.unbind(dim=1)
        rotated = torch.stack([cos * fx + sin * fy, cos * fy - sin * fx], dim=2)
        transform = self.transform.to(w)
        moved = rotated @ transform[:2] - (rotated * shift).sum(dim=2, keepdim=True) * transform[2]
        return moved[..., :2], self.phases + moved[..., 2]
