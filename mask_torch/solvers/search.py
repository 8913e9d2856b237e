"""Nearest neighbours under the distance of Eq. 12."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from mask_torch.resources import thread_count
from mask_torch.sequences.ragged import to_host
from mask_torch.solvers.spectrum import chunks

_BRUTE_FORCE = 60_000  # the search is quadratic, so above this many a CPU uses Annoy


class Neighbors(NamedTuple):
    """Both are (queries, neighbours), nearest first."""

    distances: np.ndarray
    indices: np.ndarray


def in_gram(gram: Tensor, count: int) -> Neighbors:
    strips = ((rows, (1 - gram[rows]).clamp_(min=0).sqrt_()) for rows in chunks(*gram.shape))
    return smallest(strips, count, True)


def in_features(points: Tensor, count: int, seed: int) -> Neighbors:
    if len(points) <= _BRUTE_FORCE or not points.is_cpu:
        return euclidean(points, None, count)
    from openTSNE.nearest_neighbors import Annoy

    search = Annoy(points.numpy(), count, n_jobs=thread_count(), random_state=seed)
    indices, distances = search.build()
    # openTSNE drops each point's first match, as if that were the point. It may be a copy.
    for row, column in np.argwhere(indices == np.arange(len(indices))[:, None]).tolist():
        indices[row, column] = search.index.get_nns_by_item(row, count + 1)[0]
    return Neighbors(distances / np.sqrt(2), indices)


def euclidean(points: Tensor, queries: Iterable[Tensor] | None, count: int) -> Neighbors:
    """Of each block of `queries` among the points, or without queries of the points themselves."""
    norms, parts = torch.linalg.vector_norm(points, dim=1) ** 2, []
    for asked in [points] if queries is None else queries:
        for rows in chunks(len(asked), max(len(points), count * points.shape[1]) // 2):
            own = asked[rows].to(points.dtype)
            scores = torch.addmm(norms, own, points.T, alpha=-2)
            if queries is None:
                scores[:, rows].fill_diagonal_(torch.inf)
            nearest = scores.topk(count, largest=False).indices.sort().values
            # Measured again, as the expanded square cancels between near-duplicates.
            parts.append(((points[nearest] - own[:, None]).norm(dim=2) / 2**0.5, nearest))
    return _in_order(parts)


def smallest(strips: Iterable[tuple[slice, Tensor]], count: int, own: bool) -> Neighbors:
    """With `own`, the rows are the columns, and none is its own neighbour."""
    parts = []
    for rows, block in strips:
        if own:
            block[:, rows].fill_diagonal_(torch.inf)
        nearest = block.topk(count, largest=False).indices.sort().values
        parts.append((block.gather(1, nearest), nearest))
    return _in_order(parts)


def _in_order(parts: list[tuple[Tensor, Tensor]]) -> Neighbors:
    """From blocks of distances and indices on the device, which come down once."""
    distances, indices = map(torch.cat, zip(*parts, strict=True))
    distances, order = distances.sort(stable=True)
    return Neighbors(to_host(distances).astype(np.float64), to_host(indices.gather(1, order)))
