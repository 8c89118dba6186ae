"""HomoGAN (Chen et al., CVPR 2019): an autoencoder whose latent space has a learned, branched interpolator.

The method moves a source's features F towards a reference's F' along `F + Σ v_k T_k(F' - F)`, with a control
vector v. Here a style is the whole of F'. The branches T_k have no biases, so T_k(t d) = t T_k(d) for t ≥ 0, and a
straight line from the source's own style to the reference's is exactly the method's path from v = 0 to v = 1.
"""

from itertools import pairwise
from typing import Any, ClassVar, Self

import torch
from pydantic import Field, PositiveInt, model_validator
from torch import Tensor, nn

from hp_core.models.translator import TRANSLATORS, Content, Masks, Translator, TranslatorSpec

Stages = tuple[tuple[PositiveInt, ...], ...]
"""The widths of the 3x3 convolutions at each resolution, in the order that they run."""

VGG16: Stages = ((64, 64), (128, 128), (256, 256, 256), (512, 512, 512), (512,))
"""Up to ReLU5_1."""
DECODER: Stages = ((512,), (256, 256, 256, 256), (128, 128, 128, 128), (64, 64), (64,))

TRANSLATING = (1.0, 0.0)
"""The control vector that changes the label and keeps the rest. The second branch carries all that is not the label."""


@TRANSLATORS.register("homogan")
class HomoGANSpec(TranslatorSpec):
    architecture: ClassVar[str] = "homogan"

    encoder: Stages = Field(default=VGG16, min_length=1)
    decoder: Stages = DECODER

    @classmethod
    def of(cls, resolution: int, encoder: Stages = VGG16, **fields: Any) -> Self:
        """With the `style_dim` that follows from the encoder."""
        style_dim = encoder[-1][-1] * max(1, resolution >> (len(encoder) - 1)) ** 2
        return cls.parse({"resolution": resolution, "encoder": encoder, "style_dim": style_dim, **fields}, "HomoGAN")

    @classmethod
    def tiny(cls, **changes: Any) -> Self:
        layers = {"encoder": ((4,), (4,), (8,), (8,)), "decoder": ((8,), (4,), (4,), ())}
        return cls.of(**{"resolution": 32, "domains": 3, **layers, **changes})

    @property
    def latent(self) -> tuple[int, int, int]:
        side = self.resolution >> (len(self.encoder) - 1)
        return self.encoder[-1][-1], side, side

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not all(self.encoder) or len(self.decoder) != len(self.encoder):
            raise ValueError("the encoder needs a convolution in every stage, and the decoder as many stages")
        factor = 2 ** (len(self.encoder) - 1)
        if self.resolution % factor or self.resolution < 2 * factor:
            raise ValueError(f"the size must be a multiple of {factor} from {2 * factor}; got {self.resolution}")
        width, side, _ = self.latent
        if self.style_dim != width * side**2:
            raise ValueError(f"a style is the encoder's whole output, so style_dim must be {width * side**2}")
        return self

    def build(self) -> "HomoGAN":
        return HomoGAN(self)


class Encoder(nn.Module):
    """It sees RGB with ImageNet's normalisation, so that VGG's weights can be its start."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, stages: Stages) -> None:
        super().__init__()
        self.features, width = nn.Sequential(), 3
        for index, widths in enumerate(stages):
            self.features.extend([nn.MaxPool2d(2)] if index else [])
            for a, b in pairwise((width, *widths)):
                self.features.extend([_conv(a, b), nn.ReLU(inplace=True)])
            width = widths[-1]
        self.register_buffer("mean", 2 * torch.tensor([0.485, 0.456, 0.406])[:, None, None] - 1)
        self.register_buffer("deviation", 2 * torch.tensor([0.229, 0.224, 0.225])[:, None, None])

    def normalised(self, images: Tensor) -> Tensor:
        return ((images - self.mean) / self.deviation).contiguous(memory_format=torch.channels_last)

    def forward(self, images: Tensor) -> Tensor:
        return self.features(self.normalised(images))


class Interpolator(nn.Module):
    def __init__(self, width: int, branches: int) -> None:
        super().__init__()
        self.branches = nn.ModuleList(self._branch(width) for _ in range(branches))

    def forward(self, source: Tensor, reference: Tensor, control: Tensor) -> Tensor:
        """`control` is [N, branches], or [branches] for all."""
        difference = reference - source
        moves = torch.stack([branch(difference) for branch in self.branches], dim=1)
        return source + (control[..., None, None, None] * moves).sum(dim=1)

    @staticmethod
    def _branch(width: int) -> nn.Module:
        first, second = _conv(width, width, bias=False), _conv(width, width, bias=False)
        return nn.Sequential(first, nn.ReLU(), second, nn.ReLU(), nn.Conv2d(width, width, 3, padding=1, bias=False))


class HomoGAN(Translator):
    spec: HomoGANSpec

    def __init__(self, spec: HomoGANSpec) -> None:
        super().__init__()
        self.spec, width = spec, spec.latent[0]
        self.encoder = Encoder(spec.encoder)
        self.interpolator = Interpolator(width, len(TRANSLATING))
        self.decoder = nn.Sequential()
        for index, widths in enumerate(spec.decoder):
            self.decoder.extend([nn.Upsample(scale_factor=2)] if index else [])
            for a, b in pairwise((width, *widths)):
                self.decoder.extend([_conv(a, b, bias=False), nn.BatchNorm2d(b), nn.ReLU(inplace=True)])
            width = (width, *widths)[-1]
        self.decoder.append(nn.Conv2d(width, spec.channels, 3, padding=1))
        self.to(memory_format=torch.channels_last)

    def encode(self, x: Tensor, masks: Masks | None = None) -> Content:
        return (self.encoder(x),)

    def style_from_image(self, x: Tensor, domain: Tensor) -> Tensor:
        return self.encoder(x).flatten(1)

    def decode(self, content: Content, s: Tensor) -> Tensor:
        return self.interpolate(content, s, s.new_tensor(TRANSLATING))

    def interpolate(self, content: Content, s: Tensor, control: Tensor) -> Tensor:
        """The image at any control vector: (0, 0) rebuilds the source, and (1, 1) the reference."""
        return self.decoder(self.interpolator(content[0], s.unflatten(1, self.spec.latent), control))


def _conv(inputs: int, outputs: int, bias: bool = True) -> nn.Conv2d:
    """A convolution that keeps its input's scale through a ReLU."""
    conv = nn.Conv2d(inputs, outputs, 3, padding=1, bias=bias)
    nn.init.kaiming_normal_(conv.weight, nonlinearity="relu")
    return conv
