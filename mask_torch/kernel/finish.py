"""From sums of cells to the raw kernel, the normalised kernel or the distance."""

from collections.abc import Callable

import torch
from torch import Tensor

from mask_torch.kernel.activations import safe_sqrt
from mask_torch.sequences.ragged import is_vmapped

Formula = Callable[[Tensor, Tensor, Tensor], Tensor]

_CHUNK_ENTRIES = 2**18


class KernelOverflowError(OverflowError, ValueError):
    """The kernel's value does not fit the dtype."""


def raw(sums: Tensor, x_log_scale: Tensor, y_log_scale: Tensor) -> Tensor:
    return sums * torch.exp2(x_log_scale + y_log_scale)


def cosine(sums: Tensor, x_own: Tensor, y_own: Tensor) -> Tensor:
    """A sequence with K(x, x) = 0 is like another such, and unlike every other."""
    product = x_own * y_own
    if _ordinary(x_own) and _ordinary(y_own):
        return sums / product.sqrt()  # the usual case, in a third of the passes over the matrix
    empty = product == 0
    result = sums / product.masked_fill(empty, 1).sqrt()
    result = result.masked_fill(product.isinf(), torch.nan)
    return torch.where(empty, (x_own == y_own).to(result.dtype), result)


def _ordinary(norms: Tensor) -> bool:
    if torch.compiler.is_compiling() or is_vmapped(norms) or not norms.is_cpu:
        return False
    return bool(((norms > 1e-18) & (norms < 1e18)).all())


def inverse_norms(features: Tensor) -> Tensor:
    """The factors (N,) that give rows the length 1. A row of zeros stays one."""
    norms = torch.linalg.vector_norm(features, dim=1)
    return norms.masked_fill(norms == 0, 1).reciprocal()


def rounding(dtype: torch.dtype) -> float:
    """How far below 1 the normalised kernel of two equal sequences may fall."""
    return max(4 * torch.finfo(dtype).eps, 1e-13)


def distance(similarity: Tensor, dtype: torch.dtype) -> Tensor:
    """Eq. 12 from a normalised kernel. Gaps within the rounding of `dtype` count as 0."""
    gap = 1 - similarity
    return safe_sqrt(gap.masked_fill(gap <= rounding(dtype), 0))


def apply(formula: Formula, sums: Tensor, x: Tensor, y: Tensor, dtype: torch.dtype) -> Tensor:
    """Evaluate `formula` in the dtype of `x` and `y`, which hold one number a sequence."""
    if sums.ndim == 1:
        return formula(sums.to(x.dtype), x, y).to(dtype)
    if sums.requires_grad or sums.numel() <= _CHUNK_ENTRIES or is_vmapped(sums):
        return formula(sums.to(x.dtype), x[:, None], y).to(dtype)
    result = sums if sums.dtype == dtype else torch.empty_like(sums, dtype=dtype)
    height = max(1, _CHUNK_ENTRIES * (1 if sums.is_cpu else 64) // len(y))
    for top in range(0, len(x), height):
        rows = slice(top, top + height)
        result[rows] = formula(sums[rows].to(x.dtype), x[rows, None], y)
    return result


def check_finite(result: Tensor, normalized: bool) -> Tensor:
    if is_vmapped(result) or torch.stack(result.detach().aminmax()).isfinite().all():
        return result
    if normalized:
        raise KernelOverflowError(
            "the kernel overflows even when normalised, as erf networks do when they are chaotic: "
            "lower sigma_w, or scale the input down"
        )
    raise KernelOverflowError(
        f"the raw kernel overflows {result.dtype}: set normalize=True, or lower sigma_w, or "
        "scale the input down"
    )
