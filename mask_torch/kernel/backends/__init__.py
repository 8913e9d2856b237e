"""The back ends, and the one function that chooses among them.

A back end is a module with two functions over step features (see `steps.py` and `Cell`):

    forward(x, y, pairing, cell)            the sums of cells, (N, M) or if "paired" (N,)
    backward(weights, x, y, pairing, cell)  the gradients of (weights * forward).sum() in x and y

`x.values` is (S, directions, F), contiguous, in float32 or float64, and the results have its
dtype. With "symmetric", y is x, the result is exactly symmetric, and only the sum of the two
gradients counts. Gradients need to be right only along the unit sphere that z lies on, and not
at all for the a of a first step, which is always 0.

With "steps", the cells are summed along x alone, and the result is (N, directions, steps of y).
Both omegas still weigh each cell, so adding over a sequence of y and the directions gives "cross".
"""

import warnings
from functools import cache
from importlib import import_module
from types import ModuleType

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.torch_version import TorchVersion

from mask_torch.kernel.backends import torch_ops
from mask_torch.kernel.settings import Cell, Pairing
from mask_torch.sequences.ragged import Ragged

_MODULES = {"torch": "torch_ops", "numba": "fused_cpu", "triton": "fused_gpu"}


@cache
def load(name: str) -> ModuleType:
    return import_module(f"{__name__}.{_MODULES[name]}")


@cache
def fused_cpu_works() -> bool:
    """Whether Numba can compile here. If not, this warns once and the torch ops take its place."""
    try:
        _require_numba()
    except ValueError as error:
        warnings.warn(
            f"using the slower torch ops, as {error}. backend='torch' chooses them without this "
            "warning.",
            RuntimeWarning,
            stacklevel=2,
        )
        return False
    return True


def is_one_layer_relu(cell: Cell) -> bool:
    """What the Triton back end covers."""
    return cell.n_layers == 1 and not cell.erf


def choose(requested: str, device: torch.device, cell: Cell, gradients: bool = False) -> str:
    """The name of the back end to run. `gradients` says whether a backward pass may follow."""
    if requested == "numba":
        if device.type != "cpu":
            raise ValueError(f"backend='numba' runs on the CPU, and the input is on {device}")
        _require_numba()
    # Triton's gradients are added up atomically, in whatever order the tiles finish.
    must_repeat = gradients and torch.are_deterministic_algorithms_enabled()
    if requested == "triton":
        _require_triton(device)
        if not is_one_layer_relu(cell):
            return "torch"
        if must_repeat:
            raise ValueError(
                "backend='triton' has no deterministic gradient, and "
                "torch.use_deterministic_algorithms is on: use backend='auto' or 'torch'"
            )
    if requested != "auto":
        return requested
    if device.type == "cpu":
        return "numba" if fused_cpu_works() else "torch"
    covered = device.type == "cuda" and is_one_layer_relu(cell) and not must_repeat
    return "triton" if covered and _triton_works(device) else "torch"


def _require_numba() -> None:
    need = "backend='numba' needs Numba"
    try:
        numba = import_module("numba")
    except (ImportError, OSError) as error:  # llvmlite raises OSError if its library will not load
        raise ValueError(f"{need}, which cannot be imported ({error})") from error
    if numba.config.DISABLE_JIT:
        raise ValueError(f"{need}'s compiler, which NUMBA_DISABLE_JIT has turned off")


def _import_triton() -> ModuleType:
    need = "backend='triton' needs Triton 3.6 or newer"
    try:
        version = import_module("triton").__version__
    except ImportError as error:
        raise ValueError(
            f"{need}, which cannot be imported ({error}): pip install triton"
        ) from error
    if TorchVersion(version) < "3.6":
        # A CUDA build of torch pins its Triton, so the two can only be upgraded together.
        raise ValueError(f"{need}, and {version} is installed: upgrade torch to 2.11 or newer")
    return load("triton")


def _require_triton(device: torch.device) -> None:
    module = _import_triton()
    if device.type != "cuda" and not (device.type == "cpu" and module.INTERPRETED):
        raise ValueError(
            f"backend='triton' runs on a CUDA device, and the input is on {device}: "
            "move it there, or use backend='auto'"
        )


@cache
def _triton_works(device: torch.device) -> bool:
    try:
        _import_triton()
        import_module(f"{__name__}.fused_gpu.self_check").verify(device)
    except Exception as error:  # Triton, its assembler and its C compiler share no error class.
        warnings.warn(
            f"using the slower torch ops on {device}, as the Triton back end failed its check: "
            f"{error}. backend='torch' chooses them without this warning.",
            RuntimeWarning,
            stacklevel=2,
        )
        return False
    return True


def cell_sums(x: Ragged, y: Ragged, pairing: Pairing, cell: Cell, requested: str) -> Tensor:
    """Run the chosen back end, so that every kind of derivative is right."""
    if is_transformed(x.values) or is_transformed(y.values):
        if requested not in ("auto", "torch"):
            raise ValueError(
                f"backend={requested!r} supports neither torch.func nor forward-mode derivatives: "
                "use backend='auto' or 'torch'"
            )
        return torch_ops.forward(x, y, pairing, cell)
    gradients = torch.is_grad_enabled() and (x.values.requires_grad or y.values.requires_grad)
    name = choose(requested, x.values.device, cell, gradients)
    if gradients:
        # Imported late: the first call of a custom operator loads torch's compiler.
        from mask_torch.kernel.backends.operator import differentiable_sums

        return differentiable_sums(x, y, pairing, cell, name)
    return load(name).forward(x, y, pairing, cell)


def is_differentiated(*values: float | Tensor) -> bool:
    """Whether a derivative of any kind may be taken with respect to one of these."""
    if torch._C._are_functorch_transforms_active():
        return True
    recording = torch.is_grad_enabled()
    for value in values:
        if isinstance(value, Tensor) and ((recording and value.requires_grad) or _is_dual(value)):
            return True
    return False


def is_transformed(values: Tensor) -> bool:
    return torch._C._are_functorch_transforms_active() or _is_dual(values)


def _is_dual(values: Tensor) -> bool:
    return forward_ad.unpack_dual(values).tangent is not None
