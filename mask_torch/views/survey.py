"""What the families of views need to know of the training sequences."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mask_torch.sequences.ragged import Ragged
from mask_torch.views.batch import Batch, over_batches
from mask_torch.views.level import level_views, standardized

_SCALE_FACTOR = 3
_SHORTEST_MEDIAN = 5  # steps
_DONOR_STEPS = 2**17
_DONORS = 16, 1024
_GOLDEN = (math.sqrt(5) - 1) / 2


class Preparation(NamedTuple):
    standardize: bool
    difference: bool
    time: bool
    multiscale: bool


class Survey:
    """Statistics and samples of x, none of which depends on a seed or on the order of x.

    Attributes:
        presence: (m,) the share of the steps at which each channel was measured.
        scales: the numbers of steps that pooled views average.
        levels: the level view of each scale.
        unit: (m,) each channel's standard deviation, or ones without standardising.
    """

    def __init__(self, x: Ragged, preparation: Preparation, presence: np.ndarray) -> None:
        self.x, self.preparation, self.presence = x, preparation, presence
        self.median_length, self.scales = float(np.median(x.lengths)), [1]
        while self.can_coarsen(self.scales[-1] * _SCALE_FACTOR, _SHORTEST_MEDIAN):
            self.scales.append(self.scales[-1] * _SCALE_FACTOR)
        channels = x.values.shape[1]
        self.levels = level_views(self.scales, channels, preparation.difference, preparation.time)
        if preparation.standardize:
            self.levels = standardized(self.levels, x, presence)
        spread = self.levels[0].spread
        self.unit = np.ones(channels) if spread is None else spread[:channels]
        self._order = np.lexsort((x.lengths, np.concatenate(over_batches(self._scores, x))))

    def can_coarsen(self, scale: int, steps: int) -> bool:
        """Whether there is to be a view at this scale, if it needs `steps` steps."""
        return self.preparation.multiscale and self.median_length / scale >= steps

    def spread(self, count: int) -> np.ndarray:
        """The positions of `count` sequences at even quantiles of a projection."""
        return self._order[quantiles(len(self.x), count)]

    def sample(self, most: int) -> Ragged:
        return self.x[self.spread(min(most, len(self.x)))]

    @cached_property
    def donors(self) -> Batch:
        """The sequences that patches are measured on, and that pieces are cut from."""
        return Batch(self.sample(int(np.clip(_DONOR_STEPS / self.x.lengths.mean(), *_DONORS))))

    def _scores(self, batch: Batch) -> np.ndarray:
        steps, grid = self.levels[0](batch).values.numpy(), batch.grid
        scores = np.arcsinh(steps) @ np.cos(np.arange(steps.shape[1]))
        return grid.means(scores * (0.5 + np.cos(4 * (grid.positions / grid.each(grid.lengths)))))


def quantiles(size: int, count: int) -> np.ndarray:
    """`count` positions among `size`, evenly spaced."""
    return (2 * np.arange(count, dtype=np.int64) + 1) * size // (2 * count)


def runs(x: Ragged, sources: np.ndarray, steps: int) -> Ragged:
    """A run of up to `steps` steps from each source, at places that spread evenly along them."""
    lengths = np.minimum(x.lengths[sources], steps)
    shifts = (np.arange(len(sources)) * _GOLDEN % 1) * (x.lengths[sources] - lengths + 1)
    return x.windows(x.starts[sources] + shifts.astype(np.int64), lengths)
