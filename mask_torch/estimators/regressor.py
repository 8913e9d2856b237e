"""Kernel ridge regression, with the uncertainty of the matching Gaussian process."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import check_array
from sklearn.utils.validation import check_is_fitted

from mask_torch.compute import matrices
from mask_torch.compute.linear import Linear
from mask_torch.estimators.core import ridge
from mask_torch.estimators.core.method import Explanation, checked_target, opened
from mask_torch.estimators.core.reading import Raw
from mask_torch.estimators.core.training import Footprint, Training
from mask_torch.estimators.sequence_kernel import SequenceKernel
from mask_torch.sequences.convert import Names
from mask_torch.solvers.ridge import variance


@dataclass(frozen=True, eq=False)
class Scaling:
    """The solver sees (y - origin) / unit, so each target has the same say in the penalty."""

    origin: np.ndarray
    unit: np.ndarray
    flat: bool  # y had one axis


@dataclass(frozen=True, eq=False)
class Process:
    """With v = spread(x), the variance is scale * max(noise, K(x, x) + v[0] - |v[1:]|^2)."""

    mean: Linear
    spread: Linear
    noise: float
    scale: np.ndarray  # (outputs,)
    scaling: Scaling
    memory: ridge.Memory


class RNTKRegressor(MultiOutputMixin, RegressorMixin, ridge.RidgeMethod):
    """Kernel ridge regression on one target or several, with an intercept.

    The prediction is K(x, training) @ a + b, where (K + alpha I) a + b = y and the a add up to 0.
    That is the mean of a Gaussian process, whose standard deviation `predict` can give too.

    X is N sequences of shape (T, m) or (T,), each with its own T, in any form that `RNTK` takes.
    y is (N,) or (N, outputs), and predictions have its shape.

    Args:
        alpha: the penalty, a list of penalties to choose among by leave-one-out error, or "auto"
            for a wide range of them.
        kernel, n_landmarks, random_state, missing, channels_first: see docs/estimators.md.

    Attributes:
        alpha_: the penalty in use.
        loo_score_: the weighted leave-one-out R^2 at that penalty. With features it is measured on
            1,024 of the training sequences at most.

    Examples:
        >>> periods = np.linspace(2, 6, 20)
        >>> model = RNTKRegressor().fit([np.sin(np.arange(60) / p) for p in periods], periods)
        >>> model.predict([np.sin(np.arange(60) / 4)]).round().tolist()
        [4.0]
    """

    _footprint = Footprint(52, 2)

    def __init__(
        self,
        *,
        kernel: SequenceKernel | None = None,
        alpha: Any = "auto",
        n_landmarks: int | str | None = "auto",
        random_state: Any = 0,
        missing: str = "error",
        channels_first: bool = False,
    ) -> None:
        super().__init__(kernel, n_landmarks, random_state, missing, channels_first)
        self.alpha = alpha

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, lengths: Any = None) -> Self:
        """`sample_weight` (N,) multiplies each sequence's squared error."""
        examples, scaling = self._examples(self._read(X, lengths, y=y), y, sample_weight, None)
        return self._store(scaling, *self._solve(examples))

    def partial_fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, lengths: Any = None
    ) -> Self:
        """Learn from more sequences, in bounded memory.

        The first call also fits the kernel, unless `kernel` is fitted already.
        """
        scaling = self.solution_.scaling if hasattr(self, "solution_") else None
        examples, scaling = self._examples(
            self._read_more(X, lengths, y), y, sample_weight, scaling
        )
        return self._store(scaling, *self._solve_more(examples))

    def predict(
        self, X: Any, return_std: bool = False, *, lengths: Any = None
    ) -> np.ndarray | tuple[np.ndarray, np.ndarray]:
        """The prediction and, if asked, the standard deviation of a new target around it.

        Warns of a sequence that lies far outside the range of the training sequences.
        """
        (mixture, x), process = opened(self, X, lengths), self.solution_
        self.kernel_.state_.intake.warn_if_far_out(x, Names.of(X))
        columns = 0 if process.scaling.flat else slice(None)
        if not return_std:
            return process.mean(mixture, x)[:, columns]
        mean, spread, means, variances = process.mean, process.spread, [], mixture.diag(x)
        for rows, block in matrices.strips(mixture, x, spread.references):
            means.append(block @ mean.weights + mean.offset)
            terms = block @ spread.weights + spread.offset
            variances[rows] += terms[:, 0] - (terms[:, 1:] ** 2).sum(axis=1)
        variances = np.maximum(variances, process.noise)[:, None] * process.scale
        return np.concatenate(means)[:, columns], np.sqrt(variances)[:, columns]

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, lengths: Any = None) -> float:
        """R^2."""
        return float(r2_score(y, self.predict(X, lengths=lengths), sample_weight=sample_weight))

    def explain(
        self, X: Any, target: Any = None, *, lengths: Any = None, return_baseline: bool = False
    ) -> Explanation:
        """Each input step's share of the prediction; of several, that in the column `target`.

        Returns:
            An array (T,) for each sequence and, if asked, the baselines (N,). A sequence's shares
            and its baseline add up to its prediction.
        """
        check_is_fitted(self)
        mean = self.solution_.mean
        output = checked_target(0 if target is None else target, len(mean.offset), "column of y")
        return self._explain(mean, output, X, lengths, return_baseline)

    def _examples(
        self, raw: Raw, y: Any, sample_weight: Any, scaling: Scaling | None
    ) -> tuple[ridge.Examples, Scaling]:
        ridge.check_targets(self, y, len(raw.x))
        y = check_array(y, ensure_2d=False, dtype=np.float64, input_name="y")
        if abs(y).max() > 1e150:
            raise ValueError(f"y reaches {abs(y).max():.0e}, whose square overflows: rescale it")
        columns, weights = y.reshape(len(y), -1), ridge.checked_weights(sample_weight, len(y))
        if scaling is None:
            if len(y) < 2:
                raise ValueError("a regressor needs two sequences or more; got 1 sample")
            counted = columns[weights > 0] if weights.any() else columns
            unit = counted.std(axis=0)
            scaling = Scaling(counted.mean(axis=0), np.where(unit > 0, unit, 1), y.ndim == 1)
        elif columns.shape[1] != (outputs := len(scaling.unit)):
            raise ValueError(f"y has {columns.shape[1]} columns, and the model has {outputs}")
        return ridge.Examples(raw, (columns - scaling.origin) / scaling.unit, weights), scaling

    def _store(self, scaling: Scaling, training: Training, solved: ridge.Solved) -> Self:
        errors = (solved.targets - solved.held_out) * scaling.unit
        found = variance(solved.spectrum, solved.ridge, errors, solved.weights, solved.own)
        mean = solved.model.compose(np.diag(scaling.unit), scaling.origin)
        spread = solved.space.linear(found.weights, found.offset)
        self.solution_ = Process(mean, spread, found.noise, found.scale, scaling, solved.memory)
        self.alpha_ = solved.alpha
        self.loo_score_ = float(
            r2_score(solved.targets, solved.held_out, sample_weight=solved.weights)
        )
        self._finish(training)
        return self
