"""The back ends, and the one function that chooses among them.

A back end is a module with two functions over step features (see `steps.py` and `Cell`):

    forward(x, y, pairing, cell)            the sums of cells, (N, M) or (N,)
    backward(weights, x, y, pairing, cell)  the gradients of (weights * forward).sum() in x and y

`x.values` is (S, directions, F), contiguous, in float32 or float64, and the results have its
dtype. With "symmetric", y is x, the result is exactly symmetric, and only the sum of the two
gradients counts. Gradients need to be right only along the unit sphere that z lies on, and not
at all for the a of a first step, which is always 0.
"""

from importlib import import_module
from types import ModuleType

import torch
from torch import Tensor
from torch.autograd import forward_ad

from mask_torch.kernel.backends import torch_ops
from mask_torch.kernel.settings import Cell, Pairing
from mask_torch.ragged import Ragged

_MODULES = {"torch": "torch_ops", "numba": "fused_cpu", "triton": "fused_gpu"}


def load(name: str) -> ModuleType:
    return import_module(f"{__name__}.{_MODULES[name]}")


def is_one_layer_relu(cell: Cell) -> bool:
    """What the fused backward passes, and all of the Triton back end, cover."""
    return cell.n_layers == 1 and not cell.erf


def choose(requested: str, device: torch.device, cell: Cell) -> str:
    if requested == "numba" and device.type != "cpu":
        raise ValueError(f"backend='numba' runs on the CPU, and the input is on {device}")
    if requested == "auto":
        return "numba" if device.type == "cpu" else "torch"
    return requested


def cell_sums(x: Ragged, y: Ragged, pairing: Pairing, cell: Cell, requested: str) -> Tensor:
    """Run the chosen back end, so that every kind of derivative is right."""
    if _is_transformed(x.values) or _is_transformed(y.values):
        if requested not in ("auto", "torch"):
            raise ValueError(
                f"backend={requested!r} supports neither torch.func nor forward-mode derivatives: "
                "use backend='auto' or 'torch'"
            )
        return torch_ops.forward(x, y, pairing, cell)
    name = choose(requested, x.values.device, cell)
    if torch.is_grad_enabled() and (x.values.requires_grad or y.values.requires_grad):
        # Imported late: the first call of a custom operator loads torch's compiler.
        from mask_torch.kernel.backends.operator import differentiable_sums

        return differentiable_sums(x, y, pairing, cell, name)
    return load(name).forward(x, y, pairing, cell)


def _is_transformed(values: Tensor) -> bool:
    active = torch._C._are_functorch_transforms_active()
    return active or forward_ad.unpack_dual(values).tangent is not None
