"""Split the kernel among the steps of one side. It is a sum over steps, so this is exact."""

import numpy as np
import torch
from torch import Tensor

from mask_torch.kernel import backends, finish
from mask_torch.kernel.module import RNTK, Encoded
from mask_torch.sequences.ragged import Grid

_ENTRIES = 2**23
_LANDMARKS = 128  # steps that fill the lanes


def step_shares(kernel: RNTK, x: Encoded, y: Encoded, weights: Tensor) -> Tensor:
    """Each step's part (S,) of `(weights * kernel(x, y)).sum(1)`, with the norms held fixed."""
    steps, ones = x.steps.features, torch.ones_like(weights)
    if x.norms is None or y.norms is None:
        weights = weights * finish.raw(ones, x.steps.log_scale[:, None], y.steps.log_scale)
    else:
        weights = weights * finish.cosine(ones, x.norms[:, None], y.norms)
    parts = []
    for rows in steps.chunks(_ENTRIES // len(y.steps.features)):
        some = steps[rows]
        sums = backends.cell_sums(y.steps.features, some, "steps", kernel.cell(), kernel.backend)
        sums = sums.to(weights.dtype).split(some.lengths.tolist(), dim=2)
        for factors, cells in zip(weights[rows], sums, strict=True):
            forward, *backward = torch.tensordot(factors, cells, 1)
            parts.append(forward + backward[0].flip(0) if backward else forward)
    return torch.cat(parts)


def paired_shares(kernel: RNTK, x: Encoded, rows: np.ndarray, partners: np.ndarray) -> Tensor:
    """The same for each of the `rows` of x against its partner among x, end to end.

    No back end sums by step for pairs alone, so a few rows at a time meet all their partners.
    """
    steps, scales = x.steps.features, x.steps.log_scale
    ones = scales.new_ones(len(rows), dtype=torch.float64)
    if x.norms is None:
        factors = finish.raw(ones, scales[rows], scales[partners])
    else:
        factors = finish.cosine(ones, x.norms[rows], x.norms[partners])
    changes = np.diff(rows, prepend=-1) != 0
    runs, edges, parts = steps[rows[changes]], np.r_[np.flatnonzero(changes), len(rows)], []
    for group in runs.chunks(_LANDMARKS):
        pairs, some = slice(edges[group.start], edges[group.stop]), runs[group]
        others, other = np.unique(partners[pairs], return_inverse=True)
        sums = backends.cell_sums(steps[others], some, "steps", kernel.cell(), kernel.backend)
        forward, *backward = sums.permute(1, 2, 0)
        if backward:
            forward = forward + some.with_values(backward[0]).reversed().values
        own = changes[pairs].cumsum() - 1
        parts.append(forward[some.rows_of(own), other.repeat(some.lengths[own])])
    return torch.cat(parts) * Grid(steps.lengths[rows], factors.device).each(factors)
