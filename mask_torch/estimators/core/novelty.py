"""How far a sequence lies outside a regressor's training data, in level, length or shape.

A Gaussian process is only as unsure as its held-out errors were large, and the kernel is an angle,
which stops growing. So the regressor adds a deviation that grows with this distance.
"""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from mask_torch.sequences.ragged import Ragged, to_host

_LAGS = (1, 2, 4)
_ROUGHNESS = slice(1, 1 + len(_LAGS))  # among the measures
_SPAN = 5  # deviations of the targets, about, that the training range of a measure covers
_TOLERATED = 0.1  # of new sequences like the training ones may lie beyond the tolerance
_FAMILIAR = 0.98  # of the held-out training sequences have a shape that counts as familiar


@dataclass(frozen=True, eq=False)
class Ranges:
    """The two lowest and the two highest training values of each measure, (2, measures)."""

    lows: np.ndarray
    highs: np.ndarray
    count: int  # of sequences

    @classmethod
    def of(cls, measures: np.ndarray) -> "Ranges":
        ordered = np.sort(measures, axis=0)
        return cls(ordered[:2].copy(), ordered[::-1][:2].copy(), len(measures))

    def extended(self, measures: np.ndarray) -> "Ranges":
        lows, highs = (Ranges.of(np.vstack([own, measures])) for own in (self.lows, self.highs))
        return replace(lows, highs=highs.highs, count=self.count + len(measures))

    def deviation(self, measures: np.ndarray) -> np.ndarray:
        """In deviations of the targets, (N,), as if they went on changing as within the ranges."""
        (low, next_low), (high, next_high) = self.lows, self.highs
        amplitudes, means = np.split(np.arange(1 + len(_LAGS), len(low)), 2)
        # A range counts as wide as the greatest length or amplitude at least.
        least = np.r_[high[0], high[_ROUGHNESS] / 10, high[amplitudes], high[amplitudes]]
        rounding = 1e-6 * np.r_[np.ones(1 + len(_LAGS)), abs(high[means]), abs(high[means])]
        varies = (widths := np.maximum(high - low, least)) > rounding
        below = low - measures
        below[:, amplitudes] = 0  # a channel at rest is still within the range
        gaps = np.maximum(below, measures - high)
        # Each extreme training sequence lies this far beyond all the others.
        usual = np.stack([next_low - low, high - next_high])[:, varies] / widths[varies]
        rank = int(_TOLERATED * self.count) + 1
        tolerance = np.sort(usual, axis=None)[-rank] if rank <= usual.size else 0
        growth = _SPAN * (gaps / np.where(varies, widths, 1) - tolerance)
        growth[:, ~varies] = (gaps > rounding)[:, ~varies]
        growth[:, _ROUGHNESS] = growth[:, _ROUGHNESS].clip(max=1)
        return growth.max(axis=1).clip(min=0)


@dataclass(frozen=True, eq=False)
class Novelty:
    """Besides its roughness, the root of the variance that the process leaves judges a shape."""

    ranges: Ranges
    familiar: np.ndarray  # (outputs,): that root, up to which nothing is added
    strange: np.ndarray  # (outputs,): and from which the targets' own deviation is added
    deviation: np.ndarray  # (outputs,): of the targets

    @classmethod
    def of(cls, ranges: Ranges, held_out: np.ndarray, deviation: np.ndarray) -> "Novelty":
        """`held_out` (n, outputs) are the variances of training sequences, given the others."""
        middle, high = np.quantile(np.sqrt(held_out), [0.5, _FAMILIAR], axis=0)
        return cls(ranges, high, high + np.maximum(high - middle, 0.05 * high + 1e-3), deviation)

    def variance(self, measures: np.ndarray, unexplained: np.ndarray) -> np.ndarray:
        """What to add, (N, outputs), for sequences whose process leaves `unexplained`."""
        shape = (np.sqrt(unexplained) - self.familiar) / (self.strange - self.familiar)
        factor = np.maximum(shape.clip(0, 1), self.ranges.deviation(measures)[:, None])
        return (factor * self.deviation) ** 2


def measures_of(x: Ragged, encoded: bool) -> np.ndarray:
    """Each sequence's length, its roughness at each lag, and its channels' amplitudes and means.

    A roughness is the size of the changes over that lag, relative to the amplitude. The channels
    that an encoder makes have no level, so their amplitudes and means are left out.
    """
    parts = [_measures(x[rows]) for rows in x.chunks(2**20 // x.values.shape[1])]
    return to_host(torch.cat(parts))[:, : 1 + len(_LAGS) if encoded else None]


def _measures(x: Ragged) -> Tensor:
    values, owners = x.values.double(), x.index(x.owners())
    lengths = x.index(x.lengths)[:, None].double()

    def sums(steps: Tensor) -> Tensor:
        return values.new_zeros(len(x), values.shape[1]).index_add_(0, owners[: len(steps)], steps)

    means = sums(values) / lengths
    variances = sums((values - means[owners]).square_()) / lengths
    moves, roughness = variances > (1e-6 * means) ** 2, []
    for lag in _LAGS:
        changes = (values[lag:] - values[:-lag]).square_() * (owners[lag:] == owners[:-lag])[
            :, None
        ]
        ratios = (sums(changes) / (lengths - lag).clamp(min=1) / variances).where(moves, 0)
        roughness.append((ratios.sum(dim=1) / moves.sum(dim=1).clamp(min=1)).sqrt())
    return torch.column_stack([lengths, *roughness, variances.sqrt(), means])
