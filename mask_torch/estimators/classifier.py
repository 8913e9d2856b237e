"""Classification by kernel ridge regression on one column a class."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.base import ClassifierMixin
from sklearn.utils import assert_all_finite, column_or_1d
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted
from torch import nn

from mask_torch.checks import check_number
from mask_torch.compute.linear import Linear
from mask_torch.estimators.core import ridge
from mask_torch.estimators.core.method import Explanation, opened
from mask_torch.estimators.core.reading import Raw
from mask_torch.estimators.core.training import Footprint, Training
from mask_torch.estimators.sequence_kernel import SequenceKernel
from mask_torch.resources import require_memory
from mask_torch.sequences.ragged import to_host
from mask_torch.solvers import calibration


@dataclass(frozen=True, eq=False)
class ClassScores:
    scores: Linear
    sharpness: float  # their factor in the softmax
    memory: ridge.Memory
    corrects_drift: bool = True  # false in a model from format 2, which goes on as it began


class RNTKClassifier(ClassifierMixin, ridge.RidgeMethod):
    """Kernel ridge classification, with probabilities calibrated on held-out scores.

    Each class has a column of targets, 1 for its members and -1 for the rest. The probabilities
    hold for the class frequencies of the training data *after weighting*: with
    `class_weight="balanced"`, for a world in which all classes are equally common.

    X is N sequences of shape (T, m) or (T,), each with its own T, in any form that `RNTK` takes.
    y and `predict` are (N,), and `predict_proba` is (N, classes).

    Args:
        alpha: the penalty, a list of penalties to choose among by held-out error, or "auto"
            for a wide range of them.
        class_weight: None, "balanced", or a dict from classes to weights.
        kernel, n_landmarks, random_state, missing, channels_first: see docs/estimators.md.

    Attributes:
        classes_: the labels, sorted.
        alpha_: the penalty in use.
        loo_score_: the weighted accuracy at that penalty, with each group, or each sequence that
            is in none, left out in turn. On features it is measured on a sample of about 1,024.
        loo_balanced_score_: the same with all classes counting alike, which is their mean recall.
            It is None in a model that release 0.1 saved.

    Examples:
        >>> X = [np.sin(np.arange(n) / p + n / 7) for p in (1, 6) for n in (40, 50, 60)]
        >>> model = RNTKClassifier().fit(X, ["fast"] * 3 + ["slow"] * 3)
        >>> model.predict([np.sin(np.arange(45) / 5)]).tolist()
        ['slow']
    """

    _footprint = Footprint(44, 2)
    _classifies = True

    def __init__(
        self,
        *,
        kernel: SequenceKernel | None = None,
        alpha: Any = "auto",
        class_weight: dict[Any, float] | str | None = None,
        n_landmarks: int | str | None = "auto",
        random_state: Any = 0,
        missing: str = "error",
        channels_first: bool = False,
    ) -> None:
        super().__init__(kernel, n_landmarks, random_state, missing, channels_first)
        self.alpha, self.class_weight = alpha, class_weight

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, lengths: Any = None, groups: Any = None
    ) -> Self:
        """Learn the kernel and the classes.

        Args:
            sample_weight: (N,), which multiplies each sequence's squared error, as does its class's
                weight.
            groups: (N,), such as each sequence's person; by default those that X carries. A group
                is held out whole, and so are copies and overlapping windows.
        """
        raw = self._read(X, lengths, y=y)
        y = self._labels(y, raw)
        classes = np.unique(y)
        examples = ridge.Examples.of(X, raw, *self._targets(y, classes, sample_weight), groups)
        return self._store(classes, *self._solve(examples, classes))

    def partial_fit(
        self,
        X: Any,
        y: Any,
        classes: Any = None,
        sample_weight: Any = None,
        *,
        lengths: Any = None,
        groups: Any = None,
    ) -> Self:
        """Learn from more sequences, in bounded memory. The first call needs all the `classes`.

        That call also fits the kernel, unless `kernel` is fitted already. A group keeps its name
        from call to call.
        """
        known = getattr(self, "classes_", None)
        if classes is None and known is None:
            raise ValueError("classes must be passed on the first call to partial_fit")
        classes = known if classes is None else np.unique(classes)
        if known is not None and not np.array_equal(classes, known):
            raise ValueError(f"classes={classes} is not the same as on the last call, {known}")
        if isinstance(self.class_weight, str) and self.class_weight == "balanced":
            raise ValueError(
                "class_weight='balanced' needs all the labels at once: give partial_fit a dict, "
                "such as one from sklearn.utils.class_weight.compute_class_weight"
            )
        raw = self._read_more(X, lengths, y)
        targets, weights = self._targets(self._labels(y, raw), classes, sample_weight)
        examples = ridge.Examples.of(X, raw, targets, weights, groups)
        corrects_drift = known is None or self.solution_.corrects_drift
        return self._store(classes, *self._solve_more(examples, classes), corrects_drift)

    def decision_function(self, X: Any, *, lengths: Any = None) -> np.ndarray:
        """A score near 1 for the class and near -1 for the others; for two, the second's alone."""
        scores = self._class_scores(X, lengths)
        return scores[:, 1] if len(self.classes_) == 2 else scores

    def predict(self, X: Any, *, lengths: Any = None) -> np.ndarray:
        """The class with the highest score."""
        best = self._class_scores(X, lengths).argmax(axis=1)
        return self.classes_[best]

    def predict_proba(self, X: Any, *, lengths: Any = None) -> np.ndarray:
        """A column for each of `classes_`."""
        return softmax(self._class_scores(X, lengths) * self.solution_.sharpness, axis=1)

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, lengths: Any = None) -> float:
        """The accuracy."""
        from sklearn.metrics import accuracy_score

        predicted = self.predict(X, lengths=lengths)
        return float(accuracy_score(y, predicted, sample_weight=sample_weight))

    def explain(
        self,
        X: Any,
        target: Any = None,
        *,
        lengths: Any = None,
        return_baseline: bool = False,
        return_facts: bool = False,
    ) -> Explanation:
        """Each input step's share of the score of the class `target`, the predicted one by default.

        Returns:
            An array (T,) for each sequence and, if asked, the baselines (N,). A sequence's shares
            and its baseline add up to the score. Of two classes, the first has minus the second's.
            With `return_facts`, the shares (N,) of the facts follow by name.
        """
        check_is_fitted(self)
        if target is not None and target not in (classes := self.classes_.tolist()):
            raise ValueError(f"target must be one of the classes, {self.classes_}; got {target!r}")
        output = None if target is None else classes.index(target)
        return self._explain(
            self.solution_.scores, output, X, lengths, (return_baseline, return_facts)
        )

    def to_module(self) -> nn.Module:
        """A torch module from numeric steps to logits, whose softmax is `predict_proba`."""
        check_is_fitted(self)
        scores, factor = self.solution_.scores, self.solution_.sharpness
        return self._module(
            Linear(scores.references, scores.weights * factor, scores.offset * factor)
        )

    def _class_scores(self, X: Any, lengths: Any) -> np.ndarray:
        runner, x = opened(self, X, lengths)
        return self.solution_.scores(runner, x)

    def _labels(self, y: Any, raw: Raw) -> np.ndarray:
        ridge.check_targets(self, y, len(raw.x))
        given = np.asarray(y, dtype=object).ravel()  # as text, a NaN would read "nan"
        absent = pd.isna(given)
        absent[~absent] = [isinstance(label, str) and not label.strip() for label in given[~absent]]
        y = column_or_1d(y, warn=True)
        if absent.any():
            raise ValueError(
                f"{raw.names.sequence(absent.argmax())} has no label ({absent.sum():,} in all): y "
                'holds NaN, None or "" there. Leave such sequences out, or label them'
            )
        assert_all_finite(y, input_name="y")
        check_classification_targets(y)
        return y

    def _targets(
        self, y: np.ndarray, classes: np.ndarray, sample_weight: Any
    ) -> tuple[np.ndarray, np.ndarray]:
        if len(classes) < 2:
            raise ValueError(f"a classifier needs two classes or more; y has one class, {y[0]}")
        if len(unknown := np.setdiff1d(y, classes)):
            raise ValueError(f"y has the label {unknown[0]}, which is not among classes={classes}")
        what = f"{len(classes):,} classes for {len(y):,} sequences"
        require_memory(48 * len(y) * len(classes), what, "For numeric targets use RNTKRegressor.")
        codes, weights = np.searchsorted(classes, y), ridge.checked_weights(sample_weight, len(y))
        if isinstance(self.class_weight, dict):
            factors = compute_class_weight(self.class_weight, classes=classes, y=y)
            weights = weights * np.array([check_number("class_weight", f) for f in factors])[codes]
        elif self.class_weight == "balanced":
            totals = np.bincount(codes, weights)
            weights = weights * totals.mean() / np.where(totals, totals, 1)[codes]
        elif self.class_weight is not None:
            given = self.class_weight
            raise ValueError(f"class_weight must be None, 'balanced' or a dict; got {given!r}")
        targets = np.full((len(y), len(classes)), -1, np.int8)
        targets[np.arange(len(y)), codes] = 1
        return targets, weights

    def _store(
        self,
        classes: np.ndarray,
        training: Training,
        solved: ridge.Solved,
        corrects_drift: bool = True,
    ) -> Self:
        sample, scored = solved.sample, solved.sample.scored
        members, weights = to_host(sample.targets)[scored] > 0, solved.standing[scored]
        # Holding a sequence out makes its class rarer, which would count against that class.
        held_out = (solved.held_out - corrects_drift * solved.drift)[scored]
        units = len(np.unique(sample.parts))
        if np.ptp(sample.weights) > 1e-9 * sample.weights.max():
            sharpness, bias = calibration.sharpness_and_bias(held_out, members, weights, units)
        else:
            sharpness = calibration.sharpness(held_out, members, np.ones(len(weights)), units)
            bias = np.zeros(len(classes))
        right = (held_out + bias).argmax(axis=1) == members.argmax(axis=1)
        scores = Linear(solved.model.references, solved.model.weights, solved.model.offset + bias)
        self.solution_ = ClassScores(scores, sharpness, solved.memory, corrects_drift)
        self.classes_, self.alpha_ = classes, float(solved.alphas[0])
        self.loo_score_ = float(np.average(right, weights=weights))
        totals = weights @ members
        self.loo_balanced_score_ = float(
            np.mean(((weights * right) @ members)[totals > 0] / totals[totals > 0])
        )
        self._finish(training)
        return self
