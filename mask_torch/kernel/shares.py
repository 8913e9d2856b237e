"""Split the kernel among the steps of one side. It is a sum over steps, so this is exact."""

import torch
from torch import Tensor

from mask_torch.kernel import backends, finish
from mask_torch.kernel.module import RNTK, Encoded

_ENTRIES = 2**23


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
