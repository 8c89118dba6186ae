"""TUNIT (Baek et al., ICCV 2021): a guiding network that finds domains and styles, and an AdaIN generator."""

from itertools import pairwise
from typing import Any, ClassVar, Self

import torch
from pydantic import Field, NonNegativeInt, PositiveInt, model_validator
from torch import Tensor, nn
from torch.nn import functional as F

from hp_core.models.translator import TRANSLATORS, Content, Masks, Translator, TranslatorSpec
from hp_core.nn.residual import AdaIN, he_initialise

VGG11 = ((64,), (128,), (256, 256), (512, 512), (512, 512))
RESIDUAL_GAIN = 0.1


@TRANSLATORS.register("tunit")
class TunitSpec(TranslatorSpec):
    architecture: ClassVar[str] = "tunit"
    labelled_domains: ClassVar[bool] = False

    style_dim: PositiveInt = 128
    guide: tuple[tuple[PositiveInt, ...], ...] = Field(default=VGG11, min_length=1)
    """The widths of the guiding network's convolutions before each pooling."""
    widths: tuple[PositiveInt, ...] = Field(default=(64, 128, 256, 512), min_length=1)
    """The generator's, from the images' size down to the content's."""
    residual_blocks: NonNegativeInt = 2
    hidden: PositiveInt = 256
    """The width of the network between a style and the AdaIN layers."""

    @classmethod
    def tiny(cls, **changes: Any) -> Self:
        layers = {"guide": ((4,), (8,), (8,)), "widths": (4, 4, 8), "residual_blocks": 1, "hidden": 8}
        return cls(**{"resolution": 32, "domains": 3, "style_dim": 8, **layers, **changes})

    @model_validator(mode="after")
    def _fits_the_size(self) -> Self:
        smallest = max(4, 2 ** max(len(self.guide), len(self.widths)))
        if self.resolution < smallest or self.resolution & (self.resolution - 1):
            raise ValueError(f"the size must be a power of two from {smallest}; got {self.resolution}")
        if not all(self.guide):
            raise ValueError("the guiding network needs a convolution in every stage")
        return self

    def build(self) -> "Tunit":
        return Tunit(self)


class Guide(nn.Module):
    def __init__(self, spec: TunitSpec) -> None:
        super().__init__()
        self.features, width = nn.Sequential(), spec.channels
        for widths in spec.guide:
            for a, b in pairwise((width, *widths)):
                conv = nn.Conv2d(a, b, 3, padding=1, bias=False)
                nn.init.kaiming_normal_(conv.weight, mode="fan_out", nonlinearity="relu")
                self.features.extend([conv, nn.BatchNorm2d(b), nn.ReLU(inplace=True)])
            self.features.append(nn.MaxPool2d(2))
            width = widths[-1]
        self.style, self.cluster = nn.Linear(width, spec.style_dim), nn.Linear(width, spec.domains)
        for head in self.style, self.cluster:
            nn.init.normal_(head.weight, std=0.01)
            nn.init.zeros_(head.bias)
        self.to(memory_format=torch.channels_last)

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Styles [N, style_dim], and logits of the clusters [N, domains]."""
        hidden = self.features(images).mean(dim=(2, 3))
        return self.style(hidden), self.cluster(hidden)


class Styled(nn.Module):
    """A convolution and AdaIN."""

    def __init__(self, inputs: int, outputs: int, kernel: int, hidden: int) -> None:
        super().__init__()
        self.conv, self.norm = _conv(inputs, outputs, kernel), AdaIN(hidden, outputs)

    def forward(self, x: Tensor, code: Tensor) -> Tensor:
        return self.norm(self.conv(x), code)


class TunitGenerator(nn.Module):
    def __init__(self, spec: TunitSpec) -> None:
        super().__init__()
        widths, deep, hidden, blocks = spec.widths, spec.widths[-1], spec.hidden, range(spec.residual_blocks)
        self.down = nn.Sequential(*_normalised(spec.channels, widths[0], 7), nn.ReLU())
        for a, b in pairwise(widths):
            self.down.extend([*_normalised(a, b, 4, stride=2), nn.ReLU()])
        self.plain = nn.ModuleList(
            nn.Sequential(*_normalised(deep, deep, 3), nn.ReLU(), *_normalised(deep, deep, 3)) for _ in blocks
        )
        self.code = nn.Sequential(nn.Linear(spec.style_dim, hidden), nn.ReLU(), nn.Linear(hidden, hidden), nn.ReLU())
        self.firsts, self.seconds = (nn.ModuleList(Styled(deep, deep, 3, hidden) for _ in blocks) for _ in range(2))
        self.up = nn.ModuleList(Styled(a, b, 5, hidden) for a, b in pairwise(reversed(widths)))
        self.to_image = _conv(widths[0], spec.channels, 7, bias=True)
        he_initialise(self)

    def encode(self, images: Tensor) -> Tensor:
        x = self.down(images)
        for block in self.plain:
            x = x + RESIDUAL_GAIN * block(x)
        return x

    def decode(self, x: Tensor, s: Tensor) -> Tensor:
        code = self.code(s)
        for first, second in zip(self.firsts, self.seconds, strict=True):
            x = x + RESIDUAL_GAIN * second(first(x, code).relu(), code)
        for layer in self.up:
            x = layer(F.interpolate(x, scale_factor=2), code).relu()
        return self.to_image(x).tanh()


class Tunit(Translator):
    spec: TunitSpec

    def __init__(self, spec: TunitSpec) -> None:
        super().__init__()
        self.spec, self.guide, self.generator = spec, Guide(spec), TunitGenerator(spec)

    def encode(self, x: Tensor, masks: Masks | None = None) -> Content:
        return (self.generator.encode(x),)

    def decode(self, content: Content, s: Tensor) -> Tensor:
        return self.generator.decode(content[0], s)

    def style_from_image(self, x: Tensor, domain: Tensor) -> Tensor:
        return self.guide(x)[0]

    def clusters(self, x: Tensor) -> Tensor:
        """The domain [N] in which the model itself puts each image."""
        return self.guide(x)[1].argmax(dim=1)


def _conv(inputs: int, outputs: int, kernel: int, stride: int = 1, bias: bool = False) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, kernel, stride, (kernel - 1) // 2, bias=bias, padding_mode="reflect")


def _normalised(inputs: int, outputs: int, kernel: int, stride: int = 1) -> list[nn.Module]:
    return [_conv(inputs, outputs, kernel, stride), nn.InstanceNorm2d(outputs)]
