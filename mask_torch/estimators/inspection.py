"""What can be asked of any fitted model's kernel."""

from typing import Any

import numpy as np

from mask_torch.encoders.base import Encoder
from mask_torch.estimators.core.landmarks import basis_of
from mask_torch.estimators.core.method import KernelMethod, mixture_of, opened
from mask_torch.estimators.core.space import Basis, Index, LowRank
from mask_torch.estimators.core.training import Footprint, Training
from mask_torch.sequences.data import SequenceData
from mask_torch.solvers.search import Neighbors, in_features
from mask_torch.views.features import FeatureMixture
from mask_torch.views.partners import of_partners, pair_work


def encoder_of(model: KernelMethod) -> Encoder | None:
    return model.kernel_.encoder_


def neighbors_under(model: KernelMethod, X: Any, count: int) -> Neighbors:
    """The distances and rows of each sequence's nearest others in X, (N, count) each."""
    mixture, x = opened(model, X, None)
    kernel = model.kernel_.state_
    if isinstance(mixture, FeatureMixture):
        training = Training(kernel.with_mixture(mixture), x, "auto", 0, Footprint(0), False)
        coordinates = training.index().coordinates
        assert coordinates is not None
        return in_features(coordinates, count, seed=0)
    if model.n_landmarks_ is None:
        return Index(Basis(x, None)).within(mixture, count)
    basis = basis_of(mixture.quiet(), kernel.columns)
    return LowRank(basis, basis(mixture, x)).graph(count, seed=0)


def pair_shares(
    model: KernelMethod, data: SequenceData, pairs: list[tuple[int, int]]
) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each pair of rows, each step's share of their kernel, in the one and the other."""
    if not pairs:
        return []
    rows, places = np.unique(np.ravel(pairs), return_inverse=True)
    mixture, x = opened(model, data.take(rows), None)
    partners = places.reshape(-1, 2)[:, ::-1].ravel()
    order = np.argsort(places, kind="stable")
    in_order = of_partners(mixture.quiet(), x, places[order], partners[order])
    found = [in_order[place] for place in np.argsort(order)]
    return list(zip(found[::2], found[1::2], strict=True))


def work_of_pairs(model: KernelMethod, steps: np.ndarray) -> np.ndarray:
    """About the cells (P,) that `pair_shares` takes, for pairs of lengths (P, 2)."""
    return pair_work(mixture_of(model), steps)
