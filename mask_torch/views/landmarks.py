"""Nystrom's approximation of one view's kernel, with single steps as the landmarks."""

from dataclasses import dataclass, field

import numpy as np
import torch

from mask_torch.kernel.landmarks import Landmarks, Sums
from mask_torch.kernel.nystrom import whitening
from mask_torch.kernel.pieces import memory_steps
from mask_torch.resources import require_memory
from mask_torch.runtime import Runtime
from mask_torch.sequences.ragged import Ragged
from mask_torch.views.batch import Batch, View
from mask_torch.views.survey import Survey, quantiles, runs
from mask_torch.views.terms import Cache, Explicit, Network, Term


@dataclass(frozen=True, eq=False)
class Pieces:
    """Short runs of one view's prepared steps, M in all. Terms may share them, and their cells."""

    view: View
    network: Network
    steps: Ragged
    cache: Cache = field(default_factory=Cache, init=False, repr=False)

    def __len__(self) -> int:
        return self.steps.values.shape[0]

    def landmarks(self, runtime: Runtime) -> Landmarks:
        def build() -> Landmarks:
            precision = getattr(torch, self.network.dtype)
            return Landmarks(self.network.rntk(runtime), self.steps, precision, runtime.device)

        return self.cache.built(runtime, "landmarks", build)

    def cells(self, lengths: np.ndarray) -> float:
        return self.network.depth * float(self.view.lengths(lengths).sum()) * len(self)

    def sums(self, batch: Batch, runtime: Runtime) -> Sums:
        return batch.shared(self, lambda: self.landmarks(runtime).sums(self.view(batch)))

    def shares(
        self, batch: Batch, weights: np.ndarray, peak_weights: np.ndarray, runtime: Runtime
    ) -> np.ndarray:
        peaks = self.sums(batch, runtime).peaks
        return self.landmarks(runtime).shares(self.view(batch), weights, peak_weights, peaks)


@dataclass(frozen=True, eq=False)
class Landmarked(Explicit):
    pieces: Pieces
    whitening: np.ndarray  # (M, M): from the sums of cells to features

    @property
    def width(self) -> int:
        return len(self.pieces)

    def own_cells(self, lengths: np.ndarray) -> float:
        return self.pieces.cells(lengths)

    def _unscaled(self, batch: Batch, runtime: Runtime) -> tuple[np.ndarray, np.ndarray]:
        sums = self.pieces.sums(batch, runtime)
        return sums.values @ self.whitening, sums.scale

    def _shares(self, batch: Batch, weights: np.ndarray, runtime: Runtime) -> np.ndarray:
        weights = weights.astype(self.whitening.dtype) @ self.whitening.T
        return self.pieces.shares(batch, weights, np.zeros_like(weights), runtime)


def cut_pieces(term: Term, survey: Survey, count: int, runtime: Runtime) -> Pieces:
    """`count` steps, spread over the training sequences and along them; or all, if fewer."""
    require_memory(40 * count**2, f"the matrix of {count:,} steps", "Lower step_landmarks.")
    prepared = term.view(survey.donors)
    if len(prepared.values) > count:
        some = runs(prepared, quantiles(len(prepared), 16), 256)
        steps = memory_steps(term.network.rntk(runtime), some, count)
        pieces = count // steps
        while True:
            some = runs(prepared, quantiles(len(prepared), pieces), steps)
            if len(some.values) >= count:
                break
            pieces = -(-pieces * count // len(some.values))
        kept = some.starts < count
        prepared = some.windows(some.starts[kept], some.lengths.clip(max=count - some.starts)[kept])
    return Pieces(term.view, term.network, prepared)


def landmarked(term: Term, pieces: Pieces, runtime: Runtime) -> Landmarked:
    matrix = whitening(pieces.landmarks(runtime).gram).astype(term.network.dtype)
    return Landmarked(term.family, term.view, term.network, pieces, matrix)
