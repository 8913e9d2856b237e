"""What can be asked of any fitted model's kernel."""

from typing import Any

import numpy as np

from mask_torch.encoders.base import Encoder
from mask_torch.estimators.core.landmarks import basis_of
from mask_torch.estimators.core.method import KernelMethod, kernel_parameters, opened, runner_of
from mask_torch.estimators.core.settings import reading_of
from mask_torch.estimators.core.space import Basis, Index, LowRank
from mask_torch.estimators.core.training import Footprint, Training
from mask_torch.resources import limit_threads
from mask_torch.sequences.data import SequenceData
from mask_torch.solvers.search import Neighbors, in_features


def encoder_of(model: KernelMethod) -> Encoder | None:
    return model.kernel_.encoder_


def neighbors_under(model: KernelMethod, X: Any, count: int) -> Neighbors:
    """The distances and rows of each sequence's nearest others in X, (N, count) each."""
    runner, x = opened(model, X, None)
    kernel = model.kernel_.state_
    if kernel.module.has_features:
        training = Training(kernel, runner, x, "auto", 0, Footprint(0))
        coordinates = training.index().coordinates
        assert coordinates is not None
        return in_features(runner.tensor(coordinates), count, seed=0)
    if kernel.landmarks is None:
        return Index(Basis(x, None)).within(runner, count)
    basis = basis_of(runner.quiet(), kernel.landmarks)
    return LowRank(basis, basis.tensor(runner, x)).graph(count, seed=0)


def pair_shares(
    model: KernelMethod, data: SequenceData, pairs: list[tuple[int, int]]
) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each pair of rows, each step's share of their kernel, in the one and the other."""
    if not pairs:
        return []
    rows, places = np.unique(np.ravel(pairs), return_inverse=True)
    runner, intake = runner_of(model), model.kernel_.state_.intake
    raw = intake.raw(data.take(rows), None, reading := reading_of(kernel_parameters(model)))
    x = intake.cleaned(raw, reading)
    partners = places.reshape(-1, 2)[:, ::-1].ravel()
    order = np.argsort(places, kind="stable")
    with limit_threads(runner.runtime.threads):
        shares = runner.kernel.pair_shares(x, places[order], partners[order])
    if intake.cleaning.timing is not None:
        shares = intake.cleaning.timing.on_steps(raw.x[places[order]], shares)
    in_order = np.split(shares, raw.x.lengths[places[order]].cumsum()[:-1])
    sides = [in_order[place] for place in np.argsort(order)]
    return list(zip(sides[::2], sides[1::2], strict=True))


def work_of_pairs(model: KernelMethod, steps: np.ndarray) -> np.ndarray:
    """About the cells (P,) that `pair_shares` takes, for pairs of lengths (P, 2)."""
    runner, usual = runner_of(model), np.array([np.median(steps)], dtype=np.int64)
    pairs = runner.pair_cells(usual, usual) * steps.prod(axis=1) / usual**2
    return 2 * (runner.own_cells(usual) * steps.sum(axis=1) / usual + pairs)
