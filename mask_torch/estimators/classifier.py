"""Classification by kernel ridge regression on one column a class."""

from typing import Any, Self

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import assert_all_finite, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from mask_torch.estimators import ridge
from mask_torch.resources import require_memory


class RNTKClassifier(ClassifierMixin, ridge.RidgeMethod):
    """Kernel ridge classification, with probabilities calibrated on leave-one-out scores.

    Args:
        alpha: the penalty, a list of penalties to choose among by leave-one-out error, or "auto"
            for a wide range of them.
        kernel, n_landmarks, random_state, missing, channels_first: see docs/estimators.md.

    Attributes:
        classes_: the labels, sorted.
        alpha_: the chosen penalty.
        loo_score_: the leave-one-out accuracy on the training sequences at that penalty.
    """

    _bytes_a_pair = 44

    def fit(self, X: Any, y: Any, *, lengths: Any = None) -> Self:
        penalties = ridge.checked_penalties(self.alpha)
        fit = self._begin(X, lengths)
        ridge.check_targets(self, y, len(fit.x))
        y = column_or_1d(y, warn=True)
        assert_all_finite(y, input_name="y")
        check_classification_targets(y)
        classes, codes = np.unique(y, return_inverse=True)
        if len(classes) < 2:
            raise ValueError(f"a classifier needs two classes or more; y has one class, {y[0]}")
        what = f"{len(classes):,} classes for {len(y):,} sequences"
        require_memory(48 * len(y) * len(classes), what, "For numeric targets use RNTKRegressor.")
        members = codes[:, None] == np.arange(len(classes))
        found = ridge.solve(fit.space().spectrum(None), 2.0 * members - 1, penalties)
        self.classes_, self.alpha_, self._scores = classes, found.alpha, found.model
        self.loo_score_ = float(np.mean(found.held_out.argmax(axis=1) == codes))
        self._sharpness = _calibrate(found.held_out, members)
        self._finish(fit)
        return self

    def decision_function(self, X: Any, *, lengths: Any = None) -> np.ndarray:
        """A score near 1 for the class and near -1 for the others; for two, the second's alone."""
        scores = self._class_scores(X, lengths)
        return scores[:, 1] if len(self.classes_) == 2 else scores

    def predict(self, X: Any, *, lengths: Any = None) -> np.ndarray:
        best = self._class_scores(X, lengths).argmax(axis=1)
        return self.classes_[best]

    def predict_proba(self, X: Any, *, lengths: Any = None) -> np.ndarray:
        """A column for each of `classes_`."""
        return softmax(self._class_scores(X, lengths) * self._sharpness, axis=1)

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, lengths: Any = None) -> float:
        """The accuracy."""
        predicted = self.predict(X, lengths=lengths)
        return float(accuracy_score(y, predicted, sample_weight=sample_weight))

    def _class_scores(self, X: Any, lengths: Any) -> np.ndarray:
        x = self._read_new(X, lengths)
        return self._scores(self._mixture, x)


def _calibrate(scores: np.ndarray, members: np.ndarray) -> float:
    """The factor on the scores whose softmax fits the classes best.

    As in Platt's method the targets are smoothed, so that a training set without one error does
    not make the model certain.
    """
    size, classes = members.shape
    targets = (members * size + 1 / classes) / (size + 1)

    def loss(log_factor: float) -> float:
        return -float((targets * log_softmax(np.exp(log_factor) * scores, axis=1)).sum())

    return float(np.exp(minimize_scalar(loss, bounds=(-3, 5), method="bounded").x))
