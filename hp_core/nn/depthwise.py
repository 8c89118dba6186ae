"""A filter between a coarse and a fine grid, applied to each channel alone, in both directions."""

from dataclasses import dataclass

from torch import Tensor
from torch.nn import functional as F

Pair = tuple[int, int]
"""For rows and for columns."""


@dataclass(frozen=True)
class Stencil:
    """Coarse pixel i covers the fine pixels from `i * stride - start` with the two-dimensional `kernel`.

    `spread` and `collect` are each other's adjoints. Neither multiplies by an inserted zero or makes a pixel that
    decimation would drop.
    """

    kernel: Tensor
    stride: Pair
    start: Pair
    coarse: Pair
    fine: Pair

    def spread(self, x: Tensor) -> Tensor:
        """From the coarse grid to the fine one."""
        margin = self._margin(0), self._margin(1)
        x = F.conv_transpose2d(x, self._weight(x), stride=self.stride, padding=margin, groups=x.shape[1])
        for axis in (0, 1):
            x = _window(x, axis, self.start[axis] - margin[axis], self.fine[axis])
        return x

    def collect(self, x: Tensor) -> Tensor:
        """From the fine grid to the coarse one."""
        margin = self._margin(0), self._margin(1)
        for axis in (0, 1):
            x = _window(x, axis, margin[axis] - self.start[axis], self._covered(axis) - 2 * margin[axis])
        return F.conv2d(x, self._weight(x), stride=self.stride, padding=margin, groups=x.shape[1])

    def _weight(self, x: Tensor) -> Tensor:
        return self.kernel.expand(x.shape[1], 1, -1, -1)

    def _covered(self, axis: int) -> int:
        return (self.coarse[axis] - 1) * self.stride[axis] + self.kernel.shape[axis]

    def _margin(self, axis: int) -> int:
        """How much the convolution itself can crop from both ends, which saves a copy."""
        return max(0, min(self.start[axis], self._covered(axis) - self.start[axis] - self.fine[axis]))


def stencils(taps: Tensor, factor: int, start: Pair, coarse: Pair, fine: Pair) -> list[Stencil]:
    """From coarse to fine: one stencil for a filter [k, k], or one for each axis for a separable filter [k]."""
    if taps.ndim == 2:
        return [Stencil(taps, (factor, factor), start, coarse, fine)]
    between = fine[0], coarse[1]
    return [
        Stencil(taps[:, None], (factor, 1), (start[0], 0), coarse, between),
        Stencil(taps[None], (1, factor), (0, start[1]), between, fine),
    ]


def spread(x: Tensor, chain: list[Stencil]) -> Tensor:
    for stencil in chain:
        x = stencil.spread(x)
    return x


def collect(x: Tensor, chain: list[Stencil]) -> Tensor:
    for stencil in reversed(chain):
        x = stencil.collect(x)
    return x


def _window(x: Tensor, axis: int, start: int, length: int) -> Tensor:
    """`length` rows or columns from `start`, with zeros where `x` has none."""
    before, after = max(-start, 0), max(start + length - x.shape[2 + axis], 0)
    if before or after:
        x = F.pad(x, (before, after) if axis else (0, 0, before, after))
    return x if x.shape[2 + axis] == length else x.narrow(2 + axis, start + before, length)
