"""The mean family: a sequence's average step, as a sequence of one step.

The other families average after the nonlinearity. This one sees what a sequence is made of as a
whole: a protein's composition, or a text's topic.
"""

from dataclasses import dataclass

import numpy as np

from mask_torch.sequences.ragged import Ragged
from mask_torch.views.batch import Batch, Grid, View
from mask_torch.views.survey import Survey


@dataclass(frozen=True, eq=False)
class MeanView:
    """(mean - offset) / spread. Both arrays are (m,)."""

    offset: np.ndarray
    spread: np.ndarray

    scale = pooling = 1

    def __call__(self, batch: Batch) -> Ragged:
        steps = np.ascontiguousarray((batch.means.T - self.offset) / self.spread)
        return Grid.of(self.lengths(batch.grid.lengths)).ragged(steps)

    def lengths(self, lengths: np.ndarray) -> np.ndarray:
        return np.ones_like(lengths)

    def extents(self, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.zeros_like(lengths), lengths


def mean_views(survey: Survey) -> list[View]:
    means = survey.donors.means.T
    offset = means.mean(axis=0)
    size = np.hypot.reduce(((means - offset) / survey.unit).ravel()) / np.sqrt(means.size)
    return [MeanView(offset, survey.unit * (size or 1))]
