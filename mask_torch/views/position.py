"""The position and opening families: a few steps, compared only with the same place in others.

The other families pool along a sequence, so they cannot tell a motif at step 30 from one at 29.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from mask_torch.sequences.ragged import Ragged
from mask_torch.views.batch import Batch, View
from mask_torch.views.survey import Survey

_MOST_PLACES = 32
_OVERLAP = 4  # steps, so that every five in a row stand together at some place
_OPENING = 3  # steps
_LANDMARKS = 4096  # for all the places together


class PlaceView(View):
    """The `width` steps from `start` on, side by side, as a sequence of one step.

    A sequence that ends before them repeats its last step. `offset` and `spread` are (m,).
    """

    start: int
    width: int
    offset: Tensor
    spread: Tensor
    most_landmarks: int

    scale = pooling = 1

    def forward(self, batch: Batch) -> Ragged:
        grid = batch.grid
        places = torch.arange(self.start, self.start + self.width, device=grid.device)
        rows = grid.starts[:, None] + places.minimum(grid.counts[:, None] - 1)
        steps = (batch.values[rows] - self.offset) / self.spread
        return grid.derived(self.lengths).ragged(steps.flatten(1))

    def lengths(self, lengths: Any) -> Any:
        return lengths * 0 + 1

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
    mean = torch.zeros_like(survey.unit) if offset is None else offset[: len(survey.unit)]
    return [PlaceView(at, width, mean, survey.unit, _LANDMARKS // len(starts)) for at in starts]
