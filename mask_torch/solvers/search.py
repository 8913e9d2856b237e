"""Nearest neighbours under the distance of Eq. 12."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import torch

from mask_torch.resources import thread_count
from mask_torch.solvers.spectrum import chunks

_BRUTE_FORCE = 60_000  # the search is quadratic, so above this many a map's graph uses Annoy


class Neighbors(NamedTuple):
    """Both are (queries, neighbours), nearest first."""

    distances: np.ndarray
    indices: np.ndarray


def in_gram(gram: np.ndarray, count: int) -> Neighbors:
    strips = ((rows, np.sqrt(np.maximum(1 - gram[rows], 0))) for rows in chunks(*gram.shape))
    return smallest(strips, count, True)


def in_features(features: np.ndarray, count: int, seed: int) -> Neighbors:
    if len(features) <= _BRUTE_FORCE:
        return euclidean(features, None, count)
    from openTSNE.nearest_neighbors import Annoy

    search = Annoy(features, count, n_jobs=thread_count(), random_state=seed)
    indices, distances = search.build()
    # openTSNE drops each point's first match, as if that were the point. It may be a copy.
    for row, column in np.argwhere(indices == np.arange(len(indices))[:, None]).tolist():
        indices[row, column] = search.index.get_nns_by_item(row, count + 1)[0]
    return Neighbors(distances / np.sqrt(2), indices)


def euclidean(features: np.ndarray, queries: np.ndarray | None, count: int) -> Neighbors:
    """By torch, which in float32 measures twice as fast as scikit-learn's search."""
    points = torch.from_numpy(features)
    asked = points if queries is None else torch.from_numpy(queries)
    norms = torch.linalg.vector_norm(points, dim=1) ** 2
    distances = np.empty((len(asked), count))
    indices = np.empty((len(asked), count), np.int64)
    for rows in chunks(len(asked), max(len(points), count * points.shape[1]) // 2):
        scores = torch.addmm(norms, asked[rows], points.T, alpha=-2)
        if queries is None:
            scores[:, rows].fill_diagonal_(torch.inf)
        nearest = scores.topk(count, largest=False).indices.sort().values
        # Measured again, as the expanded square cancels between near-duplicates.
        gaps, order = (points[nearest] - asked[rows, None]).norm(dim=2).sort(stable=True)
        distances[rows], indices[rows] = gaps.numpy(), nearest.gather(1, order).numpy()
    return Neighbors(distances / np.sqrt(2), indices)


def smallest(strips: Iterable[tuple[slice, np.ndarray]], count: int, own: bool) -> Neighbors:
    """With `own`, the rows are the columns, and none is its own neighbour."""
    distances, indices = [], []
    for rows, block in strips:
        if own:
            np.fill_diagonal(block[:, rows], np.inf)
        nearest = np.sort(np.argpartition(block, count - 1)[:, :count])
        order = np.take_along_axis(block, nearest, axis=1).argsort(kind="stable")
        indices.append(np.take_along_axis(nearest, order, axis=1))
        distances.append(np.take_along_axis(block, indices[-1], axis=1))
    return Neighbors(np.concatenate(distances, dtype=np.float64), np.concatenate(indices))
