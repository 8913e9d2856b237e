"""Kernel ridge regression, with the penalty chosen by holding out each unit in closed form.

A *unit* is a set of rows that belong together, such as those of one person, or a single row. With
H the matrix that maps targets to fitted values, the residuals of a unit u under the model of all
the other rows are (I - H)[u, u]^-1 times its residuals under the model of all. Rows and residuals
are multiplied by the roots of their weights, which makes H symmetric.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from mask_torch.solvers.spectrum import Axes

_PENALTIES = np.logspace(-5, 3, 25)  # relative to the variance in the feature space
_LEAST_FREEDOM = 1e-12


class Ridge(NamedTuple):
    """A row of the input has the prediction row @ weights + offset. Outputs are the last axis."""

    alphas: Tensor
    weights: Tensor
    offset: Tensor
    held_out: Tensor  # each row's prediction by a model that never saw its unit
    drift: Tensor  # the mean of the targets that this model saw, less the mean of all

    def updated(self, outputs: Tensor, other: "Ridge") -> "Ridge":
        """With the `other` fit for the outputs where `outputs` is true."""
        return Ridge(*(new.where(outputs, old) for old, new in zip(self, other, strict=True)))


class Units:
    """The rows of each unit. Units of one size are solved together.

    Attributes:
        batches: for each size, the rows of its units, (units, size).
    """

    def __init__(self, names: np.ndarray, device: torch.device) -> None:
        _, codes, sizes = np.unique(names, return_inverse=True, return_counts=True)
        order = torch.as_tensor(np.lexsort((codes, sizes[codes])), device=device)
        distinct, counts = np.unique(sizes[codes], return_counts=True)
        parts = zip(order.split(counts.tolist()), distinct.tolist(), strict=True)
        self.batches = [rows.view(-1, size) for rows, size in parts]

    def solve(self, blocks: Iterable[Tensor], residuals: Tensor) -> Tensor:
        """The held-out residuals, from the blocks of I - H for each batch, (units, size, size)."""
        result = torch.empty_like(residuals)
        for rows, block in zip(self.batches, blocks, strict=True):
            if rows.shape[1] == 1:
                result[rows] = residuals[rows] / block.clamp(min=_LEAST_FREEDOM)
            else:
                block.diagonal(dim1=1, dim2=2).add_(_LEAST_FREEDOM)
                result[rows] = torch.linalg.solve_ex(block, residuals[rows])[0]
        return result

    def under(self, factors: Tensor) -> Callable[[Tensor, Tensor], Tensor]:
        """`solve` for H = factors @ diag(gains) @ factors.T, given gains and residuals."""
        parts = [factors[r].square_() if r.shape[1] == 1 else factors[r] for r in self.batches]

        def block(part: Tensor, gains: Tensor) -> Tensor:
            hat = (part @ gains)[..., None] if part.shape[1] == 1 else (part * gains) @ part.mT
            hat.neg_().diagonal(dim1=1, dim2=2).add_(1)
            return hat

        return lambda gains, residuals: self.solve((block(p, gains) for p in parts), residuals)

    def drift(self, centred: Tensor, shares: Tensor) -> Tensor:
        """The mean of the `centred` targets without each row's unit. All `shares` add up to 1."""
        result = torch.empty_like(centred)
        for rows in self.batches:
            own = shares[rows][..., None]
            rest = (1 - own.sum(1, keepdim=True)).clamp(min=_LEAST_FREEDOM)
            sums = (own * centred[rows]).sum(1, keepdim=True)
            result[rows] = (-sums / rest).expand(-1, rows.shape[1], -1)
        return result


def solve(
    axes: Axes,
    targets: Tensor,
    units: np.ndarray,
    scored: np.ndarray,
    penalties: np.ndarray | None,
    shared: bool,
) -> Ridge:
    """Fit (n, outputs) targets on the rows of a Gram matrix, with an intercept.

    Args:
        units: (n,), equal for rows that are held out together.
        scored: (n,), the rows whose held-out errors choose the penalty.
        penalties: the candidates, or None for a wide range.
        shared: whether all outputs get one penalty. Otherwise each gets its own.
    """
    if penalties is None:
        penalties = _PENALTIES * (float(axes.values.sum()) / len(targets) or 1)
    targets, held = targets.double(), Units(units, targets.device)
    mean = axes.shares @ targets
    scaled = (targets - mean) * axes.roots
    along, leave_out = axes.vectors.T @ scaled, held.under(axes.vectors)
    counted = torch.as_tensor(scored, device=targets.device).double()

    alphas, least, best = torch.zeros_like(mean), torch.full_like(mean, torch.inf), scaled
    for alpha in penalties.tolist():
        gains = axes.gains(alpha)
        residuals = leave_out(gains, scaled - axes.vectors @ (gains[:, None] * along))
        errors = error_of(residuals, counted, shared)
        better = errors < least
        alphas, least = alphas.masked_fill(better, alpha), errors.where(better, least)
        best = residuals.where(better, best)
    weights, offset = axes.linear(along[:-1] / (axes.values[:, None] + alphas))
    drift = held.drift(targets - mean, axes.shares)
    return Ridge(alphas, weights, offset + mean, targets - best / axes.roots, drift)


def error_of(residuals: Tensor, weights: Tensor, shared: bool) -> Tensor:
    """Each output's weighted sum of squares, or with `shared` that of all outputs for each."""
    errors = weights @ residuals.square()
    return errors.sum().expand_as(errors) if shared else errors
