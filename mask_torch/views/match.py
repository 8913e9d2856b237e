"""The match family: whether each landmark patch occurs anywhere in a sequence.

It takes the largest of the dilated family's cells along the sequence, in place of their sum. That
is a valid kernel on explicit features, but no RNTK, and it has no exact form.
"""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from mask_torch.kernel.features import StepFeatures
from mask_torch.views.batch import Batch
from mask_torch.views.terms import Layered, Term

LEAST_DEVIATION = 0.01  # of a peak, which lies between 0 and 2
CONSTANT = 0.1  # a last feature, which gives a direction to a sequence at the mean


class Matched(Layered):
    """(peaks - offset) / spread, and a constant 1. Both tensors are (M,)."""

    offset: Tensor
    spread: Tensor

    @property
    def width(self) -> int:
        return self.layer.out_features + 1

    def own_cells(self, lengths: np.ndarray) -> float:
        return super().own_cells(lengths) / 4  # they are often the dilated family's too

    def _unscaled(self, batch: Batch) -> tuple[Tensor, Tensor]:
        peaks = self._response(batch).peaks
        gains, shift = self.kept(peaks.dtype, lambda: self._affine(peaks.dtype))
        return pad(torch.addcmul(shift, peaks, gains), (0, 1), value=1), peaks.new_ones(len(peaks))

    def _affine(self, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
        return (1 / self.spread).to(dtype), (-self.offset / self.spread).to(dtype)

    def _shares(self, batch: Batch, weights: Tensor) -> Tensor:
        """A feature belongs to the step that reaches its peak, and the constant to all alike."""
        response, amounts = self._response(batch), weights * self.unscaled(batch)[0]
        peaks, grid = response.peaks, batch.grid.derived(self.view.lengths)
        factors = torch.where(peaks.abs() > 1e-6, amounts[:, :-1] / peaks, 0)
        rest = amounts.sum(dim=1) - (factors * peaks).sum(dim=1)
        return response.shares(torch.zeros_like(factors), factors) + grid.each(rest / grid.counts)


def matched(term: Term, layer: StepFeatures, sample: Batch) -> Matched:
    """The term whose features are standardised over a sample."""
    peaks = layer.landmarks(sample.precision).respond(term.view(sample)).peaks.double()
    deviations = (peaks.var(dim=0, correction=0) + LEAST_DEVIATION**2).sqrt()
    spread = deviations * CONSTANT * math.sqrt(layer.out_features)
    return Matched(term.family, term.view, layer, peaks.mean(dim=0), spread)
