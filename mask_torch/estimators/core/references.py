"""The sequences that an outlier is measured against, and the distance to them.

The estimators' kernel is an angle at the mean training sequence, so it does not say how far from
that mean a sequence lies. Outliers are found by the distance before that centring:

    d(x, y)^2 = sum of w_v (1 - k_v(x, y)) = |f(x) - f(y)|^2 / 2

with f the weighted features of the views, side by side.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.metrics import euclidean_distances

from mask_torch.compute import matrices
from mask_torch.compute.budget import FEWER, announce
from mask_torch.compute.linear import Linear
from mask_torch.sequences.ragged import Ragged, concatenate
from mask_torch.solvers.outliers import feature_scales, mean_distance, slopes
from mask_torch.solvers.search import Neighbors
from mask_torch.views.families import FAMILIES
from mask_torch.views.features import FeatureMixture
from mask_torch.views.mixture import Mixture

_EXPLAINED_FEATURES = 256  # sequences at a time
_EXPLAINED_PAIRS = 4


def uncentred(mixture: Mixture) -> Mixture:
    """With the same variance for each group of families.

    The families of maxima are left out, if there are others: their features are centred themselves.
    """
    families = [FAMILIES[term.family] for term in mixture.terms]
    kept = [i for i, family in enumerate(families) if not family.maximum] or range(len(families))
    weights = np.array([mixture.weights[i] / families[i].share for i in kept])
    kind: Any = type(mixture)
    return kind([mixture.terms[i] for i in kept], weights, runtime=mixture.runtime)


@dataclass(frozen=True, eq=False)
class References:
    """Every method takes an `uncentred` mixture."""

    points: Ragged | np.ndarray  # sequences, or their features times the scales
    scales: np.ndarray | None

    @classmethod
    def of(cls, mixture: Mixture, x: Ragged, queries: Ragged) -> Self:
        """Also announces the work of measuring all the `queries`."""
        features = isinstance(mixture, FeatureMixture)
        size = 40 * len(x) ** 2 + (16 * len(x) * mixture.width if features else 0)  # type: ignore[attr-defined]
        cells = mixture.pair_cells(queries.lengths, x.lengths)
        announce(mixture, queries, f"a search among {len(x):,} sequences", cells, size, FEWER)
        if not isinstance(mixture, FeatureMixture):
            return cls(x.clone(), None)
        points = matrices.features(mixture, x)
        scales = feature_scales(points, [term.width for term in mixture.terms]) / 2**0.5
        return cls(points * scales, scales)

    def __len__(self) -> int:
        return len(self.points)

    def within(self, mixture: Mixture) -> np.ndarray:
        """The distances among the references, (R, R)."""
        if isinstance(self.points, Ragged):
            return matrices.matrix(mixture, self.points, distance=True)
        return euclidean_distances(self.points)

    def strips(self, mixture: Mixture, x: Ragged) -> Iterator[tuple[slice, np.ndarray]]:
        """The distances from x to the references, some rows at a time."""
        if isinstance(self.points, Ragged):
            yield from matrices.strips(mixture, x, self.points, distance=True)
            return
        for rows, features in matrices.strips(mixture, x, None):
            yield rows, euclidean_distances(features * self.scales, self.points)

    def shares(self, mixture: Mixture, x: Ragged, found: Neighbors) -> np.ndarray:
        """Each step's share (S,) of its sequence's mean distance to the neighbours `found`.

        With g = sum over the neighbours r of (f(x) - f(r)) / (2 k d(x, r)), that mean is
        g . f(x) less a part that the neighbours alone set. g . f(x) is a sum over the steps, and
        the other part is spread evenly over them.
        """
        size = _EXPLAINED_PAIRS if isinstance(self.points, Ragged) else _EXPLAINED_FEATURES
        weights, parts = slopes(found.distances), []
        with mixture.runtime.bar("Shares", len(x)) as bar:
            for top in range(0, len(x), size):
                rows, quiet = slice(top, top + size), mixture.run_as(progress=False)
                along = self._direction(quiet, x[rows], found.indices[rows], weights[rows])
                parts.append(along.shares(quiet, x[rows], np.arange(len(along.offset)))[0])
                bar.update(len(along.offset))
        shares = np.concatenate(parts)
        rest = mean_distance(found.distances) - np.add.reduceat(shares, x.starts)
        return shares + np.repeat(rest / x.lengths, x.lengths)

    def _direction(
        self, mixture: Mixture, x: Ragged, indices: np.ndarray, weights: np.ndarray
    ) -> Linear:
        """g . f, with one output for each sequence of x."""
        if isinstance(self.points, Ragged):
            own = np.diag(weights.sum(axis=1))
            theirs = np.eye(len(x)).repeat(indices.shape[1], axis=0) * weights.reshape(-1, 1)
            both = concatenate([x, self.points[indices.ravel()]])
            return Linear(both, np.vstack([own, -theirs]) / 2, np.zeros(len(x)))
        gaps = (matrices.features(mixture, x) * self.scales)[:, None] - self.points[indices]
        return Linear(
            None, (np.einsum("nk,nkf->nf", weights, gaps) * self.scales).T, np.zeros(len(x))
        )
