"""Nystrom's approximation: the kernel, through a few landmark sequences."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular
from scipy.linalg.lapack import dpstrf
from sklearn.cluster import kmeans_plusplus

from mask_torch.estimators.mixture import Mixture
from mask_torch.ragged import Ragged

_POOL = 4  # candidates a landmark
_MOST_CANDIDATES = 4096
_ERROR_PAIRS = 512


@dataclass
class Basis:
    """The features of a sequence are its kernel with `references`, times `projection`."""

    references: Ragged
    projection: np.ndarray  # (references, features)

    def features(self, mixture: Mixture, x: Ragged) -> np.ndarray:
        return mixture.project(x, self.references, self.projection)


def factorise(gram: np.ndarray, dtype: str) -> tuple[np.ndarray, np.ndarray]:
    """Pivoted Cholesky: independent rows of `gram`, and features (N, rank) that reproduce it.

    A sequence that the others explain to within the kernel's rounding is left out, as a
    duplicate is.
    """
    rounding = (1e-5 if dtype == "float32" else 1e-9) * gram.diagonal().mean()
    factor, pivots, rank, _ = dpstrf(gram.astype(np.float64), tol=rounding, lower=True)
    if not rank:
        raise ValueError("the kernel is zero for every sequence: give sigma_b a value above 0")
    return pivots[:rank] - 1, np.tril(factor[:, :rank])[np.argsort(pivots)]


def spanned_by(x: Ragged, gram: np.ndarray, dtype: str) -> tuple[Basis, np.ndarray]:
    """The basis of `x`, whose Gram matrix is `gram`, and the features of `x` in it."""
    kept, features = factorise(gram, dtype)
    inverse = solve_triangular(features[kept], np.eye(len(kept)), lower=True)
    return Basis(x[kept], inverse.T), features


def choose_landmarks(mixture: Mixture, x: Ragged, count: int, rng: np.random.RandomState) -> Basis:
    """Spread landmarks over a random pool by k-means++, which neither clumps nor chases outliers.

    A pilot set of landmarks gives the features that the choice is made in.
    """
    if count < len(x):
        size = min(len(x), max(count, min(_POOL * count, _MOST_CANDIDATES)))
        pool = x[rng.choice(len(x), size, replace=False)]
        pilot = pool[: max(1, count // _POOL)]
        sketch = spanned_by(pilot, mixture.matrix(pilot), mixture.dtype)[0].features(mixture, pool)
        x = pool[np.unique(kmeans_plusplus(sketch.astype(np.float64), count, random_state=rng)[1])]
    return spanned_by(x, mixture.matrix(x), mixture.dtype)[0]


def approximation_error(
    mixture: Mixture, basis: Basis, x: Ragged, rng: np.random.RandomState
) -> float:
    """The root mean square error over random pairs, relative to the mean of K(x, x)."""
    some = x[rng.permutation(len(x))[:_ERROR_PAIRS]]
    partners = np.roll(np.arange(len(some)), 1)
    features = basis.features(mixture, some).astype(np.float64)
    errors = mixture.paired(some, some[partners]) - (features * features[partners]).sum(axis=1)
    return float(np.sqrt(np.mean(errors**2)) / mixture.diag(some).mean())
