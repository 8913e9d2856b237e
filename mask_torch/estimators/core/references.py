"""The sequences that an outlier is measured against, and the distance to them.

The estimators' kernel is an angle at the mean training sequence, so it does not say how far from
that mean a sequence lies. Outliers are found by the distance before that centring:

    d(x, y)^2 = sum of w_v (1 - k_v(x, y))
"""

from typing import Any

import numpy as np

from mask_torch.compute import matrices
from mask_torch.compute.budget import FEWER, announce
from mask_torch.compute.linear import Linear
from mask_torch.sequences.ragged import Ragged, concatenate
from mask_torch.solvers.outliers import slopes
from mask_torch.solvers.search import Neighbors
from mask_torch.views.families import FAMILIES
from mask_torch.views.features import FeatureMixture
from mask_torch.views.mixture import Mixture

_EXPLAINED_FEATURES = 256  # sequences at a time
_EXPLAINED_PAIRS = 4

References = Ragged | np.ndarray  # sequences, or their features under an `uncentred` mixture


def uncentred(mixture: Mixture) -> Mixture:
    """With the same variance for each group of families.

    The families of maxima are left out, if there are others: their features are centred themselves.
    """
    families = [FAMILIES[term.family] for term in mixture.terms]
    kept = [i for i, family in enumerate(families) if not family.maximum] or range(len(families))
    weights = np.array([mixture.weights[i] / families[i].share for i in kept])
    kind: Any = type(mixture)
    return kind([mixture.terms[i] for i in kept], weights / weights.sum(), runtime=mixture.runtime)


def references_of(mixture: Mixture, x: Ragged, queries: Ragged) -> tuple[References, np.ndarray]:
    """And the distances among them, (R, R). Announces the work of measuring all the `queries`."""
    size = 40 * len(x) ** 2 + 16 * len(x) * getattr(mixture, "width", 0)
    cells = mixture.pair_cells(queries.lengths, x.lengths)
    announce(mixture, queries, f"a search among {len(x):,} sequences", cells, size, FEWER)
    if not isinstance(mixture, FeatureMixture):
        return x.clone(), matrices.matrix(mixture, x, distance=True)
    features = matrices.features(mixture, x)
    return features, matrices.of_features(mixture, features, distance=True)


def distance_shares(
    mixture: Mixture, references: References, x: Ragged, found: Neighbors
) -> np.ndarray:
    """Each step's share (S,) of its sequence's mean distance to the neighbours `found`.

    d(x, r) = (k(x, x) - k(x, r)) / d(x, r), and both kernels are sums over the steps of x. So a
    step counts by how much more it resembles its own sequence than the neighbours.
    """
    size = _EXPLAINED_PAIRS if isinstance(references, Ragged) else _EXPLAINED_FEATURES
    weights, quiet, parts = slopes(found.distances), mixture.run_as(progress=False), []
    with mixture.runtime.bar("Shares", len(x)) as bar:
        for top in range(0, len(x), size):
            rows = slice(top, top + size)
            gaps = _gaps(quiet, x[rows], references[found.indices[rows].ravel()], weights[rows])
            parts.append(gaps.shares(quiet, x[rows], np.arange(len(gaps.offset)))[0])
            bar.update(len(gaps.offset))
    return np.concatenate(parts)


def _gaps(mixture: Mixture, x: Ragged, neighbours: References, weights: np.ndarray) -> Linear:
    """Output n is the sum over j of weights[n, j] (k(., x[n]) - k(., its j-th neighbour))."""
    theirs = np.eye(len(x)).repeat(weights.shape[1], axis=0) * weights.reshape(-1, 1)
    factors, zeros = np.vstack([np.diag(weights.sum(axis=1)), -theirs]), np.zeros(len(x))
    if isinstance(neighbours, Ragged):
        return Linear(concatenate([x, neighbours]), factors, zeros)
    return Linear(None, np.vstack([matrices.features(mixture, x), neighbours]).T @ factors, zeros)
