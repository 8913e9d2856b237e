"""Nystrom's approximation of one view's kernel, with short windows of it as the landmarks.

A network that forgets sees a sequence as the mean of its windows, so little is lost, and the cost
is linear in the length.
"""

from dataclasses import dataclass, field

import numpy as np
import torch

from mask_torch.kernel.module import Encoded
from mask_torch.kernel.nystrom import spanned_by
from mask_torch.kernel.shares import step_shares
from mask_torch.resources import require_memory
from mask_torch.runtime import Runtime
from mask_torch.sequences.ragged import Ragged
from mask_torch.views.batch import Batch
from mask_torch.views.survey import Survey, runs
from mask_torch.views.terms import Cache, Explicit, Network, Term


@dataclass(frozen=True, eq=False)
class Windowed(Explicit):
    pieces: Ragged
    projection: np.ndarray  # from the unscaled kernel with the pieces to features
    cache: Cache = field(default_factory=Cache, init=False, repr=False)

    @property
    def width(self) -> int:
        return self.projection.shape[1]

    def own_cells(self, lengths: np.ndarray) -> float:
        steps = float(self.view.lengths(lengths).sum())
        return self.network.depth * steps * len(self.pieces.values)

    def _unscaled(self, batch: Batch, runtime: Runtime) -> tuple[np.ndarray, np.ndarray]:
        x, scale = _without_scale(self.network, self.view(batch), runtime)
        sums = self.network.rntk(runtime, normalize=False)(x, self._windows(runtime))
        return (sums @ sums.new_tensor(self.projection)).cpu().numpy(), scale

    def _shares(self, batch: Batch, weights: np.ndarray, runtime: Runtime) -> np.ndarray:
        x, _ = _without_scale(self.network, self.view(batch), runtime)
        factors = torch.tensor(weights @ self.projection.T, device=runtime.device)
        rntk = self.network.rntk(runtime, normalize=False)
        return step_shares(rntk, x, self._windows(runtime), factors).cpu().numpy()

    def _windows(self, runtime: Runtime) -> Encoded:
        return self.cache.built(
            runtime, "windows", lambda: _without_scale(self.network, self.pieces, runtime)[0]
        )


def windowed(term: Term, survey: Survey, steps: int, count: int, runtime: Runtime) -> Windowed:
    """Through `count` windows of `steps` steps, spread over the sequences and along them."""
    require_memory(40 * count**2, f"the matrix of {count:,} windows", "Lower n_windows.")
    sources, source = np.unique(survey.spread(count), return_inverse=True)
    pieces = runs(term.view(Batch(survey.x[sources])), source, steps)
    encoded, _ = _without_scale(term.network, pieces, runtime)
    sums = term.network.rntk(runtime, normalize=False)(encoded).cpu().numpy()
    norms = np.sqrt(np.maximum(sums.diagonal(), 1e-100))
    kept, projection, _ = spanned_by(sums / np.outer(norms, norms), term.network.dtype)
    projection = projection / norms[kept, None]
    return Windowed(term.family, term.view, term.network, pieces[kept], projection)


def _without_scale(network: Network, x: Ragged, runtime: Runtime) -> tuple[Encoded, np.ndarray]:
    """Each sequence apart from its scale (N,), so that the raw kernel cannot overflow."""
    encoded = network.encode(x, runtime, normalize=False)
    log_scale = encoded.steps.log_scale
    steps = encoded.steps._replace(log_scale=torch.zeros_like(log_scale))
    return encoded._replace(steps=steps), log_scale.exp2().cpu().numpy()
