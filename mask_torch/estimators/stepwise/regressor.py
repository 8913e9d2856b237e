"""An amount for every step of a recording."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score
from torch import Tensor

from mask_torch.estimators.stepwise.method import StepMethod, coded, step_targets
from mask_torch.estimators.stepwise.training import on_sample
from mask_torch.sequences.data import quote

_LEAST = 0.25  # of the mean error: the smallest that is ever expected
_TOLERATED = 0.1  # of a channel's training range, beyond it
_SPAN = 5  # deviations of the targets, about, that the training range of a channel covers


@dataclass(frozen=True, eq=False)
class Deviation:
    """From the head's second output, a model of the held-out errors' size, to a deviation.

    Attributes:
        least, most: the limits of that output.
        lows, highs: (m,), the channels' training ranges, beyond which the deviation grows.
        spread: the targets' standard deviation.
    """

    least: float
    most: float
    lows: np.ndarray
    highs: np.ndarray
    spread: float

    def __call__(self, expected: np.ndarray, steps: np.ndarray) -> np.ndarray:
        widths, beyond = self.highs - self.lows, np.maximum(self.lows - steps, steps - self.highs)
        moved = (beyond > 1e-6 * abs(self.highs)) * (_TOLERATED + 1 / _SPAN)  # a constant channel
        excess = np.divide(beyond, widths, out=moved, where=widths > 0).max(axis=1) - _TOLERATED
        return np.hypot(expected.clip(self.least, self.most), _SPAN * self.spread * excess.clip(0))


class RNTKStepRegressor(RegressorMixin, StepMethod):
    """Predict an amount at each step of a recording, such as a machine's remaining life.

    X is N recordings of shape (T, m) or (T,), in any numeric form that `RNTK` takes. y and
    `predict` are lists of N arrays (T,). A step whose target is NaN is unlabelled.

    Args:
        causal: use only the steps up to each one, which allows a `stream`.
        step_landmarks, time, facts, wild, missing, channels_first: see docs/steps.md.

    Examples:
        >>> x = np.sin(np.arange(200) / 5)
        >>> model = RNTKStepRegressor(causal=True).fit([x], [x**2])
        >>> round(model.score([-x], [x**2]), 1)
        1.0
    """

    _flat = True

    def fit(self, X: Any, y: Any = None, *, lengths: Any = None, groups: Any = None) -> Self:
        """Learn from the labelled steps: those of y, or else the `step_labels` that X carries.

        Args:
            groups: (N,), such as each recording's machine; by default those that X carries.
        """
        x = self._read(X, lengths, self.causal)
        amounts = _amounts(step_targets(X, y, x.lengths))
        if (labelled := ~np.isnan(amounts)).sum() < 2:
            raise ValueError(f"a regressor needs two labelled steps or more; got {labelled.sum()}")
        origin, spread = float(amounts[labelled].mean()), float(amounts[labelled].std())
        unit = spread or 1.0

        def targets(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            return (amounts[rows, None] - origin) / unit, np.ones(len(rows))

        trained = self._train(X, x, groups, labelled, None, targets)
        fit, sample, _ = trained.solution
        errors, features = (sample.targets - fit.held_out).abs(), sample.features
        sizes, least = on_sample(features @ features.T, errors, sample), _LEAST * errors.mean()
        expected = sizes.held_out.clamp(least, errors.max()).clamp_min(1e-12)
        scale = unit * float((errors / expected).square().mean().sqrt())
        weights = torch.cat([fit.weights * unit, features.T.double() @ sizes.weights * scale], 1)
        offset = torch.cat([fit.offset * unit + origin, sizes.offset * scale])
        self._store(X, lengths, trained, weights, offset)

        values = trained.kernel.cleaned(x, self.wild)[0].values
        least_size, most_size = (scale * float(limit) for limit in expected.aminmax())
        lows, highs = (limit.double().numpy() for limit in values.aminmax(dim=0))
        self.deviation_ = Deviation(least_size, most_size, lows, highs, spread)
        self.loo_score_ = float(r2_score(sample.targets.numpy(), fit.held_out.numpy()))
        return self

    def predict(
        self, X: Any, return_std: bool = False, *, lengths: Any = None
    ) -> list[np.ndarray] | tuple[list[np.ndarray], list[np.ndarray]]:
        """An array (T,) for each recording and, if asked, the standard deviations likewise.

        A deviation is the error that held-out steps like this one had. It grows where a channel
        leaves its training range.
        """
        answers = self._answers(X, lengths, sure=return_std)
        return (answers[0], answers[1]) if return_std else answers[0]

    def score(self, X: Any, y: Any = None, *, lengths: Any = None) -> float:
        """R^2 over all labelled steps."""
        predicted = self._answers(X, lengths, sure=False)[0]
        amounts = _amounts(step_targets(X, y, np.array(list(map(len, predicted)))))
        if not (labelled := ~np.isnan(amounts)).any():
            raise ValueError("no step has a label to score against")
        return float(r2_score(amounts[labelled], np.concatenate(predicted)[labelled]))

    def answers(self, outputs: np.ndarray, steps: Tensor | None) -> tuple[np.ndarray, ...]:
        """:meta private:"""
        if steps is None:
            return (outputs[:, 0].copy(),)
        return outputs[:, 0].copy(), self.deviation_(outputs[:, 1], steps.double().numpy())


def _amounts(labels: np.ndarray) -> np.ndarray:
    """As floats, with NaN for an unlabelled step."""
    if labels.dtype.kind not in "biuf":
        codes, distinct = coded(labels)
        numbers = np.asarray(pd.to_numeric(distinct.astype(object), errors="coerce"), np.float64)
        if (bad := np.isnan(numbers)).any():
            raise ValueError(f"y holds {quote(distinct[bad.argmax()])}, which is not a number")
        labels = np.append(numbers, np.nan)[codes]
    if (abs(amounts := labels.astype(np.float64, copy=False)) > 1e150).any():
        raise ValueError("y holds an infinity, or a number whose square overflows")
    return amounts
