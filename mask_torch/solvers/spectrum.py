"""Principal axes in the kernel's feature space, which PCA and ridge regression share."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import eigh
from scipy.sparse.linalg import eigsh

_ENTRIES = 2**23
_DENSE = 1000  # up to this size, a dense solver finds a few eigenvectors as fast


class Spectrum(NamedTuple):
    """A row of the input, of a Gram matrix or of features, has the scores row @ axes + offset."""

    values: np.ndarray  # the weighted sum of squares along each axis, in falling order
    total: float  # the same over all axes
    axes: np.ndarray
    offset: np.ndarray
    scores: np.ndarray  # of the training sequences, (N, axes)
    mean: np.ndarray  # a row times this is its kernel with the mean sequence
    mean_square: float  # the kernel of the mean sequence with itself


def chunks(count: int, width: int = 1024) -> Iterator[slice]:
    height = max(1, _ENTRIES // max(width, 1024))
    return (slice(top, top + height) for top in range(0, count, height))


def leading(matrix: np.ndarray, count: int | None, noise: float) -> tuple[np.ndarray, np.ndarray]:
    """At most `count` eigenvalues above `noise`, and their vectors. `matrix` is overwritten."""
    size = len(matrix)
    count = min(count or size, size)
    if size > _DENSE and count < size / 20 and np.trace(matrix) > noise:
        start = np.random.default_rng(0).normal(size=size)
        values, vectors = eigsh(matrix, count, which="LA", v0=start)
    else:
        values, vectors = eigh(matrix.T, overwrite_a=True, driver="evd")
    order = np.argsort(-values)[:count]
    order = order[values[order] > noise]
    return values[order], vectors[:, order]


def of_gram(gram: np.ndarray, count: int | None, weights: np.ndarray | None = None) -> Spectrum:
    weights = np.ones(len(gram)) if weights is None else weights
    noise = noise_floor(gram.itemsize, gram.diagonal() * weights)
    centred, shares, roots = gram.astype(np.float64), weights / weights.sum(), np.sqrt(weights)
    # These sums round as plain means do. t-SNE would turn a last digit into another map.
    means = np.einsum("n,nm->m", weights, centred) / weights.sum()
    middle = float(np.average(means, weights=weights))
    centred -= means
    centred -= (means - middle)[:, None]
    centred *= roots
    centred *= roots[:, None]
    total = float(np.trace(centred))
    values, vectors = leading(centred, count, noise)
    vectors *= signs(vectors)
    axes = vectors * roots[:, None]
    axes -= np.outer(shares, axes.sum(axis=0))
    axes /= np.sqrt(values)
    vectors *= np.sqrt(values)
    vectors /= roots[:, None]
    return Spectrum(values, total, axes, -means @ axes, vectors, shares, middle)


def of_features(
    features: np.ndarray, count: int | None, weights: np.ndarray | None = None
) -> Spectrum:
    size, width = features.shape
    weights = np.ones(size) if weights is None else weights
    mean = np.sum([weights[rows] @ features[rows] for rows in chunks(size)], axis=0) / weights.sum()
    scatter = np.zeros((width, width))
    for rows in chunks(size):
        centred = (features[rows] - mean) * np.sqrt(weights[rows, None])
        scatter += centred.T @ centred
    total = float(np.trace(scatter))
    noise = noise_floor(features.itemsize, weights * (total / weights.sum() + mean @ mean))
    values, vectors = leading(scatter, count, noise)
    scores = np.empty((size, len(values)), features.dtype)
    for rows in chunks(size):
        scores[rows] = (features[rows] - mean) @ vectors
    flips = signs(scores)
    scores *= flips
    axes = vectors * flips
    return Spectrum(values, total, axes, -mean @ axes, scores, mean, mean @ mean)


def principal_basis(features: np.ndarray, count: int) -> np.ndarray:
    """Up to `count` orthonormal columns that keep most of the inner products of the rows."""
    gram = (features @ features.T).astype(np.float64)
    values, vectors = leading(gram, count, noise_floor(features.itemsize, gram.diagonal()))
    return (features.T @ (vectors / np.sqrt(values))).astype(features.dtype)


def signs(columns: np.ndarray) -> np.ndarray:
    """Make the largest entry of each column positive, so that no solver chooses the sign."""
    return np.where(columns.max(axis=0) >= -columns.min(axis=0), 1, -1)


def padded(columns: np.ndarray, count: int) -> np.ndarray:
    """Add zeros along the last axis, for components that the data does not have."""
    return np.pad(columns, [(0, 0)] * (columns.ndim - 1) + [(0, count - columns.shape[-1])])


def noise_floor(itemsize: int, diagonal: Any) -> Any:
    """The size of the eigenvalues that rounding alone gives to a Gram matrix."""
    return (1e-6 if itemsize == 4 else 1e-11) * diagonal.mean() * len(diagonal) ** 0.5
