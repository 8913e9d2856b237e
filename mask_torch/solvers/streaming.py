"""Ridge regression on rows of features that come in blocks, in bounded memory.

Rows are kept until there are more of them than columns, and from then on only their moments. A
sample stays at hand, on which the penalty is chosen and the held-out errors are measured.

While the rows are kept, each group is held out exactly. After that a group may be far larger than
the sample, so the groups are dealt into a few folds, and each fold has its own moments. All tensors
stay on the device of the features.
"""

import math
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from mask_torch.kernel.devices import computing_device
from mask_torch.sequences.groups import ALONE, Grouping
from mask_torch.solvers import ridge
from mask_torch.solvers import rows as sampling
from mask_torch.solvers.moments import Moments, Pooled, add_products, cholesky, solve_with
from mask_torch.solvers.ridge import Ridge, Units
from mask_torch.solvers.rows import Rows, joined
from mask_torch.solvers.spectrum import Axes

_BLOCK = 2048  # rows are added to the moments at least this many at a time
_BAND = 512  # features that are held in float64 at a time
_WIDE = 2560  # features, beyond which the moments of five folds would take too much memory
_DEALT = 1000  # groups are dealt in turn up to this many, and then by their numbers
_SINGLE_PRECISION = 1e-6  # of the trace: from this penalty, a factor in float32 loses nothing
_GROWTH = 10 ** (2 / 3)  # from one penalty to the next, where the sample's is too small


class Solution(NamedTuple):
    ridge: Ridge  # on features, from all rows; its held-out values are the sample's
    sample: Rows
    standing: np.ndarray  # the weights with which the sample stands for all rows


@dataclass(eq=False)
class History:
    """All that ridge regression needs of the rows so far."""

    waiting: list[Rows] = field(default_factory=list)
    moments: dict[int, Moments] = field(default_factory=dict)  # by fold; ALONE for rows in no group
    sample: Rows | None = None  # of the rows in the moments
    dealt: list[int] = field(default_factory=list)  # the first groups, which take turns

    def __bool__(self) -> bool:
        return bool(self.waiting or self.moments)

    def copy(self) -> "History":
        return History(list(self.waiting), deepcopy(self.moments), self.sample, list(self.dealt))

    def deal(self, groups: np.ndarray) -> None:
        """Give the new ones of these groups their folds, in turn. `add` does so for its rows."""
        if len(self.dealt) < _DEALT:
            self.dealt = list(dict.fromkeys(self.dealt + groups[groups != ALONE].tolist()))[:_DEALT]

    def add(self, rows: Rows) -> None:
        device = computing_device(rows.features.device)
        self.waiting = [part.to(device) for part in (*self.waiting, rows)]
        self.sample = self.sample and self.sample.to(device)
        for moments in self.moments.values():
            moments.move(device)
        self.deal(rows.groups)
        most = _BLOCK if self.moments else max(rows.features.shape[1], sampling.SAMPLE)
        if sum(map(len, self.waiting)) > most:
            self._absorb()

    def solve(
        self,
        penalties: np.ndarray | None,
        shared: bool,
        regroup: Callable[[Rows], Grouping] | None = None,
    ) -> Solution:
        """Fit all the rows so far. `ridge.solve` describes `penalties` and `shared`.

        `regroup` splits the groups that cannot be held out whole, as far as the rows at hand show.
        """
        if self.moments and self.waiting:
            self._absorb()
        if self.sample is None:
            self.waiting = [joined(self.waiting)]
        given = self.sample or self.waiting[0]
        rows = given if regroup is None else given.regrouped(regroup(given))
        chosen = np.arange(len(rows)) if self.moments else rows.sampled()
        sample = rows.take(chosen)
        is_all = not self.moments and len(sample) == len(rows)
        standing = sample.weights if is_all else sample.standing()
        dual = None if is_all or self.moments else _Dual(rows, chosen)

        gram = sample.features @ sample.features.T if dual is None else dual.sample_gram()
        axes = Axes.of(gram, sample.tensor(standing), sample.features.dtype)
        units = sample.grouping.units()
        small = ridge.solve(axes, sample.targets, units, sample.scored, penalties, shared)
        del axes, gram
        if is_all:
            bands = sample.features.T.split(_BAND)
            whole = small._replace(weights=torch.cat([b.double() @ small.weights for b in bands]))
            return Solution(whole, sample, standing)
        fit = dual or _Primal(self.moments, sample, self._folds(given), given.grouping, small)
        total = sum(part.total for part in self.moments.values()) or rows.weights.sum()
        # Thinning a group is like weighting it less, so the penalty may be too small by that much.
        thinning = total / standing.sum() if np.mean(sample.groups != ALONE) > 0.1 else 1
        counted = sample.tensor(standing * sample.scored)
        whole = _for_each_output(fit, small.alphas)
        for _ in range(math.ceil(math.log(max(thinning, 1), _GROWTH))):
            other = _for_each_output(fit, _larger(whole.alphas, penalties))
            old, new = (
                ridge.error_of(sample.targets - each.held_out, counted, shared)
                for each in (whole, other)
            )
            if not (new < old).any():
                break
            whole = whole.updated(new < old, other)
        return Solution(whole, sample, standing)

    def _folds(self, rows: Rows) -> np.ndarray:
        turns = {group: turn for turn, group in enumerate(self.dealt)}
        groups, codes = np.unique(rows.groups, return_inverse=True)
        numbers = np.array([turns.get(group, group) for group in groups.tolist()], np.int64)
        return np.where(groups == ALONE, ALONE, numbers % _count_folds(rows.features.shape[1]))[
            codes
        ]

    def _absorb(self) -> None:
        rows, self.waiting = joined(self.waiting), []
        origin = next(iter(self.moments.values())).origin if self.moments else rows.features.mean(0)
        folds = self._folds(rows)
        for fold in np.unique(folds).tolist():
            own = rows if (folds == fold).all() else rows.take(np.flatnonzero(folds == fold))
            if fold not in self.moments:
                self.moments[fold] = Moments.empty(origin, rows.targets.shape[1])
            total = float(own.weights.sum())
            self.moments[fold].add(own.features, own.targets, own.tensor(own.weights), total)
        rows = rows.take(rows.sampled())
        rows = rows if self.sample is None else joined([self.sample, rows])
        self.sample = rows.take(rows.sampled())


