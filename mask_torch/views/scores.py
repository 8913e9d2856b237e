"""Normal scores, which give a skewed variable the spread of a Gaussian one."""

import numpy as np
import torch
from scipy.special import ndtri
from torch import Tensor

from mask_torch.views.part import Part

_KNOTS = 17
_WIDEST = 2.5  # the score of the last knot


class NormalScores(Part):
    """For each of m variables, a rising map that is linear between K quantiles of its values.

    Beyond them it grows as a logarithm, so that a far value stays far and does not dominate.

    Attributes:
        knots, scores: (m, K). A variable that never varied has the score 0 at all its knots.
    """

    knots: Tensor
    scores: Tensor

    @classmethod
    def of(cls, columns: list[np.ndarray]) -> "NormalScores":
        """From the measured values of each variable, of which there may be none."""
        tables = zip(*map(_fitted, columns), strict=True)
        return cls(*(torch.from_numpy(np.stack(rows)) for rows in tables))

    def forward(self, values: Tensor, variables: Tensor) -> Tensor:
        """The scores of finite `values` (n,) of the `variables` (n,), in float64."""
        knots, scores, values = self.knots.double(), self.scores.double(), values.double()
        low, high = knots[variables, 0], knots[variables, -1]
        inside = values.clamp(low, high)
        before = (knots[:, 1:-1].index_select(0, variables) <= inside[:, None]).sum(dim=1)
        before = before + variables * knots.shape[1]
        (left, right), (first, last) = (
            (table.take(before), table.take(before + 1)) for table in (knots, scores)
        )
        share = (inside - left) / (right - left).where(right > left, 1)
        return (
            torch.lerp(first, last, share) + ((values - inside) / self.units()[variables]).asinh()
        )

    def units(self) -> Tensor:
        """The mean change (m,) of each variable that makes one score."""
        width, rise = (table[:, -1] - table[:, 0] for table in (self.knots, self.scores))
        size = self.knots[:, 0].abs()
        return torch.where(rise > 0, width / rise.clamp_min(1e-9), size.where(size > 0, 1)).double()


def _fitted(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    ordered = np.sort(values.astype(np.float64)) if len(values) else np.zeros(1)
    shares = torch.special.ndtr(torch.linspace(-_WIDEST, _WIDEST, _KNOTS).double()).numpy()
    knots = ordered[(shares * len(ordered)).astype(np.int64)]
    if knots[0] == knots[-1]:  # a rare value is all that tells this variable's size
        knots[0], knots[-1] = ordered[0], ordered[-1]
    ranks = np.searchsorted(ordered, knots, "left") + np.searchsorted(ordered, knots, "right")
    return knots, ndtri(ranks / (2 * len(ordered)))
