"""Nystrom's approximation of one view's kernel, with short windows of it as the landmarks.

A network that forgets sees a sequence as the mean of its windows, so little is lost, and the cost
is linear in the length.
"""

from copy import copy

import numpy as np
import torch
from torch import Tensor

from mask_torch.kernel.module import RNTK, Encoded
from mask_torch.kernel.nystrom import spanned_by
from mask_torch.kernel.pieces import runs
from mask_torch.kernel.settings import Pairing
from mask_torch.kernel.shares import step_shares
from mask_torch.resources import require_memory
from mask_torch.sequences.ragged import Ragged, to_host
from mask_torch.views.batch import Batch
from mask_torch.views.part import Sequences
from mask_torch.views.survey import Survey
from mask_torch.views.terms import Explicit, Term


class Windowed(Explicit):
    network: RNTK
    pieces: Sequences
    projection: Tensor  # from the unscaled kernel with the pieces to features

    @property
    def width(self) -> int:
        return self.projection.shape[1]

    def own_cells(self, lengths: np.ndarray) -> float:
        return self._rows(lengths) * len(self.pieces.values)

    def compare(self, x: Tensor, y: Tensor, pairing: Pairing) -> Tensor:
        if self.network.normalize:  # as in `RNTK`, sequences of size 0 are like each other
            x, y = (torch.column_stack([side, ~side.any(dim=1)]) for side in (x, y))
        return super().compare(x, y, pairing)

    def _unscaled(self, batch: Batch) -> tuple[Tensor, Tensor]:
        raw, x, windows, scale = self._sides(batch)
        return raw(x, windows).double() @ self.projection.double(), scale

    def _shares(self, batch: Batch, weights: Tensor) -> Tensor:
        raw, x, windows, _ = self._sides(batch)
        return step_shares(raw, x, windows, weights @ self.projection.T)

    def _sides(self, batch: Batch) -> tuple[RNTK, Encoded, Encoded, Tensor]:
        raw, precision = _raw(self.network), batch.precision
        x, scale = _without_scale(raw, self.view(batch), precision)
        windows = self.kept(precision, lambda: _without_scale(raw, self.pieces.ragged(), precision))
        return raw, x, windows[0], scale


def windowed(term: Term, survey: Survey, steps: int, count: int) -> Windowed:
    """Through `count` windows of `steps` steps, spread over the sequences and along them."""
    require_memory(40 * count**2, f"the matrix of {count:,} windows", "Lower n_windows.")
    sources, source = np.unique(survey.spread(count), return_inverse=True)
    batch, raw = survey.batch(survey.x[sources]), _raw(term.network)
    pieces = runs(term.view(batch), source, steps)
    sums = to_host(raw(_without_scale(raw, pieces, batch.precision)[0]))
    norms = np.sqrt(np.maximum(sums.diagonal(), 1e-100))
    dtype = str(batch.precision).removeprefix("torch.")
    kept, projection, _ = spanned_by(sums / np.outer(norms, norms), dtype)
    factors = pieces.index(projection / norms[kept, None])
    return Windowed(term.family, term.view, term.network, Sequences.of(pieces[kept]), factors)


def _raw(network: RNTK) -> RNTK:
    raw = copy(network)
    raw.normalize = False
    return raw


def _without_scale(raw: RNTK, x: Ragged, precision: torch.dtype) -> tuple[Encoded, Tensor]:
    """Each sequence apart from its scale (N,), so that the raw kernel cannot overflow."""
    encoded = raw.encode(x, precision=precision)
    log_scale = encoded.steps.log_scale
    steps = encoded.steps._replace(log_scale=torch.zeros_like(log_scale))
    return encoded._replace(steps=steps), log_scale.exp2()
