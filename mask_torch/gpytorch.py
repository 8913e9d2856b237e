"""The kernel in GPyTorch, for Gaussian processes on sequences of unequal length.

GPyTorch wants one row an input, and compares rows with `torch.equal`, so NaN cannot pad them.
`pack` makes the rows: a sequence's length, its number of channels, its steps, and then zeros.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from mask_torch.checks import check_count
from mask_torch.kernel.module import RNTK
from mask_torch.sequences.convert import as_ragged
from mask_torch.sequences.ragged import Ragged, to_host
from mask_torch.views.module import MultiViewKernel

try:
    from gpytorch.kernels import Kernel
except ImportError as error:
    raise ImportError("mask_torch.gpytorch needs GPyTorch: pip install gpytorch") from error

__all__ = ["RNTKKernel", "pack"]

_HEADER = 2


def pack(
    X: Any, lengths: Any = None, *, max_length: int | None = None, channels_first: bool = False
) -> Tensor:
    """Sequences in any form that `RNTK` takes, as differentiable rows (N, 2 + max_length * m).

    GPyTorch joins training and test rows, so they need one width: pack them together and slice,
    or give both calls the same `max_length`. It defaults to the longest sequence, and the padding
    costs the kernel nothing. Half precision becomes float32, which can hold a length.
    """
    x = as_ragged(X, lengths, channels_first=channels_first)
    longest, channels = int(x.lengths.max()), x.values.shape[1]
    steps = longest if max_length is None else check_count("max_length", max_length)
    if longest > steps:
        raise ValueError(
            f"sequence {x.lengths.argmax()} has {longest} steps, and max_length is {steps}"
        )
    values = x.values.to(torch.promote_types(x.values.dtype, torch.float32))
    padded = values.new_zeros(len(x), steps, channels)
    padded[x.index(x.owners()), x.index(x.positions())] = values
    header = x.index(np.column_stack([x.lengths, np.full(len(x), channels)])).to(values)
    return torch.cat([header, padded.flatten(1)], dim=1)


class RNTKKernel(Kernel):
    """A GPyTorch kernel over the rows of `pack`, with any batch dimensions before them.

    Args:
        kernel: the `RNTK` or `MultiViewKernel` to use, kept as `.kernel`. By default it is
            `RNTK(learnable=True)`, so the sigmas train with the other hyperparameters.
        active_dims: the columns that `pack` made, if other features stand beside them.

    Examples:
        >>> rows = pack([torch.randn(5, 2), torch.randn(9, 2), torch.randn(7, 2)])
        >>> rows.shape, RNTKKernel()(rows).shape
        (torch.Size([3, 20]), torch.Size([3, 3]))
    """

    def __init__(
        self, kernel: RNTK | MultiViewKernel | None = None, *, active_dims: Any = None
    ) -> None:
        super().__init__(active_dims=active_dims)
        if not isinstance(kernel, RNTK | MultiViewKernel | None):
            raise ValueError(
                f"kernel must be an RNTK, a MultiViewKernel or None; got {type(kernel).__name__}"
            )
        self.kernel = RNTK(learnable=True) if kernel is None else kernel

    def forward(
        self,
        x1: Tensor,
        x2: Tensor,
        diag: bool = False,
        last_dim_is_batch: bool = False,
        **params: Any,
    ) -> Tensor:
        if last_dim_is_batch:
            raise ValueError("RNTKKernel reads whole rows, so it cannot take last_dim_is_batch")
        # Equal rows may still be two tensors, each of which needs its own gradient.
        same = x1 is x2 or (not (x1.requires_grad or x2.requires_grad) and torch.equal(x1, x2))
        batch = torch.broadcast_shapes(x1.shape[:-2], x2.shape[:-2])
        shape = (*batch, x1.shape[-2]) if diag else (*batch, x1.shape[-2], x2.shape[-2])
        if 0 in shape:
            return x1.new_zeros(shape)
        x1, x2 = (x.expand(*batch, -1, -1).reshape(-1, *x.shape[-2:]) for x in (x1, x2))
        call = self.kernel.paired if diag else self.kernel
        blocks = []
        for rows, columns in zip(x1, x2, strict=True):
            x = _unpack(rows)
            blocks.append(call(x, x if same else _unpack(columns)))
        return torch.stack(blocks).view(shape)


def _unpack(rows: Tensor) -> Ragged:
    header, room = to_host(rows[:, :_HEADER]), rows.shape[1] - _HEADER
    whole = room > 0 and bool(((header >= 1) & (header == header.round())).all())
    if not whole or np.ptp(header[:, 1]) or room % header[0, 1] or header.prod(1).max() > room:
        raise ValueError(
            "RNTKKernel takes the rows that mask_torch.gpytorch.pack makes, each starting with "
            "its length and its number of channels; these do not. Scale sequences before packing "
            "them, and do not learn inducing points"
        )
    padded = rows[:, _HEADER:].unflatten(1, (-1, int(header[0, 1])))
    return as_ragged(padded, header[:, 0])
