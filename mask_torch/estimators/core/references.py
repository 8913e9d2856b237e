"""The sequences that an outlier is measured against, and the distance to them.

The estimators' kernel is an angle at the mean training sequence, so it does not say how far from
that mean a sequence lies. Outliers are found by the distance before that centring:

    d(x, y)^2 = sum of w_v (1 - k_v(x, y))
"""

import numpy as np
import torch

from mask_torch.compute import matrices
from mask_torch.compute.budget import FEWER, announce
from mask_torch.compute.linear import Linear
from mask_torch.compute.runner import Runner
from mask_torch.sequences.ragged import Ragged, concatenate, to_host
from mask_torch.solvers.outliers import Blends
from mask_torch.views.module import References

_EXPLAINED_FEATURES = 256  # sequences at a time
_EXPLAINED_PAIRS = 24  # fewer, as each meets the neighbours of all


def references_of(runner: Runner, x: Ragged, queries: Ragged) -> tuple[References, np.ndarray]:
    """The references for x, and the distances (R, R) among them.

    This announces the work of measuring all the `queries`.
    """
    size = 40 * len(x) ** 2 + 16 * len(x) * runner.width
    cells = runner.pair_cells(queries.lengths, x.lengths)
    announce(runner, queries, f"a search among {len(x):,} sequences", cells, size, FEWER)
    references = matrices.references_of(runner, x)
    return references, matrices.matrix(runner, references, distance=True)


def distance_shares(
    runner: Runner, references: References, x: Ragged, indices: np.ndarray, found: Blends
) -> np.ndarray:
    """Each step's share (S,) of the distance d from its sequence to the blend b of `indices`.

    d^2 is k(x, x) - k(x, b), less a part that the neighbours alone set. Both kernels are sums over
    the steps of x, so a step counts by how much more it resembles its own sequence than the blend.
    The other part is spread evenly.
    """
    size = _EXPLAINED_PAIRS if isinstance(references, Ragged) else _EXPLAINED_FEATURES
    weights = found.weights / np.where(found.distances, found.distances, np.inf)[:, None]
    quiet, parts = runner.run_as(progress=False), []
    with runner.runtime.bar("Shares", len(x)) as bar:
        for top in range(0, len(x), size):
            rows = slice(top, top + size)
            gaps = _gaps(quiet, x[rows], references, indices[rows], weights[rows])
            parts.append(gaps.shares(quiet, x[rows], np.arange(len(gaps.offset)))[0])
            bar.update(len(gaps.offset))
    shares = np.concatenate(parts)
    rest = found.distances - np.add.reduceat(shares, x.starts)
    return shares + np.repeat(rest / x.lengths, x.lengths)


def _gaps(
    runner: Runner, x: Ragged, references: References, indices: np.ndarray, weights: np.ndarray
) -> Linear:
    """Output n is the sum over j of weights[n, j] (k(., x[n]) - k(., reference indices[n, j]))."""
    used, places = np.unique(indices, return_inverse=True)
    own, theirs, zeros = weights.sum(axis=1), np.zeros((len(used), len(x))), np.zeros(len(x))
    theirs[places.reshape(indices.shape), np.arange(len(x))[:, None]] = weights
    if isinstance(references, Ragged):
        return Linear(
            concatenate([x, references[used].to(x.values.device)]),
            np.vstack([np.diag(own), -theirs]),
            zeros,
        )
    others = to_host(torch.as_tensor(references[used]))
    return Linear(None, matrices.features(runner, x).T * own - others.T @ theirs, zeros)
