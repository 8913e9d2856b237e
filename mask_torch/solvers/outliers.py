"""Outlier scores from the distances to the nearest references."""

import numpy as np

from mask_torch.solvers.search import Neighbors, smallest

_CROWD = 20  # neighbours, by which a reference is judged usual
_SET_ASIDE = 0.2


def usual(distances: np.ndarray) -> np.ndarray:
    """Which references (R,) are not among the strangest fifth. Barred pairs are infinite."""
    scores = mean_distance(nearest(distances, _CROWD).distances)
    return scores <= np.quantile(scores, 1 - _SET_ASIDE)


def nearest(distances: np.ndarray, count: int, preferred: np.ndarray | None = None) -> Neighbors:
    """In each row; among the columns `preferred` (R,), unless all of those are barred."""
    if preferred is not None:
        others = np.isfinite(distances[:, preferred]).any(axis=1)[:, None] & ~preferred
        distances = np.where(others, np.inf, distances)
    return smallest([(slice(None), distances)], min(count, distances.shape[1]), False)


def mean_distance(distances: np.ndarray) -> np.ndarray:
    """Of each row (N, k), over the neighbours that exist."""
    return distances.mean(axis=1, where=np.isfinite(distances))


def slopes(distances: np.ndarray) -> np.ndarray:
    """Weights (N, k) such that the weighted sum of the squared distances is their mean."""
    counts = np.isfinite(distances).sum(axis=1, keepdims=True)
    return np.divide(1 / counts, distances, out=np.zeros_like(distances), where=distances > 0)


def fence(scores: np.ndarray) -> float:
    """Tukey's: one and a half interquartile ranges above the upper quartile."""
    low, high = np.quantile(scores, [0.25, 0.75])
    return float(high + 1.5 * (high - low))
