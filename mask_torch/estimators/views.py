"""Preparation: the ways in which a sequence is shown to the network."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from mask_torch.sequences.ragged import Ragged

CHUNK_VALUES = 2**20
_FLAT = 1e-6  # a sequence that varies by less than this many units is not magnified further


@dataclass(frozen=True, eq=False)
class View:
    """A sequence averaged over runs of `scale` steps, as values, differences and time.

    A `relative` view first takes each sequence's own mean from its values and, given the `unit` of
    each channel, divides them by their root mean square. `offset` and `spread` hold one number for
    each column of values and of differences.
    """

    scale: int
    relative: bool
    difference: bool
    time: bool
    gain: float = 1.0
    unit: np.ndarray | None = None
    offset: np.ndarray | None = None
    spread: np.ndarray | None = None

    def __call__(self, x: Ragged) -> Ragged:
        """The prepared sequences, in float64."""
        channels = x.values.shape[1]
        x = self._columns(x)
        columns = x.values
        if self.offset is not None and self.spread is not None:
            columns = (columns - torch.tensor(self.offset)) / torch.tensor(self.spread)
        if self.time:
            last = np.repeat(x.lengths - 1, x.lengths)
            time = (2 * x.positions() - last) / np.maximum(last, 1) * math.sqrt(3 * channels)
            columns = torch.cat([columns, x.index(time)[:, None]], dim=1)
        return x.with_values(columns * self.gain)

    def lengths(self, lengths: np.ndarray) -> np.ndarray:
        return np.maximum(1, (lengths + self.scale // 2) // self.scale)

    def standardized(self, x: Ragged) -> Self:
        """This view, with the statistics of all the steps of `x`."""
        channels = x.values.shape[1]
        count, mean, deviation = 0, np.zeros(1), np.zeros(1)
        for chunk in x.chunks(CHUNK_VALUES // channels):
            columns = self._columns(x[chunk]).values.numpy()
            # In units of the largest value, whose square need not fit a float.
            unit = np.maximum(np.abs(columns).max(axis=0), np.finfo(float).tiny)
            own_mean, own = (f(columns / unit, axis=0) * unit for f in (np.mean, np.std))
            count += len(columns)
            new, shift = len(columns) / count, own_mean - mean
            between = np.hypot(deviation, math.sqrt(new) * shift) * math.sqrt(1 - new)
            mean, deviation = mean + new * shift, np.hypot(between, math.sqrt(new) * own)
        # A column that varies by no more than the rounding of its channel is constant.
        size = np.maximum(*(abs(v.double().numpy()) for v in x.values.aminmax(dim=0)))
        size = np.resize(np.where((size > 0) & (not self.relative), size, 1), len(mean))
        mean[channels:] = 0
        return replace(
            self, offset=mean, spread=np.where(deviation > 1e-13 * size, deviation, size)
        )

    def _columns(self, x: Ragged) -> Ragged:
        x = x.with_values(x.values.double())
        x = _pool(_relative(x, self.unit) if self.relative else x, self.lengths(x.lengths))
        columns = [x.values]
        if self.difference:
            columns.append(x.values - x.values.roll(1, 0))
            columns[-1][x.index(x.starts)] = 0
        return x.with_values(torch.cat(columns, dim=1))


def _relative(x: Ragged, unit: np.ndarray | None) -> Ragged:
    owners, lengths = x.index(x.owners()), x.index(x.lengths)[:, None]

    def own_mean(rows: Tensor) -> Tensor:
        return (rows.new_zeros(len(x), rows.shape[1]).index_add_(0, owners, rows) / lengths)[owners]

    values = x.values - x.values[x.index(x.starts)][owners]  # so a constant becomes exactly 0
    values -= own_mean(values)
    if unit is None:
        return x.with_values(values)
    values /= torch.tensor(unit)
    return x.with_values(values / (own_mean(values.square().mean(1, True)) + _FLAT**2).sqrt())


def _pool(x: Ragged, lengths: np.ndarray) -> Ragged:
    """Average over equal spans, at least a step long. A step on a border is shared."""
    if (lengths == x.lengths).all():
        return x
    old, new = np.repeat(x.lengths, x.lengths), np.repeat(lengths, x.lengths)
    # On a clock of old * new ticks, a step takes `new` of them and a span `old`.
    span, into = np.divmod(x.positions() * new, old)
    inside = np.minimum(new, old - into)
    span += np.repeat(np.cumsum(lengths) - lengths, x.lengths)
    sums: Tensor = x.values.new_zeros(int(lengths.sum()) + 1, x.values.shape[1])
    sums.index_add_(0, x.index(span + 1), x.values * x.index((new - inside) / old)[:, None])
    sums.index_add_(0, x.index(span), x.values * x.index(inside / old)[:, None])
    return Ragged(sums[:-1], lengths)
