"""Derivatives of any order for a fixed linear map."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

Map = Callable[[Tensor], Tensor]


def linear_map(x: Tensor, forward: Map, adjoint: Map) -> Tensor:
    """`forward(x)`, whose gradient is `adjoint`, whose gradient is `forward` again.

    R1 and path length need second derivatives, which torch takes one channel at a time for depthwise convolutions.
    """
    if not (x.requires_grad and torch.is_grad_enabled()):
        return forward(x)
    return _LinearMap.apply(x, forward, adjoint)


class _LinearMap(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, forward: Map, adjoint: Map) -> Tensor:
        ctx.maps = forward, adjoint
        return forward(x)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        forward, adjoint = ctx.maps
        return linear_map(grad, adjoint, forward), None, None
