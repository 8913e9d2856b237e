"""A fused function with its own backward pass, whose definition in torch ops is at hand."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor


class Fused(NamedTuple):
    """The results of a fused call, with both ways to differentiate them."""

    results: tuple[Tensor, ...]
    backward: Callable[..., Sequence[Tensor | None]]  # from the results' weights to the gradients
    definition: Callable[..., tuple[Tensor, ...]]  # from the inputs to the results

    def attached(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        """The results, as autograd's function of `inputs`."""
        return _Attach.apply(self, *inputs)


class _Attach(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, fused: Fused, *inputs: Tensor) -> tuple[Tensor, ...]:
        ctx.save_for_backward(*inputs)
        ctx.fused = fused
        return tuple(result.detach() for result in fused.results)

    @staticmethod
    def backward(ctx: Any, *weights: Tensor) -> tuple[Tensor | None, ...]:
        inputs = ctx.saved_tensors
        with torch.autocast("cpu", enabled=False):
            if not torch.is_grad_enabled():
                return None, *ctx.fused.backward(*weights)
            # A second derivative is wanted, which only the recorded torch ops can give.
            inputs = [
                t.view_as(t) if t.requires_grad else t.detach().requires_grad_() for t in inputs
            ]
            results = ctx.fused.definition(*inputs)
            return None, *torch.autograd.grad(results, inputs, weights, create_graph=True)
