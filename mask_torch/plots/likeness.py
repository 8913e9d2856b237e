"""What the page asks of a fitted model's kernel."""

from typing import Any

import numpy as np

from mask_torch.estimators.landmarks import basis_of
from mask_torch.estimators.search import Index
from mask_torch.estimators.space import LowRank


def encoder_of(model: Any) -> Any:
    return getattr(model.kernel_, "encoder_", None)


def neighbors_under(model: Any, X: Any, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The distances and rows of each sequence's nearest others in X, (N, count) each."""
    x, mixture = model._read_new(X, None), model._mixture
    if model.n_landmarks_ is None:
        return Index(x).within(mixture, count)
    basis = basis_of(mixture.quiet(), model.kernel_._references)
    return LowRank(basis, basis.features(mixture, x)).graph(count, seed=0)


def pair_shares(model: Any, X: Any, pairs: list[tuple[int, int]]) -> list[tuple[Any, Any]]:
    """Each step's share of a pair's kernel, in the finest view."""
    x, mixture = model._read_new(X, None), model._mixture
    shares = []
    for pair in pairs:
        cells = mixture.rntk.cells(*mixture.views[0](x[np.array(pair)]).unbind()).numpy()
        shares.append((cells.sum(axis=1) / cells.size, cells.sum(axis=0) / cells.size))
    return shares
