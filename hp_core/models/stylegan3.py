"""The StyleGAN3 generator (Karras et al., "Alias-Free Generative Adversarial Networks", NeurIPS 2021)."""

import math
from functools import partial
from typing import Any, ClassVar, NamedTuple, Self

from pydantic import Field, PositiveFloat, model_validator
from torch import Tensor

from hp_core.errors import UserError
from hp_core.models.generator import ARCHITECTURES, GeneratorSpec, Noise, State, Synthesis
from hp_core.nn.alias_free import AliasFreeConv, LayerSpec, NormalisedToImage
from hp_core.nn.fourier import FourierInput, FourierSpec
from hp_core.nn.mapping import MappingSpec
from hp_core.nn.recompute import in_parts

PROJECTOR_LAYERS = (0, 4, 8, 12)
FIRST_CUTOFF, FIRST_STOPBAND, LAST_STOPBAND_RATIO = 2.0, 2**2.1, 2**0.3
PAPER_DEPTH, PAPER_MARGIN = 14, 10
CRITICAL_LAYERS = 2
"""How many layers before the image are sampled at twice their cutoff and no more."""
TAPS_PER_PIXEL = 6
ACTIVATIONS_IN_A_PASS = 2**29
"""A batch with more than this in its feature maps goes through in parts, which the backward pass computes again."""


