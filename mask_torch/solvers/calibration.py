"""From class scores to probabilities."""

import numpy as np
from scipy.optimize import minimize, minimize_scalar
from scipy.special import log_softmax, softmax

_LOG_FACTORS = (-3, 8)


def sharpness(scores: np.ndarray, members: np.ndarray, weights: np.ndarray, units: int) -> float:
    """The factor on held-out scores (N, classes) whose softmax fits the classes best.

    `units` is the number of independent cases among the N.
    """
    targets = _smoothed(members, units) * weights[:, None]

    def loss(log_factor: float) -> float:
        return -float((targets * log_softmax(np.exp(log_factor) * scores, axis=1)).sum())

    return float(np.exp(minimize_scalar(loss, bounds=_LOG_FACTORS, method="bounded").x))


def sharpness_and_bias(
    scores: np.ndarray, members: np.ndarray, weights: np.ndarray, units: int
) -> tuple[float, np.ndarray]:
    """With a constant for each class too, in the scores' units.

    Ridge regression with a small penalty fits every sequence whatever its weight, so it is this
    constant that moves the boundary towards a class of little weight.
    """
    weights = weights / weights.mean()
    targets = _smoothed(members, units) * weights[:, None]

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        factor, bias = np.exp(point[0]), point[1:]
        logits = factor * scores + bias
        slopes = softmax(logits, axis=1) * weights[:, None] - targets
        value = 0.05 * bias @ bias - (targets * log_softmax(logits, axis=1)).sum()
        return value, np.append(factor * (slopes * scores).sum(), slopes.sum(axis=0) + 0.1 * bias)

    start = np.append(np.log(sharpness(scores, members, weights, units)), np.zeros(scores.shape[1]))
    bounds = [_LOG_FACTORS] + [(None, None)] * scores.shape[1]
    point = minimize(loss, start, jac=True, bounds=bounds, tol=1e-12).x
    return float(np.exp(point[0])), (point[1:] - point[1:].mean()) / np.exp(point[0])


def _smoothed(members: np.ndarray, units: int) -> np.ndarray:
    """As in Platt's method, so that a training set without one error gives no certainty."""
    return (members * units + 1 / members.shape[1]) / (units + 1)
