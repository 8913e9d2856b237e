"""Principal axes in the kernel's feature space, which PCA and ridge regression share."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from scipy.sparse.linalg import eigsh
from torch import Tensor

from mask_torch.sequences.ragged import to_host

_ENTRIES = 2**23
_DENSE = 1000  # up to this size, a dense solver finds a few eigenvectors as fast


class Axes(NamedTuple):
    """The eigenvectors of a Gram matrix that is centred and weighted.

    The last vector is the intercept's, which is not penalised and has no value.
    """

    values: Tensor  # (rank,)
    vectors: Tensor  # (n, rank + 1)
    roots: Tensor  # (n, 1): of the weights
    shares: Tensor  # (n,): the weights over their sum
    means: Tensor  # (n,): each row's kernel with the mean row

    @classmethod
    def of(
        cls,
        gram: Tensor,
        weights: Tensor,
        dtype: torch.dtype | None = None,
        count: int | None = None,
    ) -> "Axes":
        """At most `count`, and none below the rounding of `dtype`, by default the matrix's."""
        shares, roots = weights / weights.sum(), weights.sqrt()[:, None]
        centred = gram.to(torch.float64, copy=True)
        noise = _noise(dtype or gram.dtype, centred.diagonal() * weights)
        means = shares @ centred
        centred.sub_(means).sub_((means - means @ shares)[:, None]).mul_(roots).mul_(roots.T)
        values, vectors = leading(centred, count, noise)
        return cls(values, torch.column_stack([vectors, shares.sqrt()]), roots, shares, means)

    def gains(self, alpha: float) -> Tensor:
        """The eigenvalues of H."""
        return torch.cat([self.values / (self.values + alpha), self.values.new_ones(1)])

    def linear(self, amounts: Tensor) -> tuple[Tensor, Tensor]:
        """The weights and offset, on a row of the Gram matrix, of `amounts` of each axis."""
        weights = (self.vectors[:, :-1] @ amounts).mul_(self.roots)
        weights.addr_(self.shares, weights.sum(0), alpha=-1)
        return weights, -self.means @ weights


class Spectrum(NamedTuple):
    """A row of the input, of a Gram matrix or of features, has the scores row @ axes + offset."""

    values: np.ndarray  # the sum of squares along each axis, in falling order
    total: float  # the same over all axes
    axes: np.ndarray
    offset: np.ndarray
    scores: np.ndarray  # of the training sequences, (N, axes)


def chunks(count: int, width: int = 1024) -> Iterator[slice]:
    height = max(1, _ENTRIES // max(width, 1024))
    return (slice(top, top + height) for top in range(0, count, height))


def leading(matrix: Tensor, count: int | None, noise: float) -> tuple[Tensor, Tensor]:
    """At most `count` eigenvalues above `noise`, in falling order, and their vectors."""
    size = len(matrix)
    count = min(count or size, size)
    if matrix.is_cpu and size > _DENSE and count < size / 20 and matrix.trace() > noise:
        start = np.random.default_rng(0).normal(size=size)
        values, vectors = map(torch.from_numpy, eigsh(matrix.numpy(), count, which="LA", v0=start))
    else:
        values, vectors = torch.linalg.eigh(matrix)
    order = values.argsort(descending=True)[: min(count, int((values > noise).sum()))]
    return values[order], vectors[:, order]


def of_gram(gram: Tensor, count: int | None) -> Spectrum:
    axes = Axes.of(gram, gram.new_ones(len(gram), dtype=torch.float64), count=count)
    total = gram.diagonal().double().sum() - axes.means.sum()
    weights, offset = axes.linear(torch.diag(axes.values.rsqrt()))
    return _signed(axes.values, total, weights, offset, axes.vectors[:, :-1] * axes.values.sqrt())


def of_features(features: Tensor, count: int | None) -> Spectrum:
    parts = [features[rows] for rows in chunks(len(features))]
    mean = torch.stack([part.sum(0, dtype=torch.float64) for part in parts]).sum(0) / len(features)
    scatter = mean.new_zeros(len(mean), len(mean))
    for centred in (part - mean for part in parts):
        scatter.addmm_(centred.T, centred)
    total = scatter.trace()
    diagonal = (total / len(features) + mean @ mean).expand(len(features))
    values, axes = leading(scatter, count, _noise(features.dtype, diagonal))
    scores = torch.cat([((part - mean) @ axes).to(features.dtype) for part in parts])
    return _signed(values, total, axes, -mean @ axes, scores)


def principal_basis(features: Tensor, count: int) -> Tensor:
    """Up to `count` orthonormal columns that keep most of the inner products of the rows."""
    gram = (features @ features.T).double()
    values, vectors = leading(gram, count, _noise(features.dtype, gram.diagonal()))
    return (features.T.double() @ (vectors / values.sqrt())).to(features.dtype)


def signs(columns: np.ndarray) -> np.ndarray:
    """Make the largest entry of each column positive, so that no solver chooses the sign."""
    return np.where(columns.max(axis=0) >= -columns.min(axis=0), 1, -1)


def padded(columns: np.ndarray, count: int) -> np.ndarray:
    """Add zeros along the last axis, for components that the data does not have."""
    return np.pad(columns, [(0, 0)] * (columns.ndim - 1) + [(0, count - columns.shape[-1])])


def _signed(values: Tensor, total: Tensor, *directed: Tensor) -> Spectrum:
    axes, offset, scores = map(to_host, directed)
    flips = signs(scores).astype(scores.dtype)
    return Spectrum(to_host(values), float(total), axes * flips, offset * flips, scores * flips)


def _noise(dtype: torch.dtype, diagonal: Tensor) -> float:
    """The size of the eigenvalues that rounding alone gives to a Gram matrix."""
    return (
        (1e-6 if dtype == torch.float32 else 1e-11) * float(diagonal.mean()) * len(diagonal) ** 0.5
    )
