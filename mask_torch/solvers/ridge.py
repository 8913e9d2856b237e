"""Kernel ridge regression, with the penalty chosen by closed-form leave-one-out."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mask_torch.solvers.spectrum import Spectrum, chunks

_PENALTIES = np.logspace(-5, 3, 25)  # relative to the variance in the feature space


class Ridge(NamedTuple):
    """A row of the input has the prediction row @ weights + offset."""

    alpha: float
    weights: np.ndarray
    offset: np.ndarray
    held_out: np.ndarray  # (N, outputs): each sequence's prediction from all the others
    freedom: np.ndarray  # (N,): one minus the weight of its own target in its fitted value


def solve(
    spectrum: Spectrum, targets: np.ndarray, weights: np.ndarray, penalties: np.ndarray | None
) -> Ridge:
    """Fit (N, outputs) targets with an intercept that is not penalised."""
    size, values, total = len(targets), spectrum.values, weights.sum()
    if penalties is None:
        penalties = _PENALTIES * (values.sum() / size or 1)
    mean = weights @ targets / total
    centred = targets - mean
    parts = (
        spectrum.scores[rows].T @ (weights[rows, None] * centred[rows]) for rows in chunks(size)
    )
    products = np.asarray(sum(parts))

    def held_out(alpha: float) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Leave-one-out residuals (rows, outputs), and the freedom (rows,)."""
        inverse = 1 / (values + alpha)
        for rows in chunks(size, targets.shape[1]):
            scores = spectrum.scores[rows].astype(np.float64, copy=False)
            leverage = 1 / total + np.einsum("na,na,a->n", scores, scores, inverse)
            freedom = np.maximum(1 - weights[rows] * leverage, 1e-12)
            yield (
                (centred[rows] - scores @ (inverse[:, None] * products)) / freedom[:, None],
                freedom,
            )

    def error(alpha: float) -> float:
        return weights @ np.concatenate([(part**2).sum(axis=1) for part, _ in held_out(alpha)])

    best = float(min(penalties, key=error))
    residuals, freedom = map(np.concatenate, zip(*held_out(best), strict=True))
    along = products / (values + best)[:, None]
    offset = spectrum.offset @ along + mean
    return Ridge(best, spectrum.axes @ along, offset, targets - residuals, freedom)


class Variance(NamedTuple):
    """With v = row @ weights + offset: scale * max(noise, K(x, x) + v[0] - |v[1:]|^2)."""

    weights: np.ndarray
    offset: np.ndarray
    noise: float
    scale: np.ndarray  # (outputs,)


def variance(
    spectrum: Spectrum, found: Ridge, errors: np.ndarray, weights: np.ndarray, own: float
) -> Variance:
    """Ridge is the mean of a Gaussian process with noise alpha, up to a scale of the variance.

    The scale is set so that the held-out `errors` have the variance that the process predicts.
    `own` is the mean of K(x, x).
    """
    total, values = weights.sum(), spectrum.values
    beyond_landmarks = max(0, own - spectrum.mean_square - values.sum() / total)
    predicted = found.alpha * (1 + (1 / found.freedom - 1) / weights) + beyond_landmarks
    shrink = np.sqrt(values / (values + found.alpha))
    noise = found.alpha * (1 + 1 / total)
    return Variance(
        np.column_stack([-2 * spectrum.mean, spectrum.axes * shrink]),
        np.concatenate([[spectrum.mean_square + noise], spectrum.offset * shrink]),
        noise,
        weights @ (errors**2 / predicted[:, None]) / total,
    )
