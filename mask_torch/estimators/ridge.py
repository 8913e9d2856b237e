"""Kernel ridge regression, with the penalty chosen by closed-form leave-one-out."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from mask_torch.checks import check_number
from mask_torch.estimators.base import KernelMethod
from mask_torch.estimators.sequence_kernel import SequenceKernel
from mask_torch.estimators.spectrum import Linear, Spectrum, chunks

_PENALTIES = np.logspace(-5, 3, 25)  # relative to the variance in the feature space


class RidgeMethod(KernelMethod):
    """The parameters that the classifier and the regressor share."""

    _copies_of_features = 2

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


class Ridge(NamedTuple):
    alpha: float
    model: Linear
    held_out: np.ndarray  # (N, outputs): each sequence's prediction from all the others
    freedom: np.ndarray  # (N,): one minus the weight of its own target in its fitted value


def checked_penalties(alpha: Any) -> np.ndarray | None:
    if isinstance(alpha, str) and alpha == "auto":
        return None
    candidates = np.ravel(np.asarray(alpha, dtype=object))
    if not len(candidates):
        raise ValueError("alpha must be 'auto', a number or a list of numbers; got an empty list")
    return np.array([check_number("alpha", value, positive=True) for value in candidates])


def solve(spectrum: Spectrum, targets: np.ndarray, penalties: np.ndarray | None) -> Ridge:
    """Fit (N, outputs) targets with an intercept that is not penalised."""
    size, values = len(targets), spectrum.values
    if penalties is None:
        penalties = _PENALTIES * (values.sum() / size or 1)
    mean = targets.mean(axis=0)
    centred = targets - mean
    products = sum(spectrum.scores[rows].T @ centred[rows] for rows in chunks(size))

    def held_out(alphas: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Leave-one-out residuals (rows, alphas, outputs), and the freedom (rows, alphas)."""
        inverse = 1 / (values[:, None] + alphas)
        weights = inverse[:, :, None] * np.asarray(products)[:, None]
        for rows in chunks(size, len(alphas) * targets.shape[1]):
            scores = spectrum.scores[rows].astype(np.float64)
            freedom = np.maximum(1 - 1 / size - scores**2 @ inverse, 1e-12)
            residuals = centred[rows, None] - np.tensordot(scores, weights, 1)
            yield residuals / freedom[:, :, None], freedom

    errors = sum((residuals**2).sum(axis=(0, 2)) for residuals, _ in held_out(penalties))
    best = penalties[np.argmin(errors, keepdims=True)]
    residuals, freedom = (np.concatenate(part)[:, 0] for part in zip(*held_out(best), strict=True))
    model = spectrum.axes.then(products / (values + best)[:, None], mean)
    return Ridge(float(best[0]), model, targets - residuals, freedom)


def check_targets(estimator: Any, y: Any, count: int) -> None:
    if y is None:
        name = type(estimator).__name__
        raise ValueError(f"{name} requires y to be passed, but the target y is None")
    if len(np.atleast_1d(np.asarray(y))) != count:
        raise ValueError(f"there are {count} sequences and {len(np.atleast_1d(y))} values in y")