def footprint(count: int, width: int, outputs: int, grouped: bool) -> int:
    """The bytes that a `History` needs at its peak, for `count` rows of float32."""
    held = min(count, width + _BLOCK)
    matrices = 2 + _count_folds(width) * (grouped and count > width)
    return 8 * held * width + 8 * matrices * min(count, width) ** 2 + 32 * (held + width) * outputs


def _count_folds(width: int) -> int:
    return 5 if width <= _WIDE else 3


def _for_each_output(fit: "_Dual | _Primal", alphas: Tensor) -> Ridge:
    first, *others = sorted(set(alphas.tolist()))
    result = fit(first)
    for alpha in others:
        result = result.updated(alphas == alpha, fit(alpha))
    return result


def _larger(alphas: Tensor, penalties: np.ndarray | None) -> Tensor:
    if penalties is None:
        return alphas * _GROWTH
    allowed = torch.as_tensor(np.sort(penalties), device=alphas.device)
    return allowed[torch.searchsorted(allowed, alphas, right=True).clamp(max=len(allowed) - 1)]


class _Dual:
    """Fits through the Gram matrix of the rows, given a penalty.

    The units of the sample come last, since the last block of the inverse needs only the last block
    of the Cholesky factor.
    """

    def __init__(self, rows: Rows, chosen: np.ndarray) -> None:
        units = rows.grouping.units()
        ranks = np.isin(units, units[chosen]).astype(np.int64)
        ranks[chosen] = 2 + np.arange(len(chosen))
        order = np.argsort(ranks, kind="stable")
        self.held = slice(-np.count_nonzero(ranks), None)
        self.sample = slice(-len(chosen), None)
        self.units = Units(units[order][self.held], rows.features.device)

        ordered = rows.take(order)
        weights, dtype = ordered.tensor(ordered.weights), rows.features.dtype
        self.shares, self.roots = weights / weights.sum(), weights.sqrt()[:, None]
        self.targets = ordered.targets.double()
        self.centre = self.shares.to(dtype) @ ordered.features
        self.scaled = ordered.features.sub_(self.centre).mul_(self.roots.to(dtype))
        self.upper = add_products(self.scaled.new_zeros(len(rows), len(rows)), self.scaled)
        self.trace = float(self.upper.diagonal().double().sum())

    def sample_gram(self) -> Tensor:
        """Of the sample's features, which are not centred there."""
        upper, roots = self.upper[self.sample, self.sample].double(), self.roots[self.sample]
        along = (self.scaled[self.sample] @ self.centre)[:, None] / roots
        centred = (upper.triu() + upper.triu(1).T) / roots / roots.T
        return centred + along + along.T + self.centre @ self.centre

    def __call__(self, alpha: float) -> Ridge:
        # The intercept is a constant feature of any size, as centred targets have no part along it.
        size, constant = self.trace / len(self.upper) or 1.0, self.shares.sqrt()

        def matrix(alpha: float) -> Tensor:
            dtype = self.upper.dtype if alpha >= _SINGLE_PRECISION * self.trace else torch.float64
            upper = self.upper.to(dtype, copy=True)
            return upper.addr_(constant.to(dtype), constant.to(dtype), alpha=size)

        factor, alpha = cholesky(matrix, alpha, self.trace, self.scaled.dtype)
        mean, held = self.shares @ self.targets, self.held
        amounts = solve_with(factor, (self.targets - mean) * self.roots)
        weights = (self.scaled.T @ amounts.to(self.scaled.dtype)).double()
        # I - H is alpha times this inverse, and the residuals are alpha times the amounts.
        inverse = torch.cholesky_inverse(factor[held, held]).double()
        inverse.addr_(constant[held], constant[held], alpha=-1 / (size + alpha))
        blocks = (alpha * inverse[rows[:, :, None], rows[:, None]] for rows in self.units.batches)
        residuals = self.units.solve(blocks, alpha * amounts[held].double()) / self.roots[held]
        drift = self.units.drift(self.targets[held] - mean, self.shares[held])
        held_out, offset = self.targets[held] - residuals, mean - self.centre.double() @ weights
        alphas = torch.full_like(mean, alpha)
        return Ridge(alphas, weights, offset, held_out[self.sample], drift[self.sample])


