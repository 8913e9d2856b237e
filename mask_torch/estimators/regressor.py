"""Kernel ridge regression, with the uncertainty of the matching Gaussian process."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.utils import check_array
from sklearn.utils.validation import check_is_fitted
from torch import nn

from mask_torch.compute import matrices
from mask_torch.compute.linear import Linear
from mask_torch.estimators.core import ridge
from mask_torch.estimators.core.method import Explanation, checked_target, opened
from mask_torch.estimators.core.novelty import Novelty, Ranges, measures_of
from mask_torch.estimators.core.training import Footprint, Training
from mask_torch.estimators.sequence_kernel import SequenceKernel
from mask_torch.sequences.convert import Names
from mask_torch.sequences.ragged import to_host
from mask_torch.solvers.variance import posterior

# The process is conditioned on as many sequences as keep its matrix about this size, within limits.
_SPREAD_ENTRIES = 2**20
_CONDITIONED = (256, 1024)


@dataclass(frozen=True, eq=False)
class Scaling:
    """The solver sees (y - origin) / unit, which keeps its sums within range."""

    origin: np.ndarray
    unit: np.ndarray
    flat: bool  # y had one axis


@dataclass(frozen=True, eq=False)
class Process:
    """A Gaussian process. With v = spread(x), its variance is

        scale * (noise + max(0, K(x, x) + v[0] - v[1:]^2 @ gains))

    A model from format 2 has neither `gains` nor `novelty`. Its axes are shrunk already, and its
    v[0] includes the noise.
    """

    mean: Linear
    spread: Linear
    noise: np.ndarray | float  # (outputs,)
    scale: np.ndarray  # (outputs,)
    scaling: Scaling
    memory: ridge.Memory
    gains: np.ndarray | None  # (axes, outputs)
    novelty: Novelty | None

    def unexplained(self, terms: np.ndarray, diagonal: np.ndarray) -> np.ndarray:
        """The variance without noise and scale, (N, outputs), from v and K(x, x)."""
        prior, squares = (diagonal + terms[:, 0])[:, None], terms[:, 1:] ** 2
        if self.gains is None:
            return np.maximum(prior - self.noise - squares.sum(axis=1, keepdims=True), 0)
        return np.maximum(prior - squares @ self.gains, 0)


class RNTKRegressor(MultiOutputMixin, RegressorMixin, ridge.RidgeMethod):
    """Kernel ridge regression on one target or several, with an intercept.

    The prediction is K(x, training) @ a + b, where (K + alpha I) a + b = y and the a add up to 0.
    That is the mean of a Gaussian process, whose standard deviation `predict` can give too.

    X is N sequences of shape (T, m) or (T,), each with its own T, in any form that `RNTK` takes.
    y is (N,) or (N, outputs), and predictions have its shape.

    Args:
        alpha: the penalty, a list of penalties to choose among by held-out error, or "auto" for a
            wide range of them. Each output gets its own.
        kernel, n_landmarks, random_state, missing, channels_first: see docs/estimators.md.

    Attributes:
        alpha_: the penalty in use; of several outputs, an array with that of each.
        loo_score_: the weighted R^2 at that penalty, with each group, or each sequence that is in
            none, left out in turn. On features it is measured on a sample of about 1,024.

    Examples:
        >>> periods = np.linspace(2, 6, 20)
        >>> model = RNTKRegressor().fit([np.sin(np.arange(60) / p) for p in periods], periods)
        >>> model.predict([np.sin(np.arange(60) / 4)]).round().tolist()
        [4.0]
    """

    _footprint = Footprint(52, 2)
    _classifies = False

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

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, lengths: Any = None, groups: Any = None
    ) -> Self:
        """Learn the kernel and the targets.

        Args:
            sample_weight: (N,), which multiplies each sequence's squared error.
            groups: (N,), such as each sequence's person; by default those that X carries. A group
                is held out whole, and so are copies and overlapping windows.
        """
        raw = self._read(X, lengths, y=y)
        targets, weights, scaling = self._targets(y, len(raw.x), sample_weight, None)
        training, solved = self._solve(ridge.Examples.of(X, raw, targets, weights, groups))
        return self._store(scaling, Ranges.of(_measures(training)), training, solved)

    def partial_fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, lengths: Any = None, groups: Any = None
    ) -> Self:
        """Learn from more sequences, in bounded memory.

        The first call also fits the kernel, unless `kernel` is fitted already. A group keeps its
        name from call to call.
        """
        earlier, raw = getattr(self, "solution_", None), self._read_more(X, lengths, y)
        targets, weights, scaling = self._targets(
            y, len(raw.x), sample_weight, earlier and earlier.scaling
        )
        training, solved = self._solve_more(ridge.Examples.of(X, raw, targets, weights, groups))
        if earlier is None or "examples" in earlier.memory.cache:  # then these are all sequences
            ranges = Ranges.of(_measures(training))
        else:
            ranges = earlier.novelty and earlier.novelty.ranges.extended(_measures(training))
        return self._store(scaling, ranges, training, solved)

    def predict(
        self, X: Any, return_std: bool = False, *, lengths: Any = None
    ) -> np.ndarray | tuple[np.ndarray, np.ndarray]:
        """The prediction and, if asked, the standard deviation of a new target around it.

        The model does not extrapolate, so the deviation grows with the distance from the training
        sequences. Where it is not asked for, a warning names a sequence far outside their range.
        """
        (runner, x), process = opened(self, X, lengths), self.solution_
        intake, columns = self.kernel_.state_.intake, 0 if process.scaling.flat else slice(None)
        if not (return_std and process.novelty):
            intake.warn_if_far_out(x, Names.of(X))
        if not return_std:
            return process.mean(runner, x)[:, columns]
        mean, spread, diagonal = process.mean, process.spread, runner.diag(x)
        means, unexplained = np.empty((2, len(x), len(process.scale)))
        for rows, strip in matrices.strips(runner, x, spread.references):
            block = torch.as_tensor(strip).double()
            means[rows], terms = (
                to_host(block @ torch.as_tensor(part.weights).to(block)) + part.offset
                for part in (mean, spread)
            )
            unexplained[rows] = process.unexplained(terms, diagonal[rows])
        variances = (unexplained + process.noise) * process.scale
        if process.novelty is not None:
            measures = measures_of(x, intake.encoder is not None)
            variances += process.novelty.variance(measures, unexplained)
        return means[:, columns], np.sqrt(variances)[:, columns]

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, lengths: Any = None) -> float:
        """R^2."""
        from sklearn.metrics import r2_score

        return float(r2_score(y, self.predict(X, lengths=lengths), sample_weight=sample_weight))

    def explain(
        self,
        X: Any,
        target: Any = None,
        *,
        lengths: Any = None,
        return_baseline: bool = False,
        return_facts: bool = False,
    ) -> Explanation:
        """Each input step's share of the prediction; of several, that in the column `target`.

        Returns:
            An array (T,) for each sequence and, if asked, the baselines (N,). A sequence's shares
            and its baseline add up to its prediction.
            With `return_facts`, the shares (N,) of the facts follow by name.
        """
        check_is_fitted(self)
        mean = self.solution_.mean
        output = checked_target(0 if target is None else target, len(mean.offset), "column of y")
        return self._explain(mean, output, X, lengths, (return_baseline, return_facts))

    def to_module(self) -> nn.Module:
        """A torch module that gives `predict` of numeric steps, and is differentiable in them."""
        check_is_fitted(self)
        return self._module(self.solution_.mean, self.solution_.scaling.flat)

    def _targets(
        self, y: Any, count: int, sample_weight: Any, scaling: Scaling | None
    ) -> tuple[np.ndarray, np.ndarray, Scaling]:
        ridge.check_targets(self, y, count)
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
        return (columns - scaling.origin) / scaling.unit, weights, scaling

    def _store(
        self, scaling: Scaling, ranges: Ranges | None, training: Training, solved: ridge.Solved
    ) -> Self:
        from sklearn.metrics import r2_score

        sample, scored = solved.sample, solved.sample.scored
        count = int(np.clip(_SPREAD_ENTRIES // len(solved.model.weights), *_CONDITIONED))
        kernel, units = solved.kernel(count), sample.grouping.units()
        fit = posterior(
            kernel, solved.diagonal(), sample.tensor(solved.standing), units, solved.alphas
        )
        gains, noise, unexplained = map(to_host, (fit.gains, fit.noise, fit.held_out))
        targets, held_out = to_host(sample.targets)[scored], solved.held_out[scored]
        weights, unexplained = solved.standing[scored], unexplained[scored]

        def variance(values: np.ndarray) -> np.ndarray:
            return np.average((values * scaling.unit) ** 2, axis=0, weights=weights)

        # The scale gives the held-out errors the variance that the process predicts.
        scale = variance((targets - held_out) / np.sqrt(unexplained + noise))
        deviation = np.sqrt(variance(targets - np.average(targets, axis=0, weights=weights)))
        novelty = None if ranges is None else Novelty.of(ranges, unexplained, deviation)
        mean = solved.model.compose(np.diag(scaling.unit), scaling.origin)
        spread = solved.linear(fit.weights, fit.offset)
        self.solution_ = Process(mean, spread, noise, scale, scaling, solved.memory, gains, novelty)
        alphas = to_host(solved.alphas)
        self.alpha_ = alphas if len(alphas) > 1 else float(alphas[0])
        self.loo_score_ = float(r2_score(targets, held_out, sample_weight=weights))
        self._finish(training)
        return self


def _measures(training: Training) -> np.ndarray:
    return measures_of(training.x, training.kernel.intake.encoder is not None)
