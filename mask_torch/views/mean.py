"""The mean and outline families: a sequence's averages, as a sequence of one step.

The other families average after the nonlinearity. The mean sees what a sequence is made of as a
whole: a protein's composition, or a text's topic. The outline sees how that changes from start to
end, whatever the pace: the course of a spoken word.
"""

import math
from typing import Any

import numpy as np
from torch import Tensor

from mask_torch.sequences.ragged import Ragged
from mask_torch.views.batch import Batch, View
from mask_torch.views.survey import Survey

_OUTLINE_PARTS = 5
_LEAST_SIZE = 1e-3  # of the channels' units


class MeanView(View):
    """The means of equal parts side by side, less `offset` and over `spread`: (parts, m) each."""

    offset: Tensor
    spread: Tensor

    scale = pooling = 1

    def forward(self, batch: Batch) -> Ragged:
        steps = (_means(batch, len(self.offset)) - self.offset) / self.spread
        return batch.grid.derived(self.lengths).ragged(steps.flatten(1))

    def lengths(self, lengths: Any) -> Any:
        return lengths * 0 + 1

    def extents(self, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.zeros_like(lengths), lengths


def mean_views(survey: Survey, parts: int = 1) -> list[View]:
    means = _means(survey.donors, parts)
    offset = means.mean(dim=0)
    changes = (means - offset) / survey.unit
    largest = changes.abs().max().clamp_min(_LEAST_SIZE)  # as their squares may overflow
    size = (changes / largest).norm() * largest / math.sqrt(means.numel())
    # Means that agree to rounding, as those of centred sequences do, are not magnified.
    return [MeanView(offset, (survey.unit * size.clamp_min(_LEAST_SIZE)).repeat(parts, 1))]


def outline_views(survey: Survey) -> list[View]:
    return mean_views(survey, _OUTLINE_PARTS)


def _means(batch: Batch, parts: int) -> Tensor:
    """(N, parts, m)."""
    centred, _ = batch.resampled(batch.grid.derived(lambda lengths: lengths * 0 + parts))
    return centred.unflatten(0, (-1, parts)) + batch.means[:, None]
