"""Split a linear function of the kernel among the input steps.

Every term is a sum over steps, or a maximum that one step reaches. The norms that scale a sequence
are held at their values, and what the centre takes away is spread evenly over its steps.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from mask_torch.kernel.module import RNTK
from mask_torch.sequences.ragged import to_host
from mask_torch.views.batch import places
from mask_torch.views.terms import Term

_LONGEST_MEMORY = 0.9  # as a factor a step


def on_input(lengths: np.ndarray, parts: Sequence[tuple[Term, Tensor]], even: Tensor) -> np.ndarray:
    """Spread each prepared step's share evenly over the input steps that it was made from.

    `even` (N,) is spread over all the steps of its sequence.
    """
    tensors = [even, *(shares for _, shares in parts)]
    ends = np.cumsum([len(tensor) for tensor in tensors])
    rest, *each = np.split(to_host(torch.cat([tensor.double() for tensor in tensors])), ends[:-1])
    changes = np.zeros(lengths.sum() + 2)  # from one input step's share to the next one's
    for (term, _), shares in zip(parts, each, strict=True):
        (starts, ends), counts = term.view.extents(lengths), term.view.lengths(lengths)
        density = _over_memory(shares, counts, term.network) / (ends - starts)
        first = (lengths.cumsum() - lengths).repeat(counts)
        for edges, amounts in ((starts, density), (ends, -density)):
            whole = edges.astype(np.int64)
            later = amounts * (edges - whole)
            changes += np.bincount(first + whole, amounts - later, len(changes))
            changes += np.bincount(first + whole + 1, later, len(changes))
    return changes.cumsum()[:-2] + (rest / lengths).repeat(lengths)


def _over_memory(shares: np.ndarray, lengths: np.ndarray, network: RNTK) -> np.ndarray:
    """Hand each step's share back to the steps that the network remembers there.

    A cell answers to what came before it, so the shares would otherwise lag behind their cause. A
    ReLU network forgets by about the factor sigma_w^2 / 2 a step. One that reads both ways has no
    lag.
    """
    from scipy.signal import lfilter  # a slow import, which only explanations need

    decay = min(network.sigma_w**2 / 2, _LONGEST_MEMORY)
    if not decay or network.bidirectional:
        return shares
    positions, powers = places(lengths), decay ** np.arange(1, lengths.max() + 1)
    handed = shares * (1 - decay) / (1 - powers[positions])
    spread = lfilter([1], [1, -decay], handed[::-1])[::-1]
    # The filter runs on from each sequence into the one before it.
    from_next = np.append(spread[lengths.cumsum()[:-1]], 0).repeat(lengths)
    return spread - from_next * powers[(lengths - 1).repeat(lengths) - positions]
