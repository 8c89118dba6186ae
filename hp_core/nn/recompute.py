"""Running a batch in parts whose activations are computed again for the gradient, and not stored.

`torch.utils.checkpoint` would bring every part back at once for a second derivative, which R1 takes.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor

Function = Callable[..., tuple[Tensor, ...]]


def in_parts(function: Callable[[Tensor], Tensor], x: Tensor, count: int, parameters: Iterable[Tensor]) -> Tensor:
    """`function(x)`, holding the activations of `count` samples at most.

    `function` must treat each sample alone and draw nothing at random. `parameters` are all those that it reads.
    """
    if len(x) <= count:
        return function(x)
    trained, device = [parameter for parameter in parameters if parameter.requires_grad], x.device.type
    dtype, enabled = torch.get_autocast_dtype(device), torch.is_autocast_enabled(device)

    def repeatable(part: Tensor) -> tuple[Tensor]:
        with torch.autocast(device, dtype, enabled, cache_enabled=False):
            return (function(part),)

    return torch.cat([_recomputed(repeatable, [part], trained)[0] for part in x.split(count)])


def _recomputed(function: Function, inputs: Sequence[Tensor], parameters: Sequence[Tensor]) -> tuple[Tensor, ...]:
    if torch.is_grad_enabled() and any(tensor.requires_grad for tensor in (*inputs, *parameters)):
        return _Recomputed.apply(function, parameters, *inputs, *parameters)
    return function(*inputs)


class _Recomputed(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, function: Function, parameters: Sequence[Tensor], *tensors: Tensor) -> tuple[Tensor, ...]:
        ctx.function, ctx.parameters, ctx.count = function, parameters, len(tensors) - len(parameters)
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*tensors)
        return function(*tensors[: ctx.count])

    @staticmethod
    def backward(ctx: Any, *grads: Tensor | None) -> tuple[Tensor | None, ...]:
        function, parameters, count = ctx.function, ctx.parameters, ctx.count
        given = {index: grad for index, grad in enumerate(grads) if grad is not None}

        def pull_back(*tensors: Tensor) -> tuple[Tensor, ...]:
            nested = torch.is_grad_enabled()  # a further derivative is being taken, with respect to these tensors
            inputs = [x if nested else x.detach().requires_grad_() for x in tensors[:count]]
            with torch.enable_grad():
                outputs = function(*inputs)
            pairs = [(outputs[i], grad) for i, grad in zip(given, tensors[count:], strict=True)]
            live, weights = zip(*[pair for pair in pairs if pair[0].requires_grad], strict=True)
            wanted = [*inputs, *parameters]
            return torch.autograd.grad(live, wanted, weights, create_graph=nested, materialize_grads=True)

        if not given:
            return (None,) * len(ctx.needs_input_grad)
        return None, None, *_recomputed(pull_back, [*ctx.saved_tensors[:count], *given.values()], parameters)
