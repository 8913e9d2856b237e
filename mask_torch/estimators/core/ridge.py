"""What the classifier and the regressor share: ridge regression, at once or in parts."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from sklearn.utils import check_array
from torch import Tensor

from mask_torch.checks import check_number
from mask_torch.compute import matrices
from mask_torch.compute.budget import announce
from mask_torch.compute.linear import Linear
from mask_torch.estimators.core.method import KernelMethod, kernel_parameters
from mask_torch.estimators.core.reading import Raw
from mask_torch.estimators.core.space import Gram, LowRank
from mask_torch.estimators.core.training import Training
from mask_torch.estimators.sequence_kernel import SequenceKernel
from mask_torch.kernel.cache import Cache
from mask_torch.sequences.convert import Names
from mask_torch.sequences.data import SequenceData, texts_of
from mask_torch.sequences.fingerprints import fingerprints, scrambled
from mask_torch.sequences.groups import ALONE, Grouping, grouping_of, why_split
from mask_torch.sequences.overlaps import places_of
from mask_torch.sequences.ragged import concatenate, to_host
from mask_torch.sequences.shared_steps import find_places
from mask_torch.solvers import ridge, streaming
from mask_torch.solvers.rows import Rows, joined, sampling_keys
from mask_torch.solvers.spectrum import Axes
from mask_torch.solvers.streaming import History


class Examples(NamedTuple):
    raw: Raw
    targets: np.ndarray  # (N, outputs)
    weights: np.ndarray  # (N,)
    groups: np.ndarray | None  # (N,) strings, as declared
    places: np.ndarray | None  # (N, 3), of pieces from `cut`: recording, first step and length

    @classmethod
    def of(
        cls, X: Any, raw: Raw, targets: np.ndarray, weights: np.ndarray, groups: Any
    ) -> "Examples":
        """With the groups that X carries, unless others are given."""
        if groups is None and isinstance(X, SequenceData):
            groups = X.groups
        names = None if groups is None else texts_of("groups", groups, len(targets))
        return cls(raw, targets, weights, names, places_of(X))

    def weighty(self) -> "Examples":
        """Without the sequences of weight 0, which then have no say in the kernel either."""
        if not len(rows := np.flatnonzero(self.weights)):
            raise ValueError("the sample weights are all zero")
        if self.weights.all():
            return self
        others: list[Any] = [None if column is None else column[rows] for column in self[1:]]
        return Examples(self.raw.take(rows), *others)


@dataclass(frozen=True, eq=False)
class Memory:
    """What `partial_fit` goes on from. `fit` leaves it in the cache, which is never saved."""

    history: History | None = None
    cache: Cache = field(default_factory=Cache, repr=False)


class Solved(NamedTuple):
    """A fit, and what it gives for all the training sequences or, of very many, a fair sample.

    Attributes:
        held_out, drift: (n, outputs), as in `ridge.Ridge`.
        sample: those sequences, in random order. Their features may be rows of the Gram matrix.
        standing: (n,), the weights with which they stand for all.
        kernel: their kernel with the first few of them, given that count.
        diagonal: their K(x, x).
        linear: the model with given weights and offset on the kernel with those first few.
    """

    model: Linear
    alphas: Tensor
    held_out: np.ndarray
    drift: np.ndarray
    sample: Rows
    standing: np.ndarray
    kernel: Callable[[int], Tensor]
    diagonal: Callable[[], Tensor]
    linear: Callable[[Tensor, Tensor], Linear]
    memory: Memory


class RidgeMethod(KernelMethod):
    alpha: Any
    solution_: Any
    _expected = 500
    _classifies: ClassVar[bool]  # then the outputs are classes, which share one penalty

    def _solve(
        self, examples: Examples, names: np.ndarray | None = None
    ) -> tuple[Training, Solved]:
        """`names` are those of the classes."""
        penalties, examples = _checked_penalties(self.alpha), examples.weighty()
        training, columns = self._train(examples.raw), self._columns(examples)
        columns = columns.regrouped(self._regroup(columns, names))
        if training.has_features and self.n_landmarks in ("auto", None):
            history = _extended(History(), training, columns)
            solution = history.solve(penalties, self._classifies)
            return training, _on_features(solution, Memory(cache=Cache(history=history)))
        space, memory = training.space(), Memory()
        if training.landmarks is None:  # the sequences are few
            raw = examples.raw._replace(
                x=examples.raw.x.clone(), names=Names(None, examples.raw.names.channels)
            )
            memory.cache["examples"] = examples._replace(raw=raw)
        if isinstance(space, Gram):
            return training, _on_gram(space, columns, penalties, self._classifies, memory)
        history, rows = History(), replace(columns, features=space.features)
        history.deal(_in_turn(columns))
        for top in range(0, len(rows), 2**14):
            history.add(rows.take(np.arange(top, min(top + 2**14, len(rows)))))
        solved = _on_features(history.solve(penalties, self._classifies), memory)
        return training, _on_landmarks(solved, space, training, rows.sampled())

    def _read_more(self, X: Any, lengths: Any, y: Any) -> Raw:
        return self._read(X, lengths, self._kernel_so_far(), y)

    def _solve_more(
        self, examples: Examples, names: np.ndarray | None = None
    ) -> tuple[Training, Solved]:
        penalties, examples = _checked_penalties(self.alpha), examples.weighty()
        if self.n_landmarks != "auto" or kernel_parameters(self)["step_landmarks"] is None:
            raise ValueError(
                "partial_fit works on features: leave n_landmarks 'auto', and give the kernel "
                "step_landmarks='auto' or a count"
            )
        raw, columns = examples.raw, self._columns(examples)
        fitted, history = self._kernel_so_far(), History()
        if hasattr(self, "solution_"):
            memory = self.solution_.memory
            history = memory.history or memory.cache.get("history", history)
            if (earlier := memory.cache.get("examples")) is not None:  # from an exact fit
                x = concatenate([earlier.raw.x, raw.x])
                raw, fitted = earlier.raw._replace(x=x), None
                columns = joined([self._columns(earlier), columns])
            elif not history:
                raise ValueError(
                    "a model from `fit` does not save what partial_fit goes on from: train it "
                    "with partial_fit from the start"
                )
        training = self._train(raw, fitted, features=True)
        training.is_whole = False
        if not training.has_features:
            raise ValueError(
                "partial_fit works on features, and the fitted kernel is exact: fit it with a "
                "count of step_landmarks, such as 256"
            )
        # On a copy, so that a call that is interrupted can be repeated.
        history = _extended(history.copy(), training, columns)
        regroup = partial(self._regroup, names=names, is_sample=bool(history.moments))
        solution = history.solve(penalties, self._classifies, regroup)
        return training, _on_features(solution, Memory(history))

    def _kernel_so_far(self) -> SequenceKernel | None:
        kernel: Any = getattr(self, "kernel_", self.kernel)
        return kernel if hasattr(kernel, "state_") else None

    def _columns(self, examples: Examples) -> Rows:
        """The rows of the examples, as yet without features."""
        x, encoder, places = examples.raw.x, examples.raw.encoder, examples.places
        prints = fingerprints(x)
        if encoder is None:
            places = find_places(x, prints, places)
        classes = examples.targets.argmax(axis=1) if self._classifies else None
        grouping = grouping_of(prints, examples.groups, places, classes)
        keys = sampling_keys(scrambled(prints), classes)
        targets = torch.as_tensor(examples.targets)
        return Rows(torch.empty(len(x), 0), targets, examples.weights, keys, *grouping)

    def _regroup(self, rows: Rows, names: np.ndarray | None, is_sample: bool = False) -> Grouping:
        """A sample does not show whether the classes are small."""
        classes = None if names is None else names[to_host(rows.targets.argmax(dim=1))]
        if rows.grouping.confined(classes).any():
            warnings.warn(why_split(rows.grouping, classes), stacklevel=4)
        grouping = rows.grouping.resolved(classes)
        return grouping if classes is None or is_sample else grouping.balanced(classes)


def checked_weights(sample_weight: Any, count: int) -> np.ndarray:
    if sample_weight is None:
        return np.ones(count)
    given = np.full(count, sample_weight) if np.isscalar(sample_weight) else sample_weight
    weights = check_array(given, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
    if weights.shape != (count,):
        raise ValueError(
            f"there are {count} sequences, and sample_weight has shape {weights.shape}"
        )
    if weights.min() < 0:
        raise ValueError(f"sample_weight must not be negative; got {weights.min():g}")
    return weights.copy()


def check_targets(estimator: Any, y: Any, count: int) -> None:
    if y is None:
        name = type(estimator).__name__
        raise ValueError(f"{name} requires y to be passed, but the target y is None")
    if len(np.atleast_1d(np.asarray(y))) != count:
        raise ValueError(f"there are {count} sequences and {len(np.atleast_1d(y))} values in y")


def _checked_penalties(alpha: Any) -> np.ndarray | None:
    if isinstance(alpha, str) and alpha == "auto":
        return None
    candidates = np.ravel(np.asarray(alpha, dtype=object))
    if not len(candidates):
        raise ValueError("alpha must be 'auto', a number or a list of numbers; got an empty list")
    return np.array([check_number("alpha", v, positive=True) for v in candidates], np.float64)


def _extended(history: History, training: Training, columns: Rows) -> History:
    runner, x, grouped = training.runner, training.x, bool((columns.groups != ALONE).any())
    size = streaming.footprint(len(x), runner.width, columns.targets.shape[1], grouped)
    what = f"{len(x):,} sequences with {runner.width:,} features"
    announce(runner, x, what, 0, size, "Lower step_landmarks (--step-landmarks).")
    history.deal(_in_turn(columns))
    for rows, features in matrices.strips(runner, x, None):
        history.add(replace(columns.take(np.arange(len(x))[rows]), features=features))
    return history


def _in_turn(columns: Rows) -> np.ndarray:
    """The groups by their commonest class or first target, so that each fold gets all kinds."""
    groups, codes = np.unique(columns.groups, return_inverse=True)
    empty = torch.zeros(len(groups), columns.targets.shape[1], dtype=torch.float64)
    sums = empty.index_add_(0, torch.as_tensor(codes), columns.targets.double()).numpy()
    return groups[np.lexsort((sums[:, 0] / np.bincount(codes), sums.argmax(axis=1)))]


def _on_features(solution: streaming.Solution, memory: Memory) -> Solved:
    fit, sample, standing = solution
    features = sample.features

    def linear(weights: Tensor, offset: Tensor) -> Linear:
        product = features[: len(weights)].T.double() @ weights
        return Linear(None, to_host(product.to(features.dtype)), to_host(offset))

    return Solved(
        Linear(None, to_host(fit.weights), to_host(fit.offset)),
        *(fit.alphas, to_host(fit.held_out), to_host(fit.drift), sample, standing),
        lambda count: features @ features[:count].T,
        lambda: torch.linalg.vector_norm(features, dim=1, dtype=torch.float64).square(),
        linear,
        memory,
    )


def _on_landmarks(solved: Solved, space: LowRank, training: Training, sample: np.ndarray) -> Solved:
    """From a fit on the coordinates in `space`, whose sample are these of the sequences."""

    def through(model: Linear) -> Linear:
        return space.linear(model.weights, model.offset)

    return solved._replace(
        model=through(solved.model),
        diagonal=lambda: solved.sample.tensor(training.runner.diag(training.x[sample])),
        linear=lambda weights, offset: through(solved.linear(weights, offset)),
    )


def _on_gram(
    space: Gram, columns: Rows, penalties: np.ndarray | None, shared: bool, memory: Memory
) -> Solved:
    order = np.argsort(columns.keys, kind="stable")
    rows = replace(columns, features=space.gram).take(order)
    gram = rows.features[:, rows.tensor(order)]
    axes = Axes.of(gram, rows.tensor(rows.weights))
    fit = ridge.solve(axes, rows.targets, rows.grouping.units(), rows.scored, penalties, shared)

    def linear(weights: Tensor, offset: Tensor) -> Linear:
        spread = np.zeros((len(order), weights.shape[1]))
        spread[order[: len(weights)]] = to_host(weights)
        return space.linear(spread, to_host(offset))

    return Solved(
        linear(fit.weights, fit.offset),
        *(fit.alphas, to_host(fit.held_out), to_host(fit.drift), rows, rows.weights),
        lambda count: gram[:, :count],
        lambda: gram.diagonal().double(),
        linear,
        memory,
    )
