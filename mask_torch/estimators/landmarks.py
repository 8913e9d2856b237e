"""Nystrom's approximation: the kernel, through a few landmark sequences."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg.lapack import dpstrf, dtrtri
from sklearn.cluster import kmeans_plusplus

from mask_torch.estimators import matrices
from mask_torch.estimators.mixture import Mixture
from mask_torch.sequences.ragged import Ragged

_POOL = 4  # candidates a landmark
_MOST_CANDIDATES = 4096
_ERROR_PAIRS = 512


@dataclass
class Basis:
    """The features of a sequence are its kernel with `references`, times `projection`."""

    references: Ragged
    projection: np.ndarray  # (references, features)

    def features(self, mixture: Mixture, x: Ragged) -> np.ndarray:
        return matrices.project(mixture, x, self.references, self.projection)


def spanned_by(gram: np.ndarray, dtype: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Pivoted Cholesky: independent sequences, the projection of their kernel, and all features.

    A sequence that the others explain to within the kernel's rounding is left out, as a
    duplicate is.
    """
    rounding = (1e-5 if dtype == "float32" else 1e-9) * gram.diagonal().mean(dtype=np.float64)
    factor, pivots, rank, _ = dpstrf(gram.astype(np.float64).T, rounding, True, overwrite_a=True)
    if not rank:
        raise ValueError("the kernel is zero for every sequence: give sigma_b a value above 0")
    factor = np.tril(factor[:, :rank])
    projection = dtrtri(factor[:rank].T)[0]
    return pivots[:rank] - 1, projection, factor[np.argsort(pivots)]


def basis_of(mixture: Mixture, x: Ragged) -> Basis:
    kept, projection, _ = spanned_by(matrices.matrix(mixture, x), mixture.dtype)
    return Basis(x[kept], projection)


def choose_landmarks(mixture: Mixture, x: Ragged, count: int, rng: np.random.RandomState) -> Basis:
    """Spread landmarks over a random pool by k-means++, which neither clumps nor chases outliers.

    A pilot set of landmarks gives the features that the choice is made in.
    """
    if count < len(x):
        size = min(len(x), max(count, min(_POOL * count, _MOST_CANDIDATES)))
        pool = x[rng.choice(len(x), size, replace=False)]
        pilot = pool[: max(1, count // _POOL)]
        sketch = basis_of(mixture, pilot).features(mixture, pool)
        x = pool[np.unique(kmeans_plusplus(sketch.astype(np.float64), count, random_state=rng)[1])]
    return basis_of(mixture, x)


def approximation_error(
    mixture: Mixture, basis: Basis, x: Ragged, rng: np.random.RandomState
) -> float:
    """The root mean square error over random pairs, relative to the mean of K(x, x)."""
    some = x[rng.permutation(len(x))[:_ERROR_PAIRS]]
    partners = np.roll(np.arange(len(some)), 1)
    features = basis.features(mixture, some).astype(np.float64)
    errors = mixture.paired(some, some[partners]) - (features * features[partners]).sum(axis=1)
    return float(np.sqrt(np.mean(errors**2)) / mixture.diag(some).mean())
