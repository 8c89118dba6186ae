"""StarGAN v2 (Choi et al., CVPR 2020): a generator, and a mapping network and a style encoder that give it styles."""

from itertools import pairwise
from typing import Any, ClassVar, Self

import torch
from pydantic import Field, NonNegativeFloat, PositiveInt, model_validator
from torch import Tensor, nn
from torch.nn import functional as F

from hp_core.errors import UserError
from hp_core.models.translator import TRANSLATORS, Content, Masks, Translator, TranslatorSpec
from hp_core.nn.domain_heads import DomainEncoder, DomainMapping
from hp_core.nn.fan import FAN
from hp_core.nn.landmark_masks import landmark_masks
from hp_core.nn.residual import SLOPE, DownBlock, InstanceNorm, UpBlock, he_initialise, laplacian

MASK_AT = {32: 0, 64: 1, 128: 1}
"""The resolutions that the high-pass path joins, and which of the two masks each takes."""


@TRANSLATORS.register("stargan2")
class StarGAN2Spec(TranslatorSpec):
    architecture: ClassVar[str] = "stargan2"
    has_latents: ClassVar[bool] = True
    styles_need_domains: ClassVar[bool] = True

    style_dim: PositiveInt = 64
    z_dim: PositiveInt = 16
    mapping_width: PositiveInt = 512
    widths: tuple[PositiveInt, ...]
    """The channels at each resolution, from the image's down to 4 px."""
    halvings: PositiveInt
    """How often the generator halves the image. The paper goes down to 16 px, or to 8 px with the high-pass path."""
    bottleneck: int = Field(default=2, ge=0, le=16)
    """Blocks at the smallest resolution, in each of the generator's encoder and decoder."""
    high_pass: NonNegativeFloat = 0
    """`w_hpf`, by which the high-pass filter is divided. With 0 there is no such path."""
    landmarks: bool = False
    """Whether it carries the landmark network, and so makes its own masks."""

    @model_validator(mode="after")
    def _sizes_agree(self) -> Self:
        if self.resolution != 2 << len(self.widths):
            raise ValueError(f"{len(self.widths)} widths are for {2 << len(self.widths)} px, not {self.resolution}")
        if self.halvings >= len(self.widths):
            raise ValueError(f"{self.resolution} px can be halved {len(self.widths) - 1} times, not {self.halvings}")
        if self.high_pass and not any(self.resolution >> level in MASK_AT for level in range(self.halvings)):
            raise ValueError("the high-pass path needs a block of the generator at 32, 64 or 128 px")
        if self.landmarks and not self.high_pass:
            raise ValueError("only a high-pass model has a landmark network")
        return self

    @classmethod
    def tiny(cls, **changes: Any) -> Self:
        sizes = {"resolution": 32, "domains": 3, "style_dim": 8, "z_dim": 4, "mapping_width": 16}
        return cls(**{**sizes, "widths": (4, 8, 8, 8), "halvings": 2, "bottleneck": 1, **changes})

    @property
    def needs_masks(self) -> bool:
        return bool(self.high_pass) and not self.landmarks

    def build(self) -> "StarGAN2":
        return StarGAN2(self)

    def discriminator(self) -> DomainEncoder:
        return DomainEncoder(self.channels, self.widths, self.domains, 1)


class ImageGenerator(nn.Module):
    """The layers are named as in the official checkpoints."""

    def __init__(self, spec: StarGAN2Spec) -> None:
        super().__init__()
        widths = spec.widths[: spec.halvings + 1]
        blocks = [(a, b, True) for a, b in pairwise(widths)] + [(widths[-1], widths[-1], False)] * spec.bottleneck
        self.from_rgb = nn.Conv2d(spec.channels, widths[0], 3, padding=1)
        self.encode = nn.ModuleList(DownBlock(a, b, halve=resample, normalise=True) for a, b, resample in blocks)
        self.decode = nn.ModuleList(
            UpBlock(b, a, spec.style_dim, double=resample, shortcut=not spec.high_pass)
            for a, b, resample in reversed(blocks)
        )
        self.to_rgb = nn.Sequential(
            InstanceNorm(widths[0]), nn.LeakyReLU(SLOPE, inplace=True), nn.Conv2d(widths[0], spec.channels, 1)
        )
        he_initialise(self)


class StarGAN2(Translator):
    """Its content is the encoder's output, then what the high-pass path adds at each resolution from the largest."""

    spec: StarGAN2Spec
    filter: Tensor

    def __init__(self, spec: StarGAN2Spec) -> None:
        super().__init__()
        self.spec, self.z_dim = spec, spec.z_dim
        self.generator = ImageGenerator(spec)
        self.mapping = DomainMapping(spec.z_dim, spec.mapping_width, spec.domains, spec.style_dim)
        self.style_encoder = DomainEncoder(spec.channels, spec.widths, spec.domains, spec.style_dim)
        self.fan = FAN() if spec.landmarks else None
        self.register_buffer("filter", laplacian() / (spec.high_pass or 1), persistent=False)

    def masks(self, x: Tensor) -> Masks:
        if self.fan is None:
            raise UserError(
                "This model has no landmark network to make masks for a high-pass path. Pass `masks`, or load a "
                "checkpoint that holds `fan`. Masks of zeros turn the path off."
            )
        return landmark_masks(self.fan(x))

    def encode(self, x: Tensor, masks: Masks | None = None) -> Content:
        if self.spec.high_pass and masks is None:
            masks = self.masks(x)
        x, details = self.generator.from_rgb(self._checked(x)), []
        for level, block in enumerate(self.generator.encode):
            if self.spec.high_pass and masks is not None and level < self.spec.halvings and x.shape[2] in MASK_AT:
                mask = F.interpolate(masks[MASK_AT[x.shape[2]]], x.shape[2:], mode="bilinear")
                details.append(F.conv2d(x * mask, self.filter.expand(x.shape[1], 1, 3, 3), None, 1, 1, 1, x.shape[1]))
            x = block(x)
        return x, *details

    def decode(self, content: Content, s: Tensor) -> Tensor:
        x, details = content[0], {detail.shape[2]: detail for detail in content[1:]}
        for block in self.generator.decode:
            x = block(x, s)
            if x.shape[2] in details:
                x = x + details[x.shape[2]]
        return self.generator.to_rgb(x)

    def style_from_image(self, x: Tensor, domain: Tensor) -> Tensor:
        return self.style_encoder(self._checked(x), domain)

    def style_from_latent(self, z: Tensor, domain: Tensor) -> Tensor:
        return self.mapping(z, domain)

    def _checked(self, x: Tensor) -> Tensor:
        shape = self.spec.channels, *self.spec.size
        if x.shape[1:] != shape:
            raise UserError(f"This model takes images [N, {', '.join(map(str, shape))}]; got {list(x.shape)}.")
        return x.contiguous(memory_format=torch.channels_last)
