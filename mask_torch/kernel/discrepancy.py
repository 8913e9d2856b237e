"""The maximum mean discrepancy between two sets of sequences."""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from mask_torch.kernel import opaque
from mask_torch.kernel.module import RNTK
from mask_torch.sequences.convert import as_ragged, check_channels
from mask_torch.sequences.ragged import concatenate


def mmd(
    X: Any,
    Y: Any,
    kernel: nn.Module | None = None,
    *,
    unbiased: bool = False,
    lengths: Any = None,
    y_lengths: Any = None,
    channels_first: bool = False,
) -> Tensor:
    """The squared maximum mean discrepancy, mean K(X, X) + mean K(Y, Y) - 2 mean K(X, Y).

    Args:
        X, Y: sequences in any form that `RNTK` takes.
        kernel: an `RNTK` or a `MultiViewKernel`; by default `RNTK(normalize=True)`.
        unbiased: leave out each sequence's kernel with itself. The result then averages 0 over
            samples of one distribution, and can be negative. Otherwise it is 0 for equal sets.

    Returns:
        A differentiable scalar.

    Examples:
        >>> X, Y = torch.randn(2, 16, 10, 1)
        >>> bool(mmd(X, Y) < mmd(X, Y + 1))
        True
    """
    kernel = RNTK(normalize=True) if kernel is None else kernel
    if opaque.accepts(X, Y):
        call = partial(kernel, channels_first=channels_first)
        blocks = [call(X, lengths=lengths), call(Y, lengths=y_lengths)]
        blocks.append(call(X, Y, lengths=lengths, y_lengths=y_lengths))
    else:
        x = as_ragged(X, lengths, channels_first=channels_first)
        y = as_ragged(Y, y_lengths, channels_first=channels_first)
        check_channels(x, y)
        gram, n = kernel(concatenate([x, y])), len(x)
        blocks = [gram[:n, :n], gram[n:, n:], gram[:n, n:]]
    dtype = blocks[2].dtype
    xx, yy, xy = (block.to(torch.promote_types(dtype, torch.float32)) for block in blocks)
    if unbiased and min(xy.shape) < 2:
        raise ValueError("the unbiased discrepancy needs at least two sequences in each set")

    def within(block: Tensor) -> Tensor:
        if not unbiased:
            return block.mean()
        return (block.sum() - block.diagonal().sum()) / (block.numel() - len(block))

    result = within(xx) + within(yy) - 2 * xy.mean()
    return (result if unbiased else result.clamp_min(0)).to(dtype)
