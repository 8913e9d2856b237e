"""Isomap: classical scaling of path lengths in the neighbour graph."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components, dijkstra

from mask_torch.sequences.ragged import to_host
from mask_torch.solvers.search import Neighbors
from mask_torch.solvers.spectrum import chunks, leading, padded, signs

_BRIDGE_ENDS = 2**22  # distances looked at, for each group that is joined

Edges = tuple[np.ndarray, np.ndarray, np.ndarray]  # lengths, and the two ends
Distances = Callable[[np.ndarray], np.ndarray]  # from some points to all


@dataclass(frozen=True, eq=False)
class Scaling:
    """Landmark MDS, which is classical scaling when every point is a source."""

    paths: np.ndarray  # (N, sources)
    weights: np.ndarray  # with the offset, from -paths^2 / 2 to coordinates
    offset: np.ndarray

    def embedding(self) -> np.ndarray:
        return np.concatenate([self._place(self.paths[rows]) for rows in chunks(*self.paths.shape)])

    def place(self, nearest: Neighbors) -> np.ndarray:
        """New points, whose paths start at their neighbours."""
        (distances, indices), parts = nearest, []
        for rows in chunks(len(indices), self.paths.shape[1] * indices.shape[1]):
            paths = self.paths[indices[rows]] + distances[rows, :, None]
            parts.append(self._place(paths.min(axis=1)))
        return np.concatenate(parts)

    def _place(self, paths: np.ndarray) -> np.ndarray:
        return -0.5 * paths.astype(np.float64) ** 2 @ self.weights + self.offset


def scaling(paths: np.ndarray, sources: np.ndarray, dimensions: int) -> Scaling:
    from sklearn.preprocessing import KernelCenterer

    products = -0.5 * paths[sources].astype(np.float64) ** 2
    centred = KernelCenterer().fit(products).transform(products, copy=True)
    matrix = torch.from_numpy(np.asarray(centred))
    values, vectors = map(to_host, leading(matrix, dimensions, 1e-7 * len(sources)))
    weights = padded(vectors * signs(vectors) / np.sqrt(values), dimensions)
    return Scaling(paths, weights, -products.mean(axis=0) @ weights)


def shortest_paths(
    nearest: Neighbors, distances: Distances, sources: np.ndarray, dtype: str
) -> np.ndarray:
    """(N, sources). Groups that the graph leaves apart are joined, with a warning."""
    size, count = nearest.indices.shape
    edges = nearest.distances.ravel(), np.repeat(np.arange(size), count), nearest.indices.ravel()
    groups, group = connected_components(_graph(edges, size), directed=False)
    if groups > 1:
        warnings.warn(
            f"the neighbour graph falls into {groups} groups, which were joined by their shortest "
            "links; distances between groups are rough. Raise n_neighbors to connect them",
            stacklevel=5,
        )
        both = zip(edges, _bridges(distances, group), strict=True)
        lengths, starts, ends = map(np.concatenate, both)
        edges = lengths, starts, ends
    graph, paths = _graph(edges, size).tocsr(), np.empty((size, len(sources)), dtype)
    for top in range(0, len(sources), 32):
        paths[:, top : top + 32] = dijkstra(graph, indices=sources[top : top + 32]).T
    return paths


def _graph(edges: Edges, size: int) -> coo_matrix:
    lengths, starts, ends = edges
    # A sparse matrix would take the zero between two duplicates for no edge.
    graph = coo_matrix((lengths.astype(np.float64) + 1e-12, (starts, ends)), shape=(size, size))
    return graph.maximum(graph.T)


def _bridges(measure: Distances, group: np.ndarray) -> Edges:
    """Prim's algorithm over the groups. A large group is seen through a sample of its members."""
    size = len(group)
    nearest, source = np.full(size, np.inf), np.zeros(size, np.int64)
    outside, end, bridges = np.ones(size, bool), 0, []
    for _ in range(group.max()):
        members = np.flatnonzero(group == group[end])
        outside[members] = False
        members = members[:: -(-len(members) * size // _BRIDGE_ENDS)]
        distances = measure(members)
        closer = distances.min(axis=0) < nearest
        source[closer] = members[distances.argmin(axis=0)[closer]]
        nearest[closer] = distances.min(axis=0)[closer]
        end = int(np.where(outside, nearest, np.inf).argmin())
        bridges.append((nearest[end], source[end], end))
    lengths, starts, ends = map(np.array, zip(*bridges, strict=True))
    return lengths, starts, ends
