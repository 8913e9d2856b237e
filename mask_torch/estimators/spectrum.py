"""Principal axes in the kernel's feature space, which PCA and ridge regression share."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigh
from scipy.sparse.linalg import eigsh

from mask_torch.estimators import matrices
from mask_torch.estimators.mixture import Mixture
from mask_torch.sequences.ragged import Ragged

_ENTRIES = 2**23
_DENSE = 1000  # up to this size, a dense solver finds a few eigenvectors as fast


@dataclass
class Linear:
    """An affine function of the kernel with `references`."""

    references: Ragged
    weights: np.ndarray  # (references, outputs)
    offset: np.ndarray  # (outputs,)

    def __call__(self, mixture: Mixture, x: Ragged) -> np.ndarray:
        return matrices.project(mixture, x, self.references, self.weights, np.float64) + self.offset

    def then(self, weights: np.ndarray, offset: np.ndarray | float = 0.0) -> "Linear":
        return Linear(self.references, self.weights @ weights, self.offset @ weights + offset)


@dataclass
class Spectrum:
    values: np.ndarray  # the sum of squares along each axis, in falling order
    total: float  # the same over all axes
    axes: Linear  # the coordinates of any sequence
    scores: np.ndarray  # those of the training sequences, (N, axes)
    mean: np.ndarray  # weights on the references that give the kernel with the mean sequence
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


def of_gram(x: Ragged, gram: np.ndarray, count: int | None) -> Spectrum:
    noise = _rounding(gram.dtype) * gram.diagonal().mean() * np.sqrt(len(gram))
    centred = gram.astype(np.float64)
    means = centred.mean(axis=0)
    centred -= means
    centred -= (means - means.mean())[:, None]
    total = float(np.trace(centred))
    values, vectors = leading(centred, count, noise)
    vectors *= signs(vectors)
    weights = (vectors - vectors.mean(axis=0)) / np.sqrt(values)
    axes = Linear(x, weights, -means @ weights)
    vectors *= np.sqrt(values)
    return Spectrum(values, total, axes, vectors, np.full(len(x), 1 / len(x)), means.mean())


def of_features(linear: Linear, features: np.ndarray, count: int | None) -> Spectrum:
    """`features` are those that `linear` gives."""
    size, width = features.shape
    mean = features.mean(axis=0, dtype=np.float64)
    scatter = np.zeros((width, width))
    for rows in chunks(size):
        centred = features[rows] - mean
        scatter += centred.T @ centred
    total = float(np.trace(scatter))
    noise = _rounding(features.dtype) * (total / size + mean @ mean) * np.sqrt(size)
    values, vectors = leading(scatter, count, noise)
    scores = np.empty((size, len(values)), features.dtype)
    for rows in chunks(size):
        scores[rows] = (features[rows] - mean) @ vectors
    flips = signs(scores)
    scores *= flips
    axes = linear.then(vectors * flips, -mean @ vectors * flips)
    return Spectrum(values, total, axes, scores, linear.weights @ mean, mean @ mean)


def signs(columns: np.ndarray) -> np.ndarray:
    """Make the largest entry of each column positive, so that no solver chooses the sign."""
    return np.where(columns.max(axis=0) >= -columns.min(axis=0), 1, -1)


def padded(columns: np.ndarray, count: int) -> np.ndarray:
    """Add zeros along the last axis, for components that the data does not have."""
    return np.pad(columns, [(0, 0)] * (columns.ndim - 1) + [(0, count - columns.shape[-1])])


def _rounding(dtype: np.dtype) -> float:
    return 1e-6 if dtype == np.float32 else 1e-11
