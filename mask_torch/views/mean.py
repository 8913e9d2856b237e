"""The mean and outline families: a sequence's averages, as a sequence of one step.

The other families average after the nonlinearity. The mean sees what a sequence is made of as a
whole: a protein's composition, or a text's topic. The outline sees how that changes from start to
end, whatever the pace: the course of a spoken word.
"""

from dataclasses import dataclass

import numpy as np

from mask_torch.sequences.ragged import Ragged
from mask_torch.views.batch import Batch, Grid, View
from mask_torch.views.survey import Survey

_OUTLINE_PARTS = 5
_LEAST_SIZE = 1e-3  # of the channels' units


@dataclass(frozen=True, eq=False)
class MeanView:
    """The means of equal parts side by side, less `offset` and over `spread`: (parts, m) each."""

    offset: np.ndarray
    spread: np.ndarray

    scale = pooling = 1

    def __call__(self, batch: Batch) -> Ragged:
        steps = (_means(batch, len(self.offset)) - self.offset) / self.spread
        return Grid.of(self.lengths(batch.grid.lengths)).ragged(steps.reshape(len(batch), -1))

    def lengths(self, lengths: np.ndarray) -> np.ndarray:
        return np.ones_like(lengths)

    def extents(self, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.zeros_like(lengths), lengths


def mean_views(survey: Survey, parts: int = 1) -> list[View]:
    means = _means(survey.donors, parts)
    offset = means.mean(axis=0)
    size = np.hypot.reduce(((means - offset) / survey.unit).ravel()) / np.sqrt(means.size)
    # Means that agree to rounding, as those of centred sequences do, are not magnified.
    return [MeanView(offset, np.tile(survey.unit * max(size, _LEAST_SIZE), (parts, 1)))]


def outline_views(survey: Survey) -> list[View]:
    return mean_views(survey, _OUTLINE_PARTS)


def _means(batch: Batch, parts: int) -> np.ndarray:
    """(N, parts, m)."""
    centred, _ = batch.resampled(np.full(len(batch), parts))
    return np.ascontiguousarray(centred.T).reshape(len(batch), parts, -1) + batch.means.T[:, None]
