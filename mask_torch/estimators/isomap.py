"""Isomap: classical scaling of path lengths in the neighbour graph."""

import warnings
from typing import Any

import numpy as np
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components, dijkstra
from sklearn.preprocessing import KernelCenterer

from mask_torch.checks import check_count
from mask_torch.estimators.base import Transformer
from mask_torch.estimators.sequence_kernel import SequenceKernel
from mask_torch.estimators.space import Space, count_distinct, warn_too_few
from mask_torch.estimators.spectrum import chunks, leading, padded, signs
from mask_torch.sequences.ragged import Ragged

_SOURCES = 256  # on the low-rank path, paths are measured from this many sequences
_BRIDGE_ENDS = 2**22  # distances looked at, for each group that is joined

Edges = tuple[np.ndarray, np.ndarray, np.ndarray]  # lengths, and the two ends


class RNTKIsomap(Transformer):
    """A map that keeps distances along the graph of nearest neighbours.

    Groups that the graph leaves apart are joined by their shortest links, with a warning.

    Args:
        n_components: the number of axes.
        n_neighbors: the links of each sequence.
        kernel, n_landmarks, random_state, missing, channels_first: see docs/estimators.md.

    Attributes:
        embedding_: the map of the training sequences.
        n_neighbors_: the number of links that was used.
    """

    _bytes_a_pair = 32
    _copies_of_features = 3
    _uses_distance = True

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
        fit = self._begin(X, lengths)
        space, size = fit.space(), len(fit.x)
        if (distinct := count_distinct(space, max(asked, dimensions) + 1)) <= max(
            asked, dimensions
        ):
            wanted = f"{asked} neighbours and {dimensions} components"
            warn_too_few(distinct, wanted, "the map shows little more than their distances")
        self.n_neighbors_ = max(1, min(asked, size - 1))

        sources = np.arange(size)
        if not fit.exact:
            sources = fit.rng.permutation(size)[: min(_SOURCES, max(size // 2, dimensions + 1))]
        self._paths = np.zeros((size, len(sources)), fit.kernel._learned.dtype)
        if size > 1:
            graph = _connected(space, self.n_neighbors_, fit.seed()).tocsr()
            for top in range(0, len(sources), 32):
                self._paths[:, top : top + 32] = dijkstra(graph, indices=sources[top : top + 32]).T

        # Landmark MDS, which is classical scaling when every sequence is a source.
        products = -0.5 * self._paths[sources].astype(np.float64) ** 2
        centred = KernelCenterer().fit(products).transform(products, copy=True)
        values, vectors = leading(np.asarray(centred), dimensions, 1e-7 * len(sources))
        self._weights = padded(vectors * signs(vectors) / np.sqrt(values), dimensions)
        self._offset = -products.mean(axis=0) @ self._weights
        parts = [self._place(self._paths[rows]) for rows in chunks(size, len(sources))]
        self.embedding_ = np.concatenate(parts).astype(self._paths.dtype)
        self._index = space.index()
        self._finish(fit)
        return self.embedding_.copy()

    def _transform(self, x: Ragged) -> np.ndarray:
        distances, indices = self._index.query(self._mixture, x, self.n_neighbors_)
        parts = []
        for rows in chunks(len(x), self._paths.shape[1] * self.n_neighbors_):
            paths = self._paths[indices[rows]] + distances[rows, :, None]
            parts.append(self._place(paths.min(axis=1)))
        return np.concatenate(parts)

    def _place(self, paths: np.ndarray) -> np.ndarray:
        return -0.5 * paths.astype(np.float64) ** 2 @ self._weights + self._offset


def _connected(space: Space, count: int, seed: int) -> coo_matrix:
    distances, indices = space.graph(count, seed)
    edges = distances.ravel(), np.repeat(np.arange(len(space)), count), indices.ravel()
    groups, group = connected_components(_graph(edges, len(space)), directed=False)
    if groups > 1:
        warnings.warn(
            f"the neighbour graph falls into {groups} groups, which were joined by their shortest "
            "links; distances between groups are rough. Raise n_neighbors to connect them",
            stacklevel=5,
        )
        lengths, starts, ends = map(np.concatenate, zip(edges, _bridges(space, group), strict=True))
        edges = lengths, starts, ends
    return _graph(edges, len(space))


def _graph(edges: Edges, size: int) -> coo_matrix:
    lengths, starts, ends = edges
    # A sparse matrix would take the zero between two duplicates for no edge.
    graph = coo_matrix((lengths.astype(np.float64) + 1e-12, (starts, ends)), shape=(size, size))
    return graph.maximum(graph.T)


def _bridges(space: Space, group: np.ndarray) -> Edges:
    """Prim's algorithm over the groups. A large group is seen through a sample of its members."""
    size = len(group)
    nearest, source = np.full(size, np.inf), np.zeros(size, np.int64)
    outside, end, bridges = np.ones(size, bool), 0, []
    for _ in range(group.max()):
        members = np.flatnonzero(group == group[end])
        outside[members] = False
        members = members[:: -(-len(members) * size // _BRIDGE_ENDS)]
        distances = space.distances(members)
        closer = distances.min(axis=0) < nearest
        source[closer] = members[distances.argmin(axis=0)[closer]]
        nearest[closer] = distances.min(axis=0)[closer]
        end = int(np.where(outside, nearest, np.inf).argmin())
        bridges.append((nearest[end], source[end], end))
    lengths, starts, ends = map(np.array, zip(*bridges, strict=True))
    return lengths, starts, ends
