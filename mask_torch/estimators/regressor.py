"""Kernel ridge regression, with the uncertainty of the matching Gaussian process."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import check_array

from mask_torch.estimators import matrices, ridge
from mask_torch.estimators.spectrum import Linear, Spectrum


@dataclass
class Variance:
    """scale * (K(x, x) + linear(x)[0] - |linear(x)[1:]|^2), and no less than scale * noise."""

    linear: Linear
    noise: float
    scale: np.ndarray  # (outputs,)


class RNTKRegressor(MultiOutputMixin, RegressorMixin, ridge.RidgeMethod):
    """Kernel ridge regression on one target or several.

    Args:
        alpha: the penalty, a list of penalties to choose among by leave-one-out error, or "auto"
            for a wide range of them.
        kernel, n_landmarks, random_state, missing, channels_first: see docs/estimators.md.

    Attributes:
        alpha_: the chosen penalty.
        loo_score_: the leave-one-out R^2 on the training sequences at that penalty.
    """

    _bytes_a_pair = 52

    def fit(self, X: Any, y: Any, *, lengths: Any = None) -> Self:
        penalties = ridge.checked_penalties(self.alpha)
        fit = self._begin(X, lengths)
        ridge.check_targets(self, y, len(fit.x))
        y = check_array(y, ensure_2d=False, dtype=np.float64, input_name="y")
        if len(y) < 2:
            raise ValueError("a regressor needs two sequences or more; got 1 sample")
        if abs(y).max() > 1e150:
            raise ValueError(f"y reaches {abs(y).max():.0e}, whose square overflows: rescale it")
        # Each target has the same say in the penalty, whatever its units.
        units = np.atleast_1d(np.where(y.std(axis=0) > 0, y.std(axis=0), 1))
        targets = y.reshape(len(y), -1) / units
        spectrum = fit.space().spectrum(None)
        found = ridge.solve(spectrum, targets, penalties)
        own = fit.kernel._mixture.diag(fit.x).mean()
        self._variance = _variance(spectrum, found, (targets - found.held_out) * units, own)
        self._mean, self._flat = found.model.then(np.diag(units)), y.ndim == 1
        self.alpha_, self.loo_score_ = found.alpha, float(r2_score(targets, found.held_out))
        self._finish(fit)
        return self

    def predict(
        self, X: Any, return_std: bool = False, *, lengths: Any = None
    ) -> np.ndarray | tuple[np.ndarray, np.ndarray]:
        """The prediction and, if asked, the standard deviation of a new target around it."""
        x, mixture = self._read_new(X, lengths), self._mixture
        columns = 0 if self._flat else slice(None)
        if not return_std:
            return self._mean(mixture, x)[:, columns]
        linear, means, variances = self._variance.linear, [], mixture.diag(x)
        for rows, block in matrices.strips(mixture, x, linear.references):
            means.append(block @ self._mean.weights + self._mean.offset)
            terms = block @ linear.weights + linear.offset
            variances[rows] += terms[:, 0] - (terms[:, 1:] ** 2).sum(axis=1)
        variances = np.maximum(variances, self._variance.noise)[:, None] * self._variance.scale
        return np.concatenate(means)[:, columns], np.sqrt(variances)[:, columns]

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, lengths: Any = None) -> float:
        """R^2."""
        return float(r2_score(y, self.predict(X, lengths=lengths), sample_weight=sample_weight))


def _variance(spectrum: Spectrum, found: ridge.Ridge, errors: np.ndarray, own: float) -> Variance:
    """Ridge is the mean of a Gaussian process with noise alpha, up to a scale of the variance.

    The scale is set so that the leave-one-out errors have the variance that the process predicts.
    """
    size, values, axes = len(errors), spectrum.values, spectrum.axes
    beyond_landmarks = max(0, own - spectrum.mean_square - values.sum() / size)
    predicted = found.alpha / found.freedom + beyond_landmarks
    shrink = np.sqrt(values / (values + found.alpha))
    noise = found.alpha * (1 + 1 / size)
    linear = Linear(
        axes.references,
        np.column_stack([-2 * spectrum.mean, axes.weights * shrink]),
        np.concatenate([[spectrum.mean_square + noise], axes.offset * shrink]),
    )
    return Variance(linear, noise, (errors**2 / predicted[:, None]).mean(axis=0))
