"""The maximum mean discrepancy between two sets of sequences."""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from mask_torch.kernel import opaque
from mask_torch.kernel.module import RNTK
from mask_torch.sequences.convert import as_ragged, check_channels
from mask_torch.sequences.data import SequenceData, index_times
from mask_torch.sequences.ragged import concatenate


def mmd(
    X: Any,
    Y: Any,
    kernel: nn.Module | None = None,
    *,
    unbiased: bool = False,
    lengths: Any = None,
    y_lengths: Any = None,
    times: Any = None,
    y_times: Any = None,
    facts: Any = None,
    y_facts: Any = None,
    channels_first: bool = False,
) -> Tensor:
    """The squared maximum mean discrepancy, mean K(X, X) + mean K(Y, Y) - 2 mean K(X, Y).

    Args:
        X, Y: sequences in any form that `RNTK` takes.
        kernel: an `RNTK` or a `MultiViewKernel`; by default `RNTK(normalize=True)`.
        unbiased: leave out each sequence's kernel with itself. The result then averages 0 over
            samples of one distribution, and can be negative. Otherwise it is 0 for equal sets.
        times, y_times, facts, y_facts: for a `MultiViewKernel` that was fitted with such.

    Returns:
        A differentiable scalar.

    Examples:
        >>> X, Y = torch.randn(2, 16, 10, 1)
        >>> bool(mmd(X, Y) < mmd(X, Y + 1))
        True
    """
    kernel = RNTK(normalize=True) if kernel is None else kernel
    ours, theirs = _given(lengths, times, facts), _given(y_lengths, y_times, y_facts)
    has_extras = len(ours) + len(theirs) > 2
    if opaque.accepts(X, Y) or has_extras or _holds_extras(X) or _holds_extras(Y):
        call = partial(kernel, channels_first=channels_first)
        blocks = [call(X, **ours), call(Y, **theirs)]
        blocks.append(call(X, Y, **ours, **{f"y_{name}": own for name, own in theirs.items()}))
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


def _given(lengths: Any, times: Any, facts: Any) -> dict[str, Any]:
    """The keywords for one set. `RNTK` takes only the first."""
    extras = {"times": times, "facts": facts}
    return {"lengths": lengths} | {name: own for name, own in extras.items() if own is not None}


def _holds_extras(X: Any) -> bool:
    return isinstance(X, SequenceData) or (isinstance(X, list) and index_times(X) is not None)
