"""The match family: whether each landmark patch occurs anywhere in a sequence.

It takes the largest of the dilated family's cells along the sequence, in place of their sum. That
is a valid kernel on explicit features, but no RNTK, and it has no exact form.
"""

import math
from dataclasses import dataclass

import numpy as np

from mask_torch.runtime import Runtime
from mask_torch.views.batch import Batch
from mask_torch.views.landmarks import Pieces
from mask_torch.views.terms import Explicit, Term

_LEAST_DEVIATION = 0.01  # of a peak, which lies between 0 and 2
_CONSTANT = 0.1  # a last feature, which gives a direction to a sequence at the mean


@dataclass(frozen=True, eq=False)
class Matched(Explicit):
    """(peaks - offset) / spread, and a constant 1. Both arrays are (M,)."""

    pieces: Pieces
    offset: np.ndarray
    spread: np.ndarray

    @property
    def width(self) -> int:
        return len(self.pieces) + 1

    def own_cells(self, lengths: np.ndarray) -> float:
        return self.pieces.cells(lengths) / 4  # they are often the dilated family's too

    def _unscaled(self, batch: Batch, runtime: Runtime) -> tuple[np.ndarray, np.ndarray]:
        features = np.ones((len(batch), self.width))
        features[:, :-1] = (self.pieces.sums(batch, runtime).peaks - self.offset) / self.spread
        return features, np.ones(len(batch))

    def _shares(self, batch: Batch, weights: np.ndarray, runtime: Runtime) -> np.ndarray:
        """A feature belongs to the step that reaches its peak, and the constant to all alike."""
        amounts = weights * self._unscaled(batch, runtime)[0]
        peaks = self.pieces.sums(batch, runtime).peaks
        placed = abs(peaks) > 1e-6
        factors = np.where(placed, amounts[:, :-1] / np.where(placed, peaks, 1), 0)
        rest, lengths = amounts.sum(axis=1) - (factors * peaks).sum(axis=1), batch.grid.lengths
        even = np.repeat(rest / (lengths := self.view.lengths(lengths)), lengths)
        return self.pieces.shares(batch, np.zeros_like(factors), factors, runtime) + even


def matched(term: Term, pieces: Pieces, sample: Batch, runtime: Runtime) -> Matched:
    peaks = pieces.sums(sample, runtime).peaks.astype(np.float64)
    spread = np.hypot(peaks.std(axis=0), _LEAST_DEVIATION) * _CONSTANT * math.sqrt(len(pieces))
    return Matched(term.family, term.view, term.network, pieces, peaks.mean(axis=0), spread)
