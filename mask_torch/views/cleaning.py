"""Bound wild values and fill masked channels, before any view sees a sequence."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch

from mask_torch.sequences.ragged import Ragged

_SET_ASIDE = 0.02  # of the sequences, and one at least, when the usual range is measured
_FEWEST = 8  # sequences, to tell what is usual
_WILD = 10  # usual ranges beyond the usual range
_LONGEST_GLITCH = 3  # steps
_FAR = 0.25  # usual ranges beyond the usual range
_FAR_STEPS = 0.1  # of a sequence


class Wild(NamedTuple):
    """The cells beyond the limits, each array (cells,)."""

    sequences: np.ndarray
    steps: np.ndarray
    channels: np.ndarray
    values: np.ndarray
    clipped: np.ndarray  # False where the cell was interpolated from its neighbours


@dataclass(frozen=True, eq=False)
class Cleaning:
    """Each array is (m,). Values beyond `low` and `high` are wild."""

    fill: np.ndarray  # the value that gives the networks no input
    low: np.ndarray
    high: np.ndarray

    def bounded(self, x: Ragged, interpolate: bool = True) -> tuple[Ragged, Wild | None]:
        """Interpolate over glitches of up to three steps, and clip longer runs to the limits."""
        values = x.values.numpy()
        lows, highs = _extremes(x)
        suspects = np.argwhere((lows < self.low) | (highs > self.high))
        if not len(suspects):
            return x, None
        values, found = values.copy(), []
        for sequence, channel in suspects:
            column = values[x.starts[sequence] :][: x.lengths[sequence], channel]
            wild = (column < self.low[channel]) | (column > self.high[channel])
            steps, known = np.flatnonzero(wild), np.flatnonzero(~wild)
            run = steps - np.arange(len(steps))
            clipped = (np.bincount(run)[run] > _LONGEST_GLITCH) | (len(steps) >= len(known))
            clipped |= not interpolate
            found.append(np.broadcast_arrays(sequence, steps, channel, column[steps], clipped))
            column.clip(self.low[channel], self.high[channel], out=column)
            if not clipped.all():
                column[steps[~clipped]] = np.interp(steps[~clipped], known, column[known])
        cells = Wild(*map(np.concatenate, zip(*found, strict=True)))
        return x.with_values(torch.from_numpy(values)), cells

    def far_out(self, x: Ragged) -> np.ndarray:
        """Whether a good part of each channel of each sequence lies well outside, (N, m)."""
        span = self.high - self.low
        inset = np.where(np.isfinite(span), span, 0) * (_WILD - _FAR) / (2 * _WILD + 1)
        values = x.values.numpy()
        outside = (values < self.low + inset) | (values > self.high - inset)
        counts = np.add.reduceat(outside, x.starts, dtype=np.int64)
        return counts > _FAR_STEPS * x.lengths[:, None]

    def filled(self, x: Ragged) -> Ragged:
        """A channel that a sequence lacks is NaN throughout."""
        if not x.values[x.index(x.starts)].isnan().any():
            return x
        return x.with_values(x.values.where(~x.values.isnan(), x.values.new_tensor(self.fill)))


def limits(x: Ragged) -> tuple[np.ndarray, np.ndarray]:
    """Ten times the usual range beyond it. A channel that is usually constant has no limits."""
    lows, highs = _extremes(x)
    low, high = np.full((2, lows.shape[1]), [[-np.inf], [np.inf]])
    for channel, present in enumerate(~np.isnan(lows.T)):
        if (count := int(present.sum())) >= _FEWEST:
            aside = int(np.ceil(_SET_ASIDE * count))
            least = float(np.sort(lows[present, channel])[aside])
            most = float(np.sort(highs[present, channel])[-1 - aside])
            if margin := max(_WILD * (most - least), 0):
                low[channel], high[channel] = least - margin, most + margin
    return low, high


def channel_means(x: Ragged) -> tuple[np.ndarray, np.ndarray]:
    """Over the steps at which each channel was measured; and the share of such steps."""
    sums = np.add.reduceat(x.values.numpy(), x.starts, dtype=np.float64)
    steps = x.lengths @ ~np.isnan(sums)
    presence = np.where(steps, steps / len(x.values), 1)
    return np.nansum(sums, axis=0) / np.maximum(steps, 1), presence


def _extremes(x: Ragged) -> tuple[np.ndarray, np.ndarray]:
    values = x.values.numpy()
    return np.minimum.reduceat(values, x.starts), np.maximum.reduceat(values, x.starts)
