"""What the families of views need to know of the training sequences."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor

from mask_torch.kernel.pieces import quantiles
from mask_torch.sequences.ragged import Ragged, to_host
from mask_torch.views.batch import Batch, over_slices
from mask_torch.views.cleaning import Cleaning
from mask_torch.views.level import level_views, standardized

Result = TypeVar("Result")

_SCALE_FACTOR = 3
_SHORTEST_MEDIAN = 5  # steps
_DONOR_STEPS = 2**17
_DONORS = 16, 1024


class Preparation(NamedTuple):
    standardize: bool = True
    difference: bool = True
    time: bool = True
    multiscale: bool = True


class Survey:
    """Statistics and samples of x, none of which depends on a seed or on the order of x.

    Attributes:
        batch: makes a `Batch` of some sequences, on the device where the kernel is fitted.
        cleaning: what made x.
        presence: (m,) the share of the steps at which each channel was measured.
        scales: the numbers of steps that pooled views average.
        levels: the level view of each scale.
        unit: (m,) each channel's standard deviation, or ones without standardising.
    """

    def __init__(
        self,
        x: Ragged,
        preparation: Preparation,
        presence: Tensor,
        batch: Callable[[Ragged], Batch],
        cleaning: Cleaning,
    ) -> None:
        self.cleaning = cleaning
        self.x, self.preparation, self.presence, self.batch = x, preparation, presence, batch
        self.median_length, self.scales = float(np.median(x.lengths)), [1]
        while self.can_coarsen(self.scales[-1] * _SCALE_FACTOR, _SHORTEST_MEDIAN):
            self.scales.append(self.scales[-1] * _SCALE_FACTOR)
        channels = x.values.shape[1]
        self.levels = level_views(self.scales, channels, preparation.difference, preparation.time)
        if preparation.standardize:
            self.levels = standardized(self.levels, self.over_batches, presence)
        spread = self.levels[0].spread
        self.unit = torch.ones_like(presence) if spread is None else spread[:channels]
        self._order = np.lexsort((x.lengths, to_host(torch.cat(self.over_batches(self._scores)))))

    def over_batches(self, function: Callable[[Batch], Result]) -> list[Result]:
        return over_slices(
            lambda rows: function(self.batch(self.x[rows])), self.x, self.presence.device
        )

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
        return self.batch(self.sample(int(np.clip(_DONOR_STEPS / self.x.lengths.mean(), *_DONORS))))

    def _scores(self, batch: Batch) -> Tensor:
        steps, grid = self.levels[0](batch).values, batch.grid
        columns = torch.arange(steps.shape[1], dtype=steps.dtype, device=steps.device)
        scores = (steps.asinh() * columns.cos()).sum(dim=1)
        if batch.gaps is not None:
            scores = scores + batch.gaps
        if batch.facts is not None:
            factors = torch.arange(batch.facts.shape[1], device=steps.device).double().cos()
            scores = scores + grid.each((batch.facts * factors).sum(dim=1))
        along = grid.positions.double() / grid.each(grid.counts)
        return grid.means((scores * (0.5 + (4 * along).cos()))[:, None])[:, 0]
