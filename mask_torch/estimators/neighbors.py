"""Nearest-neighbour search."""

from typing import Any, NamedTuple, Self

import numpy as np
from scipy.sparse import csr_matrix

from mask_torch.checks import check_choice, check_count
from mask_torch.compute.budget import announce
from mask_torch.estimators.core.method import KernelMethod, opened, runner_of
from mask_torch.estimators.core.space import Index, warn_too_few
from mask_torch.estimators.core.training import Footprint
from mask_torch.estimators.sequence_kernel import SequenceKernel
from mask_torch.sequences.fingerprints import fingerprints


class Search(NamedTuple):
    searched: Index
    distinct: int  # the number of distinct training sequences


class RNTKNeighbors(KernelMethod):
    """Find the training sequences nearest to a query, under the distance sqrt(1 - K).

    X is N sequences of shape (T, m) or (T,), each with its own T, in any form that `RNTK` takes.
    `kneighbors` gives distances and indices, each (N, n_neighbors).

    Args:
        n_neighbors: how many to find, unless a call says otherwise.
        kernel, n_landmarks, random_state, missing, channels_first: see docs/estimators.md.

    Attributes:
        n_samples_fit_: the number of training sequences.

    Examples:
        >>> X = [np.sin(np.arange(50) / period) for period in (1, 3, 9)]
        >>> RNTKNeighbors(1).fit(X).kneighbors([np.sin(np.arange(70) / 3)])[1].tolist()
        [[1]]
    """

    _footprint = Footprint(0)  # the search runs in strips
    uses_distance = True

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
        """Learn the kernel, and keep the sequences or their features to search."""
        check_count("n_neighbors", self.n_neighbors)
        training = self._train(self._read(X, lengths))
        self.solution_ = Search(training.index(), len(np.unique(fingerprints(training.x))))
        self.n_samples_fit_ = len(training.x)
        self._finish(training)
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
        runner, x = (runner_of(self), None) if X is None else opened(self, X, lengths)
        asked = check_count("n_neighbors", self.n_neighbors if n_neighbors is None else n_neighbors)
        index, distinct = self.solution_
        count = min(asked, len(index) - (x is None))
        if distinct < asked + (x is None):
            warn_too_few(distinct, f"{asked} neighbours", f"giving {count}, with any duplicates")
        if index.coordinates is None and (references := index.basis.references) is not None:
            queries = references if x is None else x
            cells = runner.pair_cells(queries.lengths, references.lengths)
            size, advice = 32 * len(queries) * count, "Ask for fewer neighbours."
            announce(runner, queries, "the exact search", cells, size, advice)
        if not count:
            distances, indices = np.empty((1, 0)), np.empty((1, 0), np.int64)
        elif x is None:
            distances, indices = index.within(runner, count)
        else:
            distances, indices = index.query(runner, x, count)
        return (distances.astype(runner.dtype), indices) if return_distance else indices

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
