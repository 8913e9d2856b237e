"""The level family: each step's value, its change and its place in the sequence."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mask_torch.sequences.ragged import Ragged
from mask_torch.views.batch import Batch, View, places, pooled_lengths

OverBatches = Callable[[Callable[[Batch], Any]], list[Any]]


class StepView(View):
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
    unit: Tensor | None = None
    offset: Tensor | None = None
    spread: Tensor | None = None

    @property
    def pooling(self) -> int:
        return self.scale

    def forward(self, batch: Batch) -> Ragged:
        values, grid = batch.pooled(self.scale)
        clock = self.gain * math.sqrt(3 * values.shape[1]) * self.time
        if batch.loops:
            return grid.ragged(batch.loops.levels(self, batch, clock))
        shift, gains = self._affine(batch)
        columns = [values + grid.each(shift)]
        if self.difference:
            columns.append(values.diff(dim=0, prepend=values[:1]) * (grid.positions > 0)[:, None])
        columns = [torch.cat(columns, dim=1) * grid.each(gains)]
        if self.time:
            last = grid.each(grid.counts - 1).double()
            columns.append(((2 * grid.positions - last) * clock / last.clamp_min(1))[:, None])
        return grid.ragged(torch.cat(columns, dim=1))

    def lengths(self, lengths: Any) -> Any:
        return pooled_lengths(lengths, self.scale)

    def extents(self, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        spans = self.lengths(lengths)
        positions, span = places(spans), (lengths / spans).repeat(spans)
        return positions * span, (positions + 1) * span

    def _affine(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """For each sequence: what is added to its centred values, and each column's factor."""
        means, offset, spread = batch.means, self.offset, self.spread
        size = torch.ones_like(means)
        if self.relative and (unit := self.unit) is not None:
            size = unit * batch.amplitudes(unit)
        shift = torch.zeros_like(means) if self.relative else means
        if offset is not None:
            shift = shift - offset[: means.shape[1]] * size
        size = torch.cat([size, size], dim=1) if self.difference else size
        return shift, self.gain / (size if spread is None else size * spread)


def level_views(scales: list[int], channels: int, difference: bool, time: bool) -> list[StepView]:
    # The network divides by the root of its number of inputs. The gain undoes that for the added
    # ones, so that adding a kind of input does not weaken the others.
    gain = math.sqrt(1 + difference + time / channels)
    return [StepView(scale, False, difference, time, gain) for scale in scales]


def standardized(views: list[StepView], over: OverBatches, presence: Tensor) -> list[StepView]:
    """The views, with the statistics of all the steps of the batches that `over` goes through.

    `presence` (m,) is the share of the steps at which each channel was measured.
    """
    bare = [view.replace(time=False, gain=1.0) for view in views]

    def measure(batch: Batch) -> list[Tensor]:
        return [_moments(view(batch).values) for view in bare]

    moments = [torch.stack(parts, dim=1) for parts in zip(*over(measure), strict=True)]
    channels, result = len(presence), []
    size = moments[0][3].amax(dim=0)[:channels]
    for view, (counts, means, deviations, _) in zip(views, moments, strict=True):
        shares, kinds = counts / counts.sum(dim=0), 1 + view.difference
        mean = means[0] + (shares * (means - means[0])).sum(dim=0)
        parts = shares.sqrt() * torch.hypot(deviations, means - mean)
        largest = _largest(parts)
        deviation = (parts / largest).norm(dim=0) * largest / presence.sqrt().repeat(kinds)
        # A column that varies by no more than the rounding of its channel is constant.
        unit = size.where((size > _TINY) & (not view.relative), 1).repeat(kinds)
        mean[channels:] = 0
        result.append(
            view.replace(offset=mean, spread=deviation.where(deviation > 1e-13 * unit, unit))
        )
    return result


_TINY = float(np.finfo(float).tiny)


def _largest(columns: Tensor) -> Tensor:
    """A unit for each column, as the squares of its values need not fit a float."""
    return columns.abs().amax(dim=0).clamp_min(_TINY)


def _moments(columns: Tensor) -> Tensor:
    """The count, the mean, the deviation and the largest size of each column, (4, columns)."""
    if columns.shape[1] < 16:  # torch reduces a few columns slowly, unless each is contiguous
        columns = columns.T.contiguous().T
    unit = _largest(columns)
    scaled = columns / unit
    mean = scaled.mean(dim=0)
    deviation = scaled.sub_(mean).square_().mean(dim=0).sqrt()
    return torch.stack([torch.full_like(unit, len(columns)), mean * unit, deviation * unit, unit])
