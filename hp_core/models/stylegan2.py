"""The StyleGAN2 generator (Karras et al., "Analyzing and Improving the Image Quality of StyleGAN", CVPR 2020)."""

from typing import Any, ClassVar, Self

import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor, nn

from hp_core.models.generator import ARCHITECTURES, GeneratorSpec, Noise, State, Synthesis
from hp_core.nn.mapping import MappingSpec
from hp_core.nn.modulated import StyledConv, ToImage
from hp_core.nn.resample import Taps, upsample


@ARCHITECTURES.register("stylegan2")
class StyleGAN2Spec(GeneratorSpec):
    architecture: ClassVar[str] = "stylegan2"
    pipl_epsilon: ClassVar[float] = 1.0

    widths: tuple[PositiveInt, ...] = Field(min_length=2)
    """Channels at each resolution, from the smallest up."""
    base: tuple[PositiveInt, PositiveInt] = (4, 4)
    """Height and width of the learned constant."""
    taps: Taps = (1, 3, 3, 1)
    clamp: PositiveFloat | None = 256

    @classmethod
    def tiny(cls, **changes: Any) -> Self:
        return cls(z_dim=12, w_dim=16, mapping=MappingSpec(layers=2), widths=(16, 12, 8)).replace(**changes)

    @property
    def size(self) -> tuple[int, int]:
        return self.size_at(len(self.widths) - 1)

    def size_at(self, level: int) -> tuple[int, int]:
        return self.base[0] << level, self.base[1] << level

    @property
    def blocks(self) -> list[str]:
        return [f"b{self.size_at(level)[0]}" for level in range(len(self.widths))]

    @property
    def style_layers(self) -> dict[str, int]:
        names = [f"{block}.{conv}" for block in self.blocks for conv in ("conv0", "conv1")]
        return {name: index for index, name in enumerate(names[1:])}

    @property
    def default_layers(self) -> tuple[str, ...]:
        return tuple(f"{block}.conv0" for block in self.blocks[1:])

    def style_width(self, layer: str) -> int:
        return self.widths[self.style_layers[layer] // 2]

    def build_synthesis(self) -> "StyleGAN2Synthesis":
        return StyleGAN2Synthesis(self)


class Block(nn.Module):
    def __init__(self, spec: StyleGAN2Spec, level: int) -> None:
        super().__init__()
        width, size = spec.widths[level], spec.size_at(level)
        if level == 0:
            self.const = nn.Parameter(torch.randn(width, *size))
        else:
            self.conv0 = StyledConv(spec.widths[level - 1], width, spec.w_dim, size, up=spec.taps, clamp=spec.clamp)
        self.conv1 = StyledConv(width, width, spec.w_dim, size, clamp=spec.clamp)
        self.torgb = ToImage(width, spec.channels, spec.w_dim, clamp=spec.clamp)


class StyleGAN2Synthesis(Synthesis):
    """Even stages run a block's `conv1`. Odd ones add its share of the image and run the next block's `conv0`."""

    def __init__(self, spec: StyleGAN2Spec) -> None:
        super().__init__()
        self.taps, self.w_dim, self.num_ws = spec.taps, spec.w_dim, 2 * len(spec.widths)
        self.blocks = [Block(spec, level) for level in range(len(spec.widths))]
        for name, block in zip(spec.blocks, self.blocks, strict=True):
            self.add_module(name, block)
        self.noise_offsets = [0]
        for name in spec.style_layers:
            self.noise_offsets.append(self.noise_offsets[-1] + self.get_buffer(f"{name}.noise_const").numel())
        self.noise_dim = self.noise_offsets[-1]

    def stage(self, index: int, state: State, w: Tensor, noise: Noise) -> State:
        block = self.blocks[index // 2]
        x, *earlier = state or (block.const[None],)
        if index % 2 == 0:
            return self._convolve(block.conv1, index, x, w, noise), *earlier
        image = block.torgb(x, w)
        if earlier:
            image = image + upsample(earlier[0], self.taps)
        if index == self.num_ws - 1:
            return (image,)
        return self._convolve(self.blocks[index // 2 + 1].conv0, index, x, w, noise), image

    def _convolve(self, layer: StyledConv, index: int, x: Tensor, w: Tensor, noise: Noise) -> Tensor:
        shape = (len(w), 1, *layer.noise_const.shape)
        if isinstance(noise, Tensor):
            return layer(x, w, noise[:, self.noise_offsets[index] : self.noise_offsets[index + 1]].reshape(shape))
        if noise == "random":
            return layer(x, w, torch.randn(shape, device=w.device, dtype=w.dtype))
        return layer(x, w, layer.noise_const if noise == "const" else None)
