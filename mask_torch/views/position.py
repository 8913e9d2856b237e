"""The position and opening families: a few steps, compared only with the same place in others.

The other families pool along a sequence, so they cannot tell a motif at step 30 from one at 29.
"""

from dataclasses import dataclass

import numpy as np

from mask_torch.sequences.ragged import Ragged
from mask_torch.views.batch import Batch, Grid, View
from mask_torch.views.survey import Survey

_MOST_PLACES = 32
_OVERLAP = 4  # steps, so that every five in a row stand together at some place
_OPENING = 3  # steps
_LANDMARKS = 4096  # for all the places together


@dataclass(frozen=True, eq=False)
class PlaceView:
    """The `width` steps from `start` on, side by side, as a sequence of one step.

    A sequence that ends before them repeats its last step. `offset` and `spread` are (m,).
    """

    start: int
    width: int
    offset: np.ndarray
    spread: np.ndarray
    most_landmarks: int

    scale = pooling = 1

    def __call__(self, batch: Batch) -> Ragged:
        grid, places = batch.grid, self.start + np.arange(self.width)
        rows = grid.starts[:, None] + np.minimum(places, grid.lengths[:, None] - 1)
        steps = (batch.values.T[rows] - self.offset) / self.spread
        return Grid.of(self.lengths(grid.lengths)).ragged(steps.reshape(len(batch), -1))

    def lengths(self, lengths: np.ndarray) -> np.ndarray:
        return np.ones_like(lengths)

    def extents(self, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.minimum(self.start, lengths - 1), np.minimum(self.start + self.width, lengths)


def position_views(survey: Survey) -> list[View]:
    """Places that cover a sequence of the median length, counted from its start."""
    covered = int(survey.median_length)
    inner = max(1, covered - _OVERLAP)
    stride = -(-inner // _MOST_PLACES)
    return _places(survey, range(0, inner, stride), min(stride + _OVERLAP, covered))


def opening_views(survey: Survey) -> list[View]:
    """The first steps, which line up in sequences of any lengths."""
    return _places(survey, range(1), _OPENING)


def _places(survey: Survey, starts: range, width: int) -> list[View]:
    offset = survey.levels[0].offset
    mean = np.zeros_like(survey.unit) if offset is None else offset[: len(survey.unit)]
    return [PlaceView(at, width, mean, survey.unit, _LANDMARKS // len(starts)) for at in starts]
