"""What a model file may ask for. Every limit is well above real use, and is checked before memory is spent."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from hp_core.errors import UserError
from hp_core.models.generator import GeneratorSpec
from hp_core.models.stylegan2 import StyleGAN2Spec
from hp_core.models.stylegan3 import StyleGAN3Spec
from hp_core.nn.discriminator import DiscriminatorSpec

MAX_SIDE = 4096
"""Pixels in an image's height or width."""
MAX_LAYERS = 64
"""Layers in a mapping or a synthesis network, and entries in any other list of a spec."""
MAX_TAPS = 256
"""In one axis of a StyleGAN3 filter, where the paper has up to 24."""
MAX_VALUES = 2**30
"""Numbers in one network. StyleGAN2 has 3e7 at 1024 px."""
MAX_OPERATIONS = 1_000_000
"""Instructions in all the pickles of one file, and values that they expand to."""
MAX_EXPANSION = 8
"""Bytes that an archive unpacks to, for each byte of its own."""


def within(value: int, limit: int, what: str) -> None:
    if value > limit:
        raise UserError(f"It asks for {value:,} {what}, and the limit is {limit:,}. Check where the file came from.")


def check_header(value: Any) -> None:
    """Before a spec is made of this JSON, which takes time that grows with its lists."""
    if isinstance(value, dict | list):
        within(len(value), MAX_LAYERS, "entries in one list")
        for item in value.values() if isinstance(value, dict) else value:
            check_header(item)


def check_spec(spec: GeneratorSpec | DiscriminatorSpec) -> None:
    """The settings that no tensor's shape would contradict, and that cost time or memory or cannot run."""
    within(spec.mapping.layers, MAX_LAYERS, "mapping layers")
    if isinstance(spec, GeneratorSpec):
        within(max(spec.size), MAX_SIDE, "pixels in an image's side")
        labels = (spec.mapping.embedding or spec.w_dim) if spec.c_dim else 0
        if not spec.mapping.layers and spec.z_dim + labels != spec.w_dim:
            raise UserError("Its mapping network has no layers, yet z and w differ in width. Make the file again.")
    if isinstance(spec, StyleGAN2Spec | DiscriminatorSpec) and (len(spec.taps) < 2 or sum(spec.taps) <= 0):
        raise UserError(f"Its resampling filter {spec.taps} needs two taps and a positive sum. Make the file again.")
    if isinstance(spec, StyleGAN3Spec):
        within(len(spec.layers), MAX_LAYERS, "layers")
        for layer in spec.layers:
            within(max(layer.up_taps, layer.down_taps), MAX_TAPS, "taps in a filter")
            side = max(*(side * layer.up_factor for side in layer.in_size), max(layer.out_size) * layer.down_factor)
            within(side, 4 * MAX_SIDE, "pixels in a feature map's side")


class Unfilled(TorchFunctionMode):
    """Networks built in this mode draw no random weights, and may allocate little more than the file's `values`.

    The meta device would do the same, but its first use imports the compiler, which takes longer than a whole load.
    """

    RANDOM = (torch.randn, torch.rand)
    FACTORIES = (*RANDOM, torch.empty, torch.zeros, torch.ones, torch.full)

    def __init__(self, values: int, what: str) -> None:
        super().__init__()
        within(values, MAX_VALUES, f"numbers in its {what}")
        self.what, self.left = what, 3 * values + 2**22  # a projector is built beside the layer that it replaces

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        if func in self.FACTORIES and args:
            self.left -= math.prod(args if isinstance(args[0], int) else args[0])
            if self.left < 0:
                raise UserError(f"It describes a far larger {self.what} than its tensors fill. Copy or make it again.")
        return (torch.empty if func in self.RANDOM else func)(*args, **(kwargs or {}))
