"""The level family: each step's value, its change and its place in the sequence."""

import math
from dataclasses import dataclass, replace

import numpy as np

from mask_torch.sequences.ragged import Ragged
from mask_torch.views.batch import Batch, Grid, over_batches, pooled_lengths


@dataclass(frozen=True, eq=False)
class StepView:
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

    @property
    def pooling(self) -> int:
        return self.scale

    def __call__(self, batch: Batch) -> Ragged:
        columns, grid = self.columns(batch)
        if self.offset is not None and self.spread is not None:
            columns = (columns - self.offset[:, None]) / self.spread[:, None]
        steps = np.empty((columns.shape[1], len(columns) + self.time))
        np.multiply(columns, self.gain, out=steps.T[: len(columns)])
        if self.time:
            last = grid.lengths - 1
            slope = self.gain * math.sqrt(3 * len(batch.values)) / np.maximum(last, 1)
            steps[:, -1] = (2 * grid.positions - grid.each(last)) * grid.each(slope)
        return grid.ragged(steps)

    def lengths(self, lengths: np.ndarray) -> np.ndarray:
        return pooled_lengths(lengths, self.scale)

    def extents(self, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        grid = Grid.of(self.lengths(lengths))
        span = grid.each(lengths / grid.lengths)
        return grid.positions * span, (grid.positions + 1) * span

    def columns(self, batch: Batch) -> tuple[np.ndarray, Grid]:
        """Values and then differences, (columns, S), before they are standardised."""
        values, grid = batch.pooled(self.scale)
        if not self.relative:
            values = batch.values if self.scale == 1 else values + grid.each(batch.means)
        elif self.unit is not None:
            values = values / self.unit[:, None] / grid.each(batch.amplitudes(self.unit))
        if not self.difference:
            return values, grid
        columns = np.empty((2, *values.shape))
        columns[0] = values
        np.subtract(values[:, 1:], values[:, :-1], out=columns[1, :, 1:])
        columns[1][:, grid.starts] = 0
        return columns.reshape(-1, values.shape[1]), grid


def level_views(scales: list[int], channels: int, difference: bool, time: bool) -> list[StepView]:
    # The network divides by the root of its number of inputs. The gain undoes that for the added
    # ones, so that adding a kind of input does not weaken the others.
    gain = math.sqrt(1 + difference + time / channels)
    return [StepView(scale, False, difference, time, gain) for scale in scales]


def standardized(views: list[StepView], x: Ragged, presence: np.ndarray) -> list[StepView]:
    """The views, with the statistics of all the steps of x.

    `presence` (m,) is the share of the steps at which each channel was measured.
    """

    def measure(batch: Batch) -> tuple[np.ndarray, list[tuple[int, np.ndarray, np.ndarray]]]:
        return abs(batch.values).max(axis=1), [_moments(v.columns(batch)[0]) for v in views]

    sizes, moments = zip(*over_batches(measure, x), strict=True)
    size, channels, found = np.max(sizes, axis=0), len(presence), []
    for view, parts in zip(views, zip(*moments, strict=True), strict=True):
        counts, means, deviations = map(np.array, zip(*parts, strict=True))
        shares = counts[:, None] / counts.sum()
        mean = means[0] + (shares * (means - means[0])).sum(axis=0)
        deviation = np.hypot.reduce(np.sqrt(shares) * np.hypot(deviations, means - mean))
        deviation /= np.resize(np.sqrt(presence), len(mean))
        # A column that varies by no more than the rounding of its channel is constant.
        unit = np.resize(np.where((size > 0) & (not view.relative), size, 1), len(mean))
        mean[channels:] = 0
        spread = np.where(deviation > 1e-13 * unit, deviation, unit)
        found.append(replace(view, offset=mean, spread=spread))
    return found


def _moments(columns: np.ndarray) -> tuple[int, np.ndarray, np.ndarray]:
    # In units of the largest value, whose square need not fit a float.
    unit = np.maximum(np.maximum(columns.max(axis=1), -columns.min(axis=1)), np.finfo(float).tiny)
    scaled, count = columns / unit[:, None], columns.shape[1]
    mean = scaled.mean(axis=1)
    scaled -= mean[:, None]
    return count, mean * unit, np.sqrt(np.einsum("cs,cs->c", scaled, scaled) / count) * unit
