"""Isomap: classical scaling of path lengths in the neighbour graph."""

from typing import Any, NamedTuple

import numpy as np

from mask_torch.checks import check_count
from mask_torch.compute.runner import Runner
from mask_torch.estimators.core.method import Transformer
from mask_torch.estimators.core.space import Index, LowRank, count_distinct, warn_too_few
from mask_torch.estimators.core.training import Footprint
from mask_torch.estimators.sequence_kernel import SequenceKernel
from mask_torch.sequences.ragged import Ragged
from mask_torch.solvers import isomap

_SOURCES = 256  # in a low-rank space, paths are measured from this many sequences


class Geodesics(NamedTuple):
    searched: Index
    scaling: isomap.Scaling


class RNTKIsomap(Transformer):
    """A map that keeps distances along the graph of nearest neighbours.

    It is classical scaling of the shortest paths, whose links have the length sqrt(1 - K). Groups
    that the graph leaves apart are joined by their shortest links, with a warning.

    X is N sequences of shape (T, m) or (T,), each with its own T, in any form that `RNTK` takes.
    `fit_transform` and `transform` give (N, n_components).

    Args:
        n_components: the number of axes.
        n_neighbors: the links of each sequence.
        kernel, n_landmarks, random_state, missing, channels_first: see docs/estimators.md.

    Attributes:
        embedding_: the map of the training sequences.
        n_neighbors_: the number of links that was used.

    Examples:
        >>> X = [np.sin(np.arange(50) / period) for period in np.linspace(2, 4, 12)]
        >>> RNTKIsomap(1, n_neighbors=3).fit_transform(X).shape
        (12, 1)
    """

    _footprint = Footprint(32, 3)
    uses_distance = True

    def __init__(
        self,
        n_components: int = 2,
        *,
        kernel: SequenceKernel | None = None,
        n_neighbors: int = 10,
        n_landmarks: int | str | None = "auto",
        random_state: Any = 0,
        missing: str = "error",
        channels_first: bool = False,
    ) -> None:
        super().__init__(kernel, n_landmarks, random_state, missing, channels_first)
        self.n_components, self.n_neighbors = n_components, n_neighbors

    @property
    def _n_features_out(self) -> int:
        return self.embedding_.shape[1]

    def _fit_transform(self, X: Any, lengths: Any) -> np.ndarray:
        dimensions = check_count("n_components", self.n_components)
        asked = check_count("n_neighbors", self.n_neighbors)
        training = self._train(self._read(X, lengths))
        space, size, needed = training.space(), len(training.x), max(asked, dimensions) + 1
        if (distinct := count_distinct(space, needed)) < needed:
            wanted = f"{asked} neighbours and {dimensions} components"
            warn_too_few(distinct, wanted, "the map shows little more than their distances")
        self.n_neighbors_ = max(1, min(asked, size - 1))

        sources, dtype = np.arange(size), training.runner.dtype
        if isinstance(space, LowRank):
            sources = training.shuffled()[: min(_SOURCES, max(size // 2, dimensions + 1))]
        paths = np.zeros((size, len(sources)), dtype)
        if size > 1:
            graph = space.graph(self.n_neighbors_, training.seed())
            paths = isomap.shortest_paths(graph, space.distances, sources, dtype)
        scaling = isomap.scaling(paths, sources, dimensions)

        self.solution_ = Geodesics(space.index(), scaling)
        self.embedding_ = scaling.embedding().astype(dtype)
        self._finish(training)
        return self.embedding_.copy()

    def _transform(self, runner: Runner, x: Ragged) -> np.ndarray:
        index, scaling = self.solution_
        return scaling.place(index.query(runner, x, self.n_neighbors_))
