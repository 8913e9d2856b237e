"""The uncertainty of ridge regression, which is the mean of a Gaussian process with noise alpha."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from mask_torch.solvers.ridge import Units
from mask_torch.solvers.spectrum import Axes


class Posterior(NamedTuple):
    """With v = row @ weights + offset, the variance is K(x, x) + v[0] - v[1:]^2 @ gains + noise.

    A row holds a sequence's kernel with the rows that the process is conditioned on.
    """

    weights: Tensor
    offset: Tensor
    gains: Tensor  # (axes, outputs)
    noise: Tensor  # (outputs,)
    held_out: Tensor  # (n, outputs): each row's variance without noise, given the other units


def posterior(
    kernel: Tensor, diagonal: Tensor, weights: Tensor, units: np.ndarray, alphas: Tensor
) -> Posterior:
    """Condition the process on the first b of n rows.

    Args:
        kernel: (n, b), between all the rows and those.
        diagonal: (n,), K(x, x).
        weights, units: (n,), as in `ridge.solve`.
        alphas: (outputs,).
    """
    count = kernel.shape[1]
    axes, total = Axes.of(kernel[:count], weights[:count]), weights[:count].sum()
    directions, shifts = axes.linear(torch.diag(axes.values.rsqrt()))
    factors = torch.column_stack([-2 * axes.shares, directions])
    offset = torch.cat([(axes.means @ axes.shares)[None], shifts])
    terms = kernel.double() @ factors + offset
    gains = axes.values[:, None] / (axes.values[:, None] + alphas)
    held_out = (diagonal + terms[:, 0])[:, None] - terms[:, 1:].square() @ gains

    # Taking a unit u away adds a[u] (I - H)[u, u]^-1 a[u] times alpha, where `a` holds the weights
    # of the targets in a prediction, over the roots of the rows' weights.
    leave_out = Units(units[:count], kernel.device).under(axes.vectors)
    together = torch.as_tensor(units[:count, None] == units, device=kernel.device)
    for alpha in set(alphas.tolist()):
        along = terms[:, 1:] * axes.values.sqrt() / (axes.values + alpha)
        amounts = (axes.vectors[:, :-1] @ along.T + axes.roots / total) * together
        added = alpha * (amounts * leave_out(axes.gains(alpha), amounts)).sum(0)
        held_out += added[:, None] * (alphas == alpha)
    return Posterior(factors, offset, gains, alphas * (1 + 1 / total), held_out.clamp(min=0))
