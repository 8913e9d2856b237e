"""What the classifier and the regressor share: ridge regression, at once or in parts."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_array

from mask_torch.checks import check_number
from mask_torch.compute import matrices
from mask_torch.compute.budget import announce
from mask_torch.compute.linear import Linear
from mask_torch.estimators.core.method import KernelMethod, kernel_parameters
from mask_torch.estimators.core.reading import Raw
from mask_torch.estimators.core.space import Gram, Space
from mask_torch.estimators.core.training import Training
from mask_torch.estimators.sequence_kernel import SequenceKernel
from mask_torch.sequences.convert import Names
from mask_torch.sequences.ragged import concatenate
from mask_torch.solvers import ridge, streaming
from mask_torch.solvers.spectrum import Spectrum
from mask_torch.solvers.streaming import History, Rows
from mask_torch.views.features import FeatureMixture
from mask_torch.views.terms import Cache


class Examples(NamedTuple):
    raw: Raw
    targets: np.ndarray  # (N, outputs)
    weights: np.ndarray  # (N,)


@dataclass(frozen=True, eq=False)
class Memory:
    """What `partial_fit` goes on from. `fit` leaves it in the cache, which is never saved."""

    history: History | None = None
    cache: Cache = field(default_factory=Cache, repr=False)


class Solved(NamedTuple):
    """The arrays describe all the training sequences or, of very many, a fair sample."""

    model: Linear
    alpha: float
    held_out: np.ndarray
    targets: np.ndarray
    weights: np.ndarray
    weighted: bool  # whether the sequences' own weights differ
    space: Space
    spectrum: Spectrum
    ridge: ridge.Ridge  # on the rows of that space
    own: float  # the mean of K(x, x)
    memory: Memory


class RidgeMethod(KernelMethod):
    alpha: Any
    solution_: Any
    _expected = 500

    def _solve(self, examples: Examples) -> tuple[Training, Solved]:
        penalties, (raw, targets, weights) = _checked_penalties(self.alpha), _weighty(examples)
        training = self._train(raw)
        if training.has_features and self.n_landmarks in ("auto", None):
            history = _extended(History(), training, targets, weights)
            return training, _from_history(history, penalties, Memory(cache=Cache(history=history)))
        space = training.space()
        spectrum = space.spectrum(None, weights)
        found = ridge.solve(spectrum, targets, weights, penalties)
        model, own = space.linear(found.weights, found.offset), training.mixture.diag(training.x)
        memory = Memory()
        if training.landmarks is None:  # the model holds these sequences anyway
            kept = Raw(training.kernel.columns, Names(None, raw.names.channels), raw.encoder)
            memory.cache["examples"] = Examples(kept, targets, weights)
        parts = found.held_out, targets, weights, _differ(weights), space, spectrum, found
        return training, Solved(model, found.alpha, *parts, own.mean(), memory)

    def _read_more(self, X: Any, lengths: Any, y: Any) -> Raw:
        return self._read(X, lengths, self._kernel_so_far(), y)

    def _solve_more(self, examples: Examples) -> tuple[Training, Solved]:
        penalties, (raw, targets, weights) = _checked_penalties(self.alpha), _weighty(examples)
        if self.n_landmarks != "auto" or kernel_parameters(self)["step_landmarks"] is None:
            raise ValueError(
                "partial_fit works on features: leave n_landmarks 'auto', and give the kernel "
                "step_landmarks='auto' or a count"
            )
        fitted, history = self._kernel_so_far(), History()
        if hasattr(self, "solution_"):
            memory = self.solution_.memory
            history = memory.history or memory.cache.get("history", history)
            if (earlier := memory.cache.get("examples")) is not None:  # from an exact fit
                x = concatenate([earlier.raw.x, self._train(raw, fitted).x])
                raw, fitted = earlier.raw._replace(x=x), None
                targets = np.concatenate([earlier.targets, targets])
                weights = np.concatenate([earlier.weights, weights])
            elif not history:
                raise ValueError(
                    "a model from `fit` does not save what partial_fit goes on from: train it "
                    "with partial_fit from the start"
                )
        training = self._train(raw, fitted, features=True)
        if not training.has_features:
            raise ValueError(
                "partial_fit works on features, and the fitted kernel is exact: fit it with a "
                "count of step_landmarks, such as 256"
            )
        # On a copy, so that a call that is interrupted can be repeated.
        history = _extended(history.copy(), training, targets, weights)
        return training, _from_history(history, penalties, Memory(history))

    def _kernel_so_far(self) -> SequenceKernel | None:
        kernel: Any = getattr(self, "kernel_", self.kernel)
        return kernel if hasattr(kernel, "state_") else None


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
    return weights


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
    return np.array([check_number("alpha", value, positive=True) for value in candidates])


def _weighty(examples: Examples) -> Examples:
    """Without the sequences of weight 0, which then have no say in the kernel either."""
    raw, targets, weights = examples
    if not len(rows := np.flatnonzero(weights)):
        raise ValueError("the sample weights are all zero")
    return examples if weights.all() else Examples(raw.take(rows), targets[rows], weights[rows])


def _extended(
    history: History, training: Training, targets: np.ndarray, weights: np.ndarray
) -> History:
    mixture, x = training.mixture, training.x
    assert isinstance(mixture, FeatureMixture)
    size = streaming.footprint(len(x), mixture.width, targets.shape[1])
    what = f"{len(x):,} sequences with {mixture.width:,} features"
    announce(mixture, x, what, 0, size, "Lower step_landmarks (--step-landmarks).")
    for rows, features in matrices.strips(mixture, x, None):
        history.add(Rows(features, targets[rows], weights[rows], training.keys[rows]))
    return history


def _from_history(history: History, penalties: np.ndarray | None, memory: Memory) -> Solved:
    whole, sample, standing, gram, spectrum, small = history.solve(penalties)
    model, space = Linear(None, whole.weights, whole.offset), Gram(sample.features, gram)
    held = whole.held_out, sample.targets, standing, _differ(sample.weights)
    own = float(gram.diagonal().mean())
    return Solved(model, whole.alpha, *held, space, spectrum, small, own, memory)


def _differ(weights: np.ndarray) -> bool:
    return bool(np.ptp(weights) > 1e-9 * weights.max())
