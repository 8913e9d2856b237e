"""The back ends as a `torch.library` operator, whose backward pass recomputes the cells."""

from typing import Any, Sequence, cast  # noqa: UP035 (the schemas of torch 2.6 need this Sequence)

import torch
from torch import Tensor

from mask_torch.kernel.backends import load, torch_ops
from mask_torch.kernel.settings import Cell, Pairing, sums_shape
from mask_torch.sequences.ragged import Ragged


def differentiable_sums(x: Ragged, y: Ragged, pairing: Pairing, cell: Cell, backend: str) -> Tensor:
    return cell_sums(*operands(x, y, pairing, cell, backend))


def operands(x: Ragged, y: Ragged, pairing: Pairing, cell: Cell, backend: str) -> tuple[Any, ...]:
    lengths = torch.tensor(x.lengths, device="cpu"), torch.tensor(y.lengths, device="cpu")
    return x.values, y.values, *lengths, pairing, list(map(int, cell)), backend


@torch.library.custom_op("mask_torch::cell_sums", mutates_args=())
def cell_sums(
    x: Tensor,
    y: Tensor,
    x_lengths: Tensor,
    y_lengths: Tensor,
    pairing: str,
    cell: Sequence[int],
    backend: str,
) -> Tensor:
    return load(backend).forward(*_arguments(x, y, x_lengths, y_lengths, pairing, cell))


@torch.library.custom_op("mask_torch::cell_sums_backward", mutates_args=())
def cell_sums_backward(
    weights: Tensor,
    x: Tensor,
    y: Tensor,
    x_lengths: Tensor,
    y_lengths: Tensor,
    pairing: str,
    cell: Sequence[int],
    backend: str,
) -> tuple[Tensor, Tensor]:
    # Slopes near the cusp are large, and so are the weights of a kernel that is not normalised.
    scale = weights.abs().amax().clamp_min(torch.finfo(weights.dtype).tiny)
    arguments = _arguments(x, y, x_lengths, y_lengths, pairing, cell)
    x_gradient, y_gradient = load(backend).backward((weights / scale).contiguous(), *arguments)
    return x_gradient.mul_(scale), y_gradient.mul_(scale)


@cell_sums.register_fake
def _sums_shape(
    x: Tensor, y: Tensor, x_lengths: Tensor, y_lengths: Tensor, pairing: str, *_: Any
) -> Tensor:
    counts = x_lengths.shape[0], y_lengths.shape[0]
    return x.new_empty(sums_shape(cast(Pairing, pairing), *counts, y.shape))


@cell_sums_backward.register_fake
def _gradient_shapes(weights: Tensor, x: Tensor, y: Tensor, *_: Any) -> tuple[Tensor, Tensor]:
    return x.new_empty(x.shape), y.new_empty(y.shape)


def _arguments(
    x: Tensor, y: Tensor, x_lengths: Tensor, y_lengths: Tensor, pairing: str, cell: Sequence[int]
) -> tuple[Ragged, Ragged, Pairing, Cell]:
    left = Ragged(x.contiguous(), x_lengths.numpy())
    right = Ragged(y.contiguous(), y_lengths.numpy())
    return left, right, cast(Pairing, pairing), _cell(cell)


def _cell(numbers: Sequence[int]) -> Cell:
    return Cell(numbers[0], *map(bool, numbers[1:]))


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs[:4])
    ctx.pairing, ctx.cell, ctx.backend = inputs[4:]


def _backward(ctx: Any, weights: Tensor) -> tuple[Tensor | None, ...]:
    x, y, *lengths = ctx.saved_tensors
    layout = (lengths[0], lengths[1], ctx.pairing, ctx.cell)
    with torch.autocast(x.device.type, enabled=False):
        if torch.is_grad_enabled():
            # A second derivative is wanted, which only the recorded torch ops can give.
            sides = [
                s.view_as(s) if s.requires_grad else s.detach().requires_grad_() for s in (x, y)
            ]
            sums = torch_ops.forward(*_arguments(sides[0], sides[1], *layout))
            gradients = torch.autograd.grad(sums, sides, weights, create_graph=True)
        elif ctx.backend != "torch":
            gradients = cell_sums_backward(weights, x, y, *layout, ctx.backend)
        else:
            gradients = torch_ops.backward(weights, *_arguments(x, y, *layout))
    return *gradients, None, None, None, None, None


cell_sums.register_autograd(_backward, setup_context=_save)
