"""Nearest-neighbour search."""

from typing import Any, Self

import numpy as np
from scipy.sparse import csr_matrix
from sklearn.utils.validation import check_is_fitted

from mask_torch.checks import check_choice, check_count
from mask_torch.estimators.base import KernelMethod
from mask_torch.estimators.budget import announce
from mask_torch.estimators.landmarks import basis_of
from mask_torch.estimators.search import Index
from mask_torch.estimators.sequence_kernel import SequenceKernel
from mask_torch.estimators.space import LowRank, warn_too_few
from mask_torch.sequences.ragged import Ragged

_MANY = 1000


class RNTKNeighbors(KernelMethod):
    """Find the training sequences nearest to a query, under the distance of Eq. 12.

    Args:
        n_neighbors: how many to find, unless a call says otherwise.
        kernel, n_landmarks, random_state, missing, channels_first: see docs/estimators.md.

    Attributes:
        n_samples_fit_: the number of training sequences.
    """

    _bytes_a_pair = 0  # the search runs in strips
    _uses_distance = True

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        kernel: SequenceKernel | None = None,
        n_landmarks: int | str | None = "auto",
        random_state: Any = 0,
        missing: str = "error",
        channels_first: bool = False,
    ) -> None:
        super().__init__(kernel, n_landmarks, random_state, missing, channels_first)
        self.n_neighbors = n_neighbors

    def fit(self, X: Any, y: Any = None, *, lengths: Any = None) -> Self:
        check_count("n_neighbors", self.n_neighbors)
        fit = self._begin(X, lengths)
        count = fit.plan()
        self._index = Index(fit.keep_all()) if count is None else fit.low_rank(count).index()
        self._distinct = _count_distinct(fit.x)
        self.n_samples_fit_ = len(fit.x)
        self._finish(fit)
        return self

    def kneighbors(
        self,
        X: Any = None,
        n_neighbors: int | None = None,
        return_distance: bool = True,
        *,
        lengths: Any = None,
    ) -> tuple[np.ndarray, np.ndarray] | np.ndarray:
        """Distances and indices, each (queries, neighbours), nearest first.

        Without X, the queries are the training sequences, and none is its own neighbour.
        """
        check_is_fitted(self)
        asked = check_count("n_neighbors", self.n_neighbors if n_neighbors is None else n_neighbors)
        x = None if X is None else self._read_new(X, lengths)
        mixture, index = self._mixture, self._index
        count = min(asked, len(index) - (x is None))
        if self._distinct < asked + (x is None):
            warn_too_few(
                self._distinct, f"{asked} neighbours", f"giving {count}, with any duplicates"
            )
        if self.n_landmarks_ is None:
            queries = index.references if x is None else x
            cells = mixture.cells(queries.lengths, index.references.lengths)
            size, advice = 32 * len(queries) * count, "Ask for fewer neighbours."
            announce(mixture, queries, "the exact search", cells, size, advice)
        if not count:
            distances, indices = np.empty((1, 0)), np.empty((1, 0), np.int64)
        elif x is None:
            distances, indices = index.within(mixture, count)
        else:
            distances, indices = index.query(mixture, x, count)
        return (distances.astype(mixture.dtype), indices) if return_distance else indices

    def kneighbors_graph(
        self,
        X: Any = None,
        n_neighbors: int | None = None,
        mode: str = "connectivity",
        *,
        lengths: Any = None,
    ) -> csr_matrix:
        """The same as a sparse matrix, of ones or, with mode="distance", of distances."""
        check_choice("mode", mode, ("connectivity", "distance"))
        distances, indices = self.kneighbors(X, n_neighbors, lengths=lengths)
        values = distances if mode == "distance" else np.ones_like(distances)
        starts = np.arange(len(indices) + 1) * indices.shape[1]
        shape = len(indices), self.n_samples_fit_
        return csr_matrix((values.ravel(), indices.ravel(), starts), shape=shape)


def _count_distinct(x: Ragged) -> int:
    """Exact where it is small enough to matter, and otherwise the number of sequences."""
    seen = set()
    for start, length in zip(x.starts, x.lengths, strict=True):
        seen.add(hash(x.values.numpy()[start : start + length].tobytes()))
        if len(seen) > _MANY:
            return len(x)
    return len(seen)


def neighbours_under(model: KernelMethod, X: Any, count: int) -> np.ndarray:
    """The nearest others of each sequence of X, under the kernel and landmarks of `model`."""
    x, mixture = model._read_new(X, None), model._mixture
    if model.n_landmarks_ is None:
        return Index(x).within(mixture, count).indices
    basis = basis_of(mixture.quiet(), model.kernel_._references)
    return LowRank(basis, basis.features(mixture, x)).graph(count, seed=0).indices
