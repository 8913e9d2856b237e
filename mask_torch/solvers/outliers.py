"""Outlier scores from the distances to the nearest references."""

from typing import NamedTuple

import numpy as np
import torch

from mask_torch.solvers.search import Neighbors, smallest
from mask_torch.solvers.spectrum import chunks

_CROWD = 20  # neighbours, by which a reference is judged usual
_SET_ASIDE = 0.2
_RIDGE = 0.05  # of the mean squared distance to the neighbours


class Blends(NamedTuple):
    """For each query, the weighted mean of its neighbours that comes closest to it."""

    distances: np.ndarray  # (N,)
    weights: np.ndarray  # (N, k): each row adds up to 1


def usual(distances: np.ndarray, distinct: np.ndarray) -> np.ndarray:
    """Which references (R,) are not among the strangest fifth of the `distinct` ones.

    Barred pairs are infinite.
    """
    crowd = nearest(distances, _CROWD).distances
    scores = crowd.mean(axis=1, where=np.isfinite(crowd))
    return scores <= np.quantile(scores[distinct], 1 - _SET_ASIDE)


def nearest(distances: np.ndarray, count: int, preferred: np.ndarray | None = None) -> Neighbors:
    """In each row; among the columns `preferred` (R,), unless all of those are barred."""
    if preferred is not None:
        others = np.isfinite(distances[:, preferred]).any(axis=1)[:, None] & ~preferred
        distances = np.where(others, np.inf, distances)
    return smallest([(slice(None), torch.tensor(distances))], min(count, distances.shape[1]), False)


def blends(found: Neighbors, within: np.ndarray) -> Blends:
    """As in locally linear embedding, from the distances (R, R) `within` the references.

    A query that differs from its neighbours only as they differ from each other comes out near.
    """
    parts = [
        _blends(found.distances[rows], within[near[:, :, None], near[:, None]].astype(np.float64))
        for rows in chunks(len(found.indices), found.indices.shape[1] ** 2)
        for near in [found.indices[rows]]
    ]
    return Blends(*map(np.concatenate, zip(*parts, strict=True)))


def _blends(to: np.ndarray, among: np.ndarray) -> Blends:
    """From the distances (N, k), infinite for a neighbour that does not exist, and (N, k, k)."""
    exists = np.isfinite(to)
    squares = np.where(exists, to, 0) ** 2
    # The inner products of the steps from the query to its neighbours.
    products = (squares[:, :, None] + squares[:, None] - among**2) / 2
    products *= exists[:, :, None] & exists[:, None]
    ridge = np.maximum(_RIDGE * squares.mean(axis=1, where=exists), 1e-6)  # above rounding
    system = products + ridge[:, None, None] * np.eye(to.shape[1])
    weights = np.linalg.solve(system, exists[..., None].astype(float))[..., 0]
    weights /= weights.sum(axis=1, keepdims=True)
    rests = np.einsum("ni,nij,nj->n", weights, products, weights)
    return Blends(np.sqrt(rests.clip(0)), weights)


def fence(scores: np.ndarray) -> float:
    """Tukey's: one and a half interquartile ranges above the upper quartile."""
    low, high = np.quantile(scores, [0.25, 0.75])
    return float(high + 1.5 * (high - low))