class _Primal(NamedTuple):
    """Fits through the moments, given a penalty."""

    moments: dict[int, Moments]
    sample: Rows
    folds: np.ndarray  # of the sample
    added: Grouping  # of the sample, as it was when it went into the moments
    small: Ridge  # from the sample alone, for rows whose units the moments cannot leave out

    def __call__(self, alpha: float) -> Ridge:
        whole = Pooled(list(self.moments.values()), alpha)
        held_out, drift = self.small.held_out.clone(), self.small.drift.clone()
        unchanged = self.sample.grouping.units() == self.added.units()
        for fold in np.unique(self.folds[unchanged]).tolist():
            which = np.flatnonzero(unchanged & (self.folds == fold))
            rows, index = self.sample.take(which), self.sample.tensor(which)
            if fold == ALONE:
                held_out[index], drift[index] = _without_each_part(whole, rows)
            elif others := [part for key, part in self.moments.items() if key != fold]:
                rest = Pooled(others, whole.alpha)
                held_out[index], drift[index] = rest.predict(rows.features), rest.mean - whole.mean
        alphas = torch.full_like(whole.mean, whole.alpha)
        return Ridge(alphas, whole.weights, whole.offset, held_out, drift)


def _without_each_part(whole: Pooled, rows: Rows) -> tuple[Tensor, Tensor]:
    units, weights = Units(rows.parts, rows.features.device), rows.tensor(rows.weights)
    roots = weights.sqrt()[:, None]
    factors = whole.hat_factors(rows.features, roots)
    residuals = (rows.targets - whole.predict(rows.features)) * roots
    residuals = units.under(factors)(torch.ones_like(factors[0]), residuals) / roots
    return rows.targets - residuals, units.drift(rows.targets - whole.mean, weights / whole.total)
