"""A class for every step of a recording."""

from typing import Any, Self

import numpy as np
import torch
from scipy.special import softmax
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import type_of_target
from torch import Tensor

from mask_torch.checks import check_number
from mask_torch.estimators.stepwise.method import StepMethod, coded, step_targets
from mask_torch.sequences.data import listing
from mask_torch.solvers import calibration

_MOST_CLASSES = 1000


class RNTKStepClassifier(ClassifierMixin, StepMethod):
    """Label each step of a recording, with probabilities calibrated on held-out steps.

    X is N recordings of shape (T, m) or (T,), in any numeric form that `RNTK` takes. y and
    `predict` are lists of N arrays (T,). A step whose label is "", None or NaN is unlabelled.

    Args:
        causal: use only the steps up to each one, which allows a `stream`.
        class_weight: None, "balanced", or a dict from classes to weights.
        step_landmarks, time, facts, wild, missing, channels_first: see docs/steps.md.

    Attributes:
        classes_: the labels, sorted.

    Examples:
        >>> labels = np.tile(np.repeat(["slow", "fast"], 40), 3)
        >>> x = np.sin(np.cumsum(np.where(labels == "fast", 1.5, 0.3)))
        >>> model = RNTKStepClassifier().fit([x], [labels])
        >>> model.predict([x])[0][[20, 60]].tolist()
        ['slow', 'fast']
    """

    _flat = False

    def __init__(
        self,
        *,
        causal: bool = False,
        class_weight: dict[Any, float] | str | None = None,
        step_landmarks: int | str = "auto",
        time: str = "auto",
        facts: str | tuple[str, ...] = (),
        wild: str = "clip",
        missing: str = "error",
        channels_first: bool = False,
    ) -> None:
        super().__init__(
            causal=causal,
            step_landmarks=step_landmarks,
            time=time,
            facts=facts,
            wild=wild,
            missing=missing,
            channels_first=channels_first,
        )
        self.class_weight = class_weight

    def fit(self, X: Any, y: Any = None, *, lengths: Any = None, groups: Any = None) -> Self:
        """Learn from the labelled steps: those of y, or else the `step_labels` that X carries.

        Args:
            groups: (N,), such as each recording's person; by default those that X carries.
        """
        x = self._read(X, lengths, self.causal)
        codes, distinct = coded(step_targets(X, y, x.lengths))
        if len(distinct) < 2:
            raise ValueError(f"a classifier needs two classes or more; y has {len(distinct)}")
        if len(distinct) > _MOST_CLASSES or type_of_target(distinct[:20]) == "continuous":
            raise ValueError(
                f"y has {len(distinct):,} distinct labels, such as {distinct[0]}: classes are text "
                f"or whole numbers, {_MOST_CLASSES:,} at most. For amounts use RNTKStepRegressor"
            )
        classes, places = np.unique(distinct, return_inverse=True)
        labelled, codes = codes >= 0, places.astype(np.int32)[codes]
        factors = self._factors(classes, np.bincount(codes[labelled]))

        def targets(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            members = codes[rows, None] == np.arange(len(classes))
            return 2 * members.astype(np.int8) - 1, factors[codes[rows]]

        trained = self._train(X, x, groups, labelled, codes, targets)
        fit, sample, standing = trained.solution
        members, scores = sample.targets.numpy() > 0, (fit.held_out - fit.drift).numpy()
        sharpness, bias = calibration.sharpness_and_bias(scores, members, standing, len(sample))
        right = (scores + bias).argmax(axis=1) == members.argmax(axis=1)
        offset = fit.offset + torch.as_tensor(bias)
        self._store(X, lengths, trained, fit.weights * sharpness, offset * sharpness)
        self.classes_, self.loo_score_ = classes, float(np.average(right, weights=standing))
        return self

    def predict(self, X: Any, *, lengths: Any = None) -> list[np.ndarray]:
        """The likeliest class of each step: an array (T,) for each recording."""
        return self._answers(X, lengths, sure=False)[0]

    def predict_proba(self, X: Any, *, lengths: Any = None) -> list[np.ndarray]:
        """An array (T, classes) for each recording, with a column for each of `classes_`."""
        return self._answers(X, lengths, sure=True)[1]

    def score(self, X: Any, y: Any = None, *, lengths: Any = None) -> float:
        """The accuracy over all labelled steps."""
        predicted = self.predict(X, lengths=lengths)
        codes, distinct = coded(step_targets(X, y, np.array(list(map(len, predicted)))))
        if not len(distinct):
            raise ValueError("no step has a label to score against")
        return float(np.mean((distinct[codes] == np.concatenate(predicted))[codes >= 0]))

    def answers(self, outputs: np.ndarray, steps: Tensor | None) -> tuple[np.ndarray, ...]:
        """:meta private:"""
        predicted = self.classes_[outputs.argmax(axis=1)]
        return (predicted,) if steps is None else (predicted, softmax(outputs, axis=1))

    def _factors(self, classes: np.ndarray, counts: np.ndarray) -> np.ndarray:
        given, names = self.class_weight, classes.tolist()
        if given is None or given == "balanced":
            return np.ones(len(counts)) if given is None else counts.mean() / counts
        if not isinstance(given, dict) or given.keys() - set(names):
            raise ValueError(
                f"class_weight must be None, 'balanced' or a dict from some of the classes, "
                f"{listing(names)}; got {given!r}"
            )
        return np.array(
            [check_number("class_weight", given.get(n, 1), positive=True) for n in names]
        )
