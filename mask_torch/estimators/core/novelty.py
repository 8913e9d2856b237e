"""How far a sequence lies outside a regressor's training data, in level, length or shape.

A Gaussian process is only as unsure as its held-out errors were large, and the kernel is an angle,
which stops growing. So the regressor adds a deviation that grows with this distance.
"""

from dataclasses import dataclass, replace

import numpy as np
import torch

from mask_torch.sequences.ragged import Ragged, to_host

_SPAN = 4  # deviations of the targets, about, that the training range of a measure covers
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
        channels = (len(low) - 1) // 2
        # A length or an amplitude is judged by its size, and a mean by the amplitude at least.
        widths = np.maximum(high - low, np.r_[high[: 1 + channels], high[1 : 1 + channels]])
        rounding = 1e-6 * np.r_[0, np.tile(abs(high[1 + channels :]), 2)]
        varies = widths > rounding
        below = low - measures
        below[:, 1 : 1 + channels] = 0  # a channel at rest is still within the range
        gaps = np.maximum(below, measures - high)
        beyond = (gaps[:, varies] / widths[varies]).max(axis=1)
        # Each extreme training sequence lies this far beyond all the others.
        usual = np.sort(
            (np.stack([next_low - low, high - next_high])[:, varies] / widths[varies]), None
        )
        rank = int(_TOLERATED * self.count) + 1
        tolerance = usual[-rank] if rank <= len(usual) else 0
        moved = (gaps > rounding)[:, ~varies].any(axis=1)
        return np.maximum(_SPAN * (beyond - tolerance), moved)


@dataclass(frozen=True, eq=False)
class Novelty:
    """A shape is judged by the root of the variance that the process leaves, without noise."""

    ranges: Ranges
    familiar: np.ndarray  # (outputs,): that root, up to which nothing is added
    strange: np.ndarray  # (outputs,): and from which the targets' own deviation is added
    deviation: np.ndarray  # (outputs,): of the targets

    @classmethod
    def of(cls, ranges: Ranges, held_out: np.ndarray, deviation: np.ndarray) -> "Novelty":
        """`held_out` (n, outputs) are the variances of training sequences, given the others."""
        middle, high = np.quantile(np.sqrt(held_out), [0.5, _FAMILIAR], axis=0)
        return cls(
            ranges, high, high + np.maximum(2 * (high - middle), 0.05 * high + 1e-3), deviation
        )

    def variance(self, measures: np.ndarray, unexplained: np.ndarray) -> np.ndarray:
        """What to add, (N, outputs), for sequences whose process leaves `unexplained`."""
        shape = (np.sqrt(unexplained) - self.familiar) / (self.strange - self.familiar)
        factor = np.maximum(shape.clip(0, 1), self.ranges.deviation(measures)[:, None])
        return (factor * self.deviation) ** 2


def measures_of(x: Ragged, encoded: bool) -> np.ndarray:
    """Each sequence's length, then each channel's amplitude, then each channel's mean.

    The channels that an encoder makes have no level, so of those it is the length alone.
    """
    if encoded:
        return x.lengths[:, None].astype(np.float64)
    parts = []
    for rows in x.chunks(2**20 // x.values.shape[1]):
        part = x[rows]
        values, owners = part.values.double(), part.index(part.owners())
        lengths, zeros = (
            part.index(part.lengths)[:, None],
            values.new_zeros(len(part), values.shape[1]),
        )
        means = zeros.index_add(0, owners, values) / lengths
        squares = zeros.index_add(0, owners, (values - means[owners]).square_()) / lengths
        parts.append(torch.column_stack([lengths.double(), squares.sqrt(), means]))
    return to_host(torch.cat(parts))
