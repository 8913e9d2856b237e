"""Nystrom's approximation: the kernel, through a few landmark sequences."""

import numpy as np

from mask_torch.compute import matrices
from mask_torch.compute.runner import Runner
from mask_torch.estimators.core.space import Basis
from mask_torch.kernel.nystrom import spanned_by
from mask_torch.sequences.ragged import Ragged, to_host
from mask_torch.solvers.spectrum import principal_basis

_POOL = 4  # candidates a landmark
_MOST_CANDIDATES = 4096
_AXES_SAMPLE = 2048
_ERROR_PAIRS = 512


def basis_of(runner: Runner, x: Ragged) -> Basis:
    kept, projection, _ = spanned_by(matrices.matrix(runner, x), runner.dtype)
    return Basis(x[kept], projection)


def pool_size(size: int, count: int) -> int:
    return min(size, max(count, min(_POOL * count, _MOST_CANDIDATES)))


def choose_landmarks(runner: Runner, pool: Ragged, count: int, rng: np.random.RandomState) -> Basis:
    """Spread landmarks over a random pool by k-means++, which neither clumps nor chases outliers.

    A pilot set of landmarks gives the features that the choice is made in.
    """
    from sklearn.cluster import kmeans_plusplus

    sketch = basis_of(runner, pool[: max(1, count // _POOL)])(runner, pool)
    chosen = kmeans_plusplus(sketch.astype(np.float64), count, random_state=rng)[1]
    return basis_of(runner, pool[np.unique(chosen)])


def principal_axes(
    runner: Runner, x: Ragged, shuffled: np.ndarray, count: int
) -> tuple[Basis, float]:
    """The `count` directions that keep most of a sample's features, and the variance lost."""
    sample = matrices.project_tensor(runner, x[shuffled[: max(count, _AXES_SAMPLE)]], None, None)
    axes = principal_basis(sample, count)
    whole, inside = (
        part.var(dim=0, correction=0).double().sum() for part in (sample, sample @ axes)
    )
    return Basis(None, to_host(axes)), max(0.0, float(whole - inside))


def basis_error(runner: Runner, basis: Basis, x: Ragged, shuffled: np.ndarray) -> float:
    """The root mean square error over random pairs, relative to the mean of K(x, x)."""
    some = x[shuffled[:_ERROR_PAIRS]]
    partners = np.roll(np.arange(len(some)), 1)
    features = basis(runner, some).astype(np.float64)
    errors = runner.paired(some, some[partners]) - (features * features[partners]).sum(axis=1)
    return float(np.sqrt(np.mean(errors**2)) / runner.diag(some).mean())