@ARCHITECTURES.register("stylegan3")
class StyleGAN3Spec(GeneratorSpec):
    architecture: ClassVar[str] = "stylegan3"
    pipl_epsilon: ClassVar[float] = 1e-2

    mapping: MappingSpec = MappingSpec(layers=2)
    input: FourierSpec
    layers: tuple[LayerSpec, ...] = Field(min_length=2)
    """The last one makes the image: a 1x1 convolution with no activation and no resampling."""
    output_scale: PositiveFloat = 0.25

    @model_validator(mode="after")
    def _layers_connect(self) -> Self:
        given = self.input.channels, self.input.size
        for name, layer in zip(self.layer_names, self.layers, strict=True):
            if (layer.in_channels, layer.in_size) != given:
                raise UserError(f"Layer {name} takes {layer.in_channels, layer.in_size} but is given {given}.")
            given = layer.out_channels, layer.out_size
        last = self.layers[-1]
        if {last.conv_kernel, last.up_factor, last.down_factor, last.up_taps, last.down_taps} != {1} or any(
            last.padding
        ):
            raise UserError("The last layer must be a 1x1 convolution with no resampling and no padding.")
        if last.out_channels != self.channels:
            raise UserError(f"The last layer makes {last.out_channels} channels, but images have {self.channels}.")
        return self

    @classmethod
    def design(
        cls,
        size: tuple[int, int],
        *,
        radial: bool = False,
        channel_base: int = 32768,
        channel_max: int = 512,
        depth: int = PAPER_DEPTH,
        margin: int = PAPER_MARGIN,
        clamp: float | None = 256,
        channels: int = 3,
        **fields: Any,
    ) -> Self:
        """The paper's StyleGAN3-T, or with `radial` its -R, which has 1x1 convolutions and twice the channels.

        `depth` layers come before the image's own. Their maps reach `margin` pixels beyond the image's top and bottom.
        """
        height, width = size
        if height < 8 or height & (height - 1) or width not in (height, height // 2):
            raise UserError(
                f"StyleGAN3 needs a height that is a power of two from 8, and the same width or half; got "
                f"{height}x{width}. Give --size, such as --size 32."
            )
        if depth <= CRITICAL_LAYERS:
            raise UserError(f"StyleGAN3 needs a depth of at least {CRITICAL_LAYERS + 1}, not {depth}.")
        signals = []
        for index in range(depth + 1):
            cutoff, half_width, rate = _band(min(index / (depth - CRITICAL_LAYERS), 1), height)
            count = max(1, round(min(channel_base / 2 / cutoff, channel_max) * (2 if radial else 1)))
            side = height if index >= depth - 1 else rate + 2 * margin
            shape = side, side * width // height
            signals.append(Signal(channels if index == depth else count, shape, rate, cutoff, half_width))
        first = signals[0]
        layers = [
            _layer(before, after, 1 if radial else 3, 2, radial and index < depth - CRITICAL_LAYERS, clamp)
            for index, (before, after) in enumerate(zip([first, *signals[:-2]], signals[:-1], strict=True))
        ]
        return cls(
            channels=channels,
            input=FourierSpec(
                channels=first.channels, size=first.size, sampling_rate=first.rate, bandwidth=first.cutoff
            ),
            layers=(*layers, _layer(signals[-2], signals[-1], 1, 1, False, clamp)),
            **fields,
        )

    @classmethod
    def tiny(cls, **changes: Any) -> Self:
        """`changes` are arguments of `design`."""
        small = partial(cls.design, size=(16, 16), z_dim=12, w_dim=16, channel_base=128, channel_max=12)
        return small(**{"depth": 5, "margin": 2, **changes})

    @property
    def size(self) -> tuple[int, int]:
        return self.layers[-1].out_size

    @property
    def layer_names(self) -> list[str]:
        """Index, width and channels, as in `L0_36_512`."""
        return [f"L{index}_{layer.out_size[1]}_{layer.out_channels}" for index, layer in enumerate(self.layers)]

    @property
    def style_layers(self) -> dict[str, int]:
        return {name: index + 1 for index, name in enumerate(self.layer_names)}

    @property
    def default_layers(self) -> tuple[str, ...]:
        return tuple(name for index, name in enumerate(self.layer_names) if index in PROJECTOR_LAYERS)

    def style_width(self, layer: str) -> int:
        return self.layers[self.layer_names.index(layer)].in_channels

    def build_synthesis(self) -> "StyleGAN3Synthesis":
        return StyleGAN3Synthesis(self)


class Signal(NamedTuple):
    """What a layer puts out."""

    channels: int
    size: tuple[int, int]
    rate: int
    cutoff: float
    half_width: float


def _band(progress: float, height: int) -> tuple[float, float, int]:
    """Cutoff, half-width and sampling rate. Cutoff and stopband rise geometrically as `progress` goes from 0 to 1."""
    cutoff = FIRST_CUTOFF * (height / 2 / FIRST_CUTOFF) ** progress
    stopband = FIRST_STOPBAND * (height / 2 * LAST_STOPBAND_RATIO / FIRST_STOPBAND) ** progress
    rate = 1 << math.ceil(math.log2(min(2 * stopband, height)))
    return cutoff, max(stopband, rate / 2) - cutoff, rate


def _layer(
    before: Signal, after: Signal, kernel: int, oversampling: int, radial: bool, clamp: float | None
) -> LayerSpec:
    """The layer that activates at `oversampling` times its output's rate, padded to keep the canvas centred."""
    up, down = oversampling * after.rate // before.rate, oversampling
    up_taps, down_taps = (TAPS_PER_PIXEL * factor if factor > 1 else 1 for factor in (up, down))
    padding: list[int] = []
    for axis in (1, 0):
        needed = (after.size[axis] - 1) * down + down_taps + up_taps - 1
        total = needed - (before.size[axis] + kernel - 1) * up
        padding += [(total + up) // 2, total - (total + up) // 2]
    left, right, top, bottom = padding
    return LayerSpec(
        in_channels=before.channels,
        out_channels=after.channels,
        in_size=before.size,
        out_size=after.size,
        in_sampling_rate=before.rate,
        out_sampling_rate=after.rate,
        in_cutoff=before.cutoff,
        out_cutoff=after.cutoff,
        in_half_width=before.half_width,
        out_half_width=after.half_width,
        conv_kernel=kernel,
        conv_clamp=clamp,
        up_factor=up,
        down_factor=down,
        up_taps=up_taps,
        down_taps=down_taps,
        down_radial=radial,
        padding=(left, right, top, bottom),
    )


class StyleGAN3Synthesis(Synthesis):
    """Stage 0 makes the Fourier features, and stage i + 1 is layer i. There is no noise."""

    def __init__(self, spec: StyleGAN3Spec) -> None:
        super().__init__()
        self.w_dim, self.num_ws, self.output_scale = spec.w_dim, len(spec.layers) + 1, spec.output_scale
        self.layer_names = spec.layer_names
        self.activations = sum(layer.out_channels * math.prod(layer.out_size) for layer in spec.layers)
        self.input = FourierInput(spec.input, spec.w_dim)
        for name, layer in zip(self.layer_names[:-1], spec.layers, strict=False):
            self.add_module(name, AliasFreeConv(layer, spec.w_dim))
        self.add_module(self.layer_names[-1], NormalisedToImage(spec.layers[-1], spec.w_dim))

    def stage(self, index: int, state: State, w: Tensor, noise: Noise) -> State:
        if index == 0:
            return (self.input(w),)
        x = getattr(self, self.layer_names[index - 1])(state[0], w)
        return (x * self.output_scale if index == self.num_ws - 1 else x,)

    def forward(self, ws: Tensor, noise_mode: Noise = "const") -> Tensor:
        count = max(1, ACTIVATIONS_IN_A_PASS // self.activations)
        return in_parts(partial(super().forward, noise_mode=noise_mode), ws, count, self.parameters())
