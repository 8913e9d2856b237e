"""`kernel/steps.py` for one ReLU layer that forgets, reads one way and sums its outputs.

The variances of such a network need no exponents of their own, unless the input is enormous.
"""

import math

import numpy as np
import torch
from torch import Tensor

from mask_torch.kernel.backends.fused_cpu.simd import reordered_loop
from mask_torch.sequences.ragged import Ragged

Sigmas = tuple[float, float, float, float]


def step_features(
    x: Ragged, sigmas: Sigmas, mean: bool, dtype: torch.dtype
) -> tuple[Tensor, Tensor, np.ndarray] | None:
    """The features (S, 1, F), the factors (N,) that the omegas lack, and the roots (S,) of q.

    The result is None if a variance overflows.
    """
    values = np.ascontiguousarray(x.values.detach().double().numpy())
    precision = np.float32 if dtype == torch.float32 else np.float64
    features = np.empty((len(values), 3 + values.shape[1]), precision)
    scales, roots = np.empty(len(x)), np.empty(len(values))
    if not _features(values, x.lengths, sigmas, mean, features, scales, roots):
        return None
    return torch.from_numpy(features[:, None]), torch.from_numpy(scales), roots


def gradients(
    weights: Tensor, features: Ragged, roots: np.ndarray, sigmas: Sigmas
) -> tuple[Tensor, Tensor]:
    """Those of (weights * features).sum() in the input (S, m) and the sigmas (4,).

    The factors count as constants, so sigma_v acts through the omegas.
    """
    own, given = (
        np.ascontiguousarray(t.detach().numpy()[:, 0]) for t in (features.values, weights)
    )
    results = np.empty((len(own), own.shape[1] - 3)), np.zeros(4)
    _gradients(given, own, features.lengths, roots, sigmas, *results)
    return torch.from_numpy(results[0]), torch.from_numpy(results[1])


@reordered_loop
def _features(
    values: np.ndarray,
    lengths: np.ndarray,
    sigmas: Sigmas,
    mean: bool,
    features: np.ndarray,
    scales: np.ndarray,
    roots: np.ndarray,
) -> bool:
    sigma_w, sigma_u, sigma_b, sigma_v = sigmas
    first, channels = 0, values.shape[1]
    gain, growth = sigma_u / math.sqrt(channels), sigma_w / math.sqrt(2)
    for owner in range(len(lengths)):
        length, variance, largest = lengths[owner], 0.0, 0.0
        for step in range(length):
            row, squares = np.uint64(first + step), 0.0
            for channel in range(channels):
                squares += values[row, channel] ** 2
            variance = growth * growth * variance + (gain * gain * squares + sigma_b * sigma_b)
            roots[row] = root = math.sqrt(variance)
            largest = max(largest, root)
        if not (variance < 1e300 and largest < 1e150):
            return False
        memory = 0.0
        for step in range(length):
            row = np.uint64(first + step)
            root, inverse = roots[row], 1 / roots[row]
            features[row, 0], features[row, 1] = root / largest, memory * inverse
            features[row, 2] = sigma_b * inverse
            for channel in range(channels):
                features[row, np.uint64(3 + channel)] = values[row, channel] * (gain * inverse)
            memory = growth * root
        scales[owner] = largest / math.sqrt(2) * sigma_v / (length if mean else 1)
        first += length
    return True


@reordered_loop
def _gradients(
    weights: np.ndarray,
    features: np.ndarray,
    lengths: np.ndarray,
    roots: np.ndarray,
    sigmas: Sigmas,
    x_gradient: np.ndarray,
    sigma_gradient: np.ndarray,
) -> None:
    """z is a vector over its length, the root. `along` is the gradient of that root's logarithm."""
    sigma_w, sigma_u, _, sigma_v = sigmas
    gain, end = sigma_u / math.sqrt(x_gradient.shape[1]), 0
    for length in lengths:
        later, end = 0.0, end + length
        for step in range(length):
            row, inward = np.uint64(end - 1 - step), 0.0
            for column in range(1, features.shape[1]):
                inward += weights[row, np.uint64(column)] * features[row, np.uint64(column)]
            omega = weights[row, 0] * features[row, 0]
            along, factor, drive = later + omega - inward, gain / roots[row], 0.0
            for channel in range(x_gradient.shape[1]):
                z = features[row, np.uint64(3 + channel)]
                slope = weights[row, np.uint64(3 + channel)] + along * z
                x_gradient[row, channel] = slope * factor
                drive += slope * z
            later = (weights[row, 1] + along * features[row, 1]) * features[row, 1]
            sigma_gradient[0] += later / max(sigma_w, 1e-300)
            sigma_gradient[1] += drive / max(sigma_u, 1e-300)
            sigma_gradient[2] += (weights[row, 2] + along * features[row, 2]) / roots[row]
            sigma_gradient[3] += omega / sigma_v
