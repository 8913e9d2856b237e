"""A function of tensors as one operator, which `torch.compile` calls and does not look into.

The kernel plans its work from the lengths, picks its precision from the values and names the step
at which its input is bad. A graph could do none of that. Inside an operator it runs as it does
eagerly, so new lengths compile nothing. The operator keeps no state: its backward pass calls the
function again, under autograd.
"""

from collections.abc import Callable
from typing import Any, List, Sequence  # noqa: UP035 (the schemas of torch 2.6 need these)

import torch
from torch import Tensor

Function = Callable[..., Tensor]

_FUNCTIONS: dict[str, Function] = {}


def register(name: str) -> Callable[[Function], Function]:
    """Let `call` run a function `(settings: str, **tensors) -> Tensor` by this name."""
    return lambda function: _FUNCTIONS.setdefault(name, function)


def accepts(*batches: Any) -> bool:
    """Whether a graph is being traced, and each batch is None or a padded tensor."""
    if not torch.compiler.is_compiling() or torch._C._are_functorch_transforms_active():
        return False
    return all(
        X is None or (isinstance(X, Tensor) and not X.is_nested and X.ndim in (2, 3))
        for X in batches
    )


def call(
    name: str, settings: str, shape: Sequence[int], dtype: torch.dtype, /, **tensors: Any
) -> Tensor:
    """Run a registered function, whose result has this shape and dtype.

    The result is on the device of the first tensor. Those that are None are left out, and lists
    and arrays become tensors.
    """
    given = {key: torch.as_tensor(value) for key, value in tensors.items() if value is not None}
    return evaluate(list(given.values()), name, settings, " ".join(given), list(shape), dtype)


def _run(tensors: Sequence[Tensor], name: str, settings: str, keys: str) -> Tensor:
    return _FUNCTIONS[name](settings, **dict(zip(keys.split(), tensors, strict=True)))


@torch.library.custom_op("mask_torch::evaluate", mutates_args=())
def evaluate(
    tensors: Sequence[Tensor],
    name: str,
    settings: str,
    keys: str,
    shape: Sequence[int],
    dtype: torch.dtype,
) -> Tensor:
    return _run([tensor.detach() for tensor in tensors], name, settings, keys).contiguous()


@torch.library.custom_op("mask_torch::evaluate_backward", mutates_args=())
def evaluate_backward(
    weights: Tensor,
    tensors: Sequence[Tensor],
    wanted: Sequence[int],
    name: str,
    settings: str,
    keys: str,
) -> List[Tensor]:  # noqa: UP006
    # An operator runs below autograd. Leaving inference mode is the public way back up.
    with torch.inference_mode(False), torch.enable_grad():
        leaves = [tensor.detach().requires_grad_(i in wanted) for i, tensor in enumerate(tensors)]
        result = _run(leaves, name, settings, keys)
        found = torch.autograd.grad(
            result, [leaves[i] for i in wanted], weights, materialize_grads=True
        )
    return [part.detach().clone(memory_format=torch.contiguous_format) for part in found]


@evaluate.register_fake
def _result(
    tensors: Sequence[Tensor],
    name: str,
    settings: str,
    keys: str,
    shape: Sequence[int],
    dtype: torch.dtype,
) -> Tensor:
    return tensors[0].new_empty(shape, dtype=dtype)


@evaluate_backward.register_fake
def _gradients(
    weights: Tensor, tensors: Sequence[Tensor], wanted: Sequence[int], *_: Any
) -> list[Tensor]:
    return [tensors[i].new_empty(tensors[i].shape) for i in wanted]


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs[0])
    ctx.function = inputs[1:4]


def _backward(ctx: Any, weights: Tensor) -> tuple[Any, ...]:
    tensors = list(ctx.saved_tensors)
    wanted = [i for i, needed in enumerate(ctx.needs_input_grad[0]) if needed]
    found = iter(evaluate_backward(weights, tensors, wanted, *ctx.function))
    return [next(found) if i in wanted else None for i in range(len(tensors))], *[None] * 5


evaluate.register_autograd(_backward, setup_context=_save)
