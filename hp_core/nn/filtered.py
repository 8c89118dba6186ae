"""StyleGAN3's filtered activation: upsample, leaky ReLU, clamp, downsample.

The upsampled map is 4 to 16 times the input, so it never exists whole. It is made a tile at a time, inside the
processor's cache, and made again for the gradient.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import torch
from torch import Tensor

from hp_core.nn.depthwise import Stencil, collect, spread, stencils
from hp_core.nn.equalised import SLOPE, activate_
from hp_core.nn.linear_map import linear_map
from hp_core.nn.resample import Padding

CPU_TILE, ACCELERATOR_TILE = 2**21, 2**27
"""Upsampled values in a tile: what a cache holds, and enough to hide the cost of launching a kernel."""
LANES = 16
"""Channels that a vector instruction takes at once."""

Index = tuple[slice, slice, slice, slice]


class Tile(NamedTuple):
    source: Index
    target: Index
    up: list[Stencil]
    down: list[Stencil]


class Span(NamedTuple):
    """A tile along one axis."""

    source: slice
    target: slice
    start: int
    """Where the upsampled part begins, counted from the first value that the source reaches."""
    coarse: int
    fine: int
    out: int


@dataclass(frozen=True)
class FilteredActivation:
    """Insert `up - 1` zeros after each pixel, pad, filter, activate, filter, and keep every `down`th pixel.

    Filters are [k] if separable, else [k, k], and get no gradient. As with `activate_`, the caller adds the gain √2.
    """

    up_filter: Tensor
    down_filter: Tensor
    up: int
    down: int
    padding: Padding
    clamp: float | None

    def __call__(self, x: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
        """Of `x * scale + shift`, with `scale` and `shift` [N, C]. Tiles take their precision, and the result x's."""
        scale, shift = (values[..., None, None] * self.up**2 for values in (scale, shift))
        if torch.is_grad_enabled() and any(tensor.requires_grad for tensor in (x, scale, shift)):
            return _Recomputed.apply(self, x, scale, shift)
        return self.value(x, scale, shift)

    def value(self, x: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
        out = self._empty_output(x)
        with torch.autocast(x.device.type, enabled=False):
            for tile in self._tiles(x):
                out[tile.target] = collect(activate_(_upsampled(tile, x, scale, shift), self.clamp), tile.down)
        return out

    def push(self, x: Tensor, scale: Tensor, shift: Tensor, change: Tensor) -> Tensor:
        """The Jacobian with respect to `x * scale + shift`, times `change`."""
        out = self._empty_output(x)
        with torch.autocast(x.device.type, enabled=False):
            for tile in self._tiles(x):
                fine = spread(_piece(change, tile.source, scale), tile.up)
                out[tile.target] = collect(self._gate(fine, _upsampled(tile, x, scale, shift)), tile.down)
        return out

    def pull(self, x: Tensor, scale: Tensor, shift: Tensor, grad: Tensor) -> Tensor:
        """The transpose of `push`."""
        out = torch.zeros_like(x)
        with torch.autocast(x.device.type, enabled=False):
            for tile in self._tiles(x):
                fine = spread(_piece(grad, tile.target, scale), tile.down)
                out[tile.source].add_(collect(self._gate(fine, _upsampled(tile, x, scale, shift)), tile.up))
        return out

    def _gate(self, values: Tensor, at: Tensor) -> Tensor:
        """`values` times the slope of `activate_` at `at`, in place."""
        if self.clamp is not None:
            torch.ops.aten.hardtanh_backward(values, at, -self.clamp / SLOPE, self.clamp, grad_input=values)
        return torch.ops.aten.leaky_relu_backward(values, at, SLOPE, False, grad_input=values)

    def _empty_output(self, x: Tensor) -> Tensor:
        return x.new_empty(len(x), self._out_side(x, 0), self._out_side(x, 1), x.shape[1]).permute(0, 3, 1, 2)

    def _padding(self, axis: int) -> tuple[int, int]:
        return self.padding[:2] if axis else self.padding[2:]

    def _out_side(self, x: Tensor, axis: int) -> int:
        padded = x.shape[2 + axis] * self.up + sum(self._padding(axis))
        return (padded - len(self.up_filter) - len(self.down_filter) + 1) // self.down + 1

    def _tiles(self, x: Tensor) -> Iterator[Tile]:
        budget = CPU_TILE if x.is_cpu else ACCELERATOR_TILE
        side = max(1, int((budget / LANES) ** 0.5) // self.down)
        reversed_down = self.down_filter.flip(list(range(self.down_filter.ndim)))  # `collect` correlates
        for rows, columns in product(self._spans(x, 0, side), self._spans(x, 1, side)):
            fine = rows.fine, columns.fine
            up = stencils(self.up_filter, self.up, (rows.start, columns.start), (rows.coarse, columns.coarse), fine)
            down = stencils(reversed_down, self.down, (0, 0), (rows.out, columns.out), fine)
            maps = budget // (rows.fine * columns.fine)
            for samples, channels in product(_parts(len(x), maps // x.shape[1]), _parts(x.shape[1], maps, LANES)):
                source, target = (rows.source, columns.source), (rows.target, columns.target)
                yield Tile((samples, channels, *source), (samples, channels, *target), up, down)

    def _spans(self, x: Tensor, axis: int, side: int) -> Iterator[Span]:
        taps, size = len(self.up_filter), x.shape[2 + axis]
        for target in _parts(self._out_side(x, axis), side, self.up):
            out = target.stop - target.start
            fine = (out - 1) * self.down + len(self.down_filter)
            start = target.start * self.down + taps - 1 - self._padding(axis)[0]
            first = min(max((start - taps) // self.up + 1, 0), size - 1)
            stop = max(min((start + fine - 1) // self.up + 1, size), first + 1)
            yield Span(slice(first, stop), target, start - first * self.up, stop - first, fine, out)


def _parts(total: int, most: int, multiple: int = 1) -> list[slice]:
    """Nearly equal slices of about `most` or fewer, each starting at a multiple of `multiple`."""
    count = max(1, -(-total // max(most, 1)))
    step = max(1, -(-total // (count * multiple))) * multiple
    return [slice(first, min(first + step, total)) for first in range(0, total, step)]


def _piece(x: Tensor, index: Index, precise: Tensor) -> Tensor:
    return x[index].to(precise.dtype).contiguous(memory_format=torch.channels_last)


def _upsampled(tile: Tile, x: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
    maps = tile.source[:2]
    return spread(torch.mul(x[tile.source], scale[maps]).add_(shift[maps]), tile.up)


class _Recomputed(torch.autograd.Function):
    """The activation is piecewise linear, so its Jacobian is locally constant and gives derivatives of any order."""

    @staticmethod
    def forward(ctx: Any, activation: FilteredActivation, x: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
        ctx.activation = activation
        ctx.save_for_backward(x, scale, shift)
        return activation.value(x, scale, shift)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[None, Tensor, Tensor, Tensor]:
        x, scale, shift = ctx.saved_tensors
        point = x.detach(), scale.detach(), shift.detach()
        grad = linear_map(grad, partial(ctx.activation.pull, *point), partial(ctx.activation.push, *point))
        over_pixels = partial(torch.sum, dim=(2, 3), keepdim=True, dtype=scale.dtype)
        scale_grad = over_pixels(grad * x)
        return None, grad * scale.to(grad.dtype), scale_grad, over_pixels(grad)
