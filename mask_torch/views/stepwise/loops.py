"""Fused loops for `stretch.py` and `terms.py`, whose torch ops are their definitions.

A row's result has the same bits wherever it stands, which a BLAS product does not promise.
"""

import math

import numpy as np

from mask_torch.kernel.backends.fused_cpu.memory import (
    full,
    load,
    load_span,
    span_width,
    store_span,
)
from mask_torch.kernel.backends.fused_cpu.rows import STRIP, Panel, memoryless, next_strip, panel_of
from mask_torch.kernel.backends.fused_cpu.simd import LANES, compiled_loop, inlined, reordered_loop
from mask_torch.kernel.landmarks import Landmarks


class SingleSteps:
    """The cells of single steps with the landmarks of one ReLU layer without memory.

    `Landmarks.respond` gives the same as sums, at a cost for each sequence and for each call.
    """

    def __init__(self, landmarks: Landmarks) -> None:
        self._panel, self._count = panel_of(landmarks.steps.values[:, 0].numpy()), len(landmarks)
        self._sigmas = landmarks.network.sigma_values()

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        """From inputs (n, d) in float64 to cells (n, M)."""
        (features, width), dtype = self._panel.rows.shape, self._panel.rows.dtype
        steps = np.zeros((max(len(inputs), STRIP), features), dtype)
        cells, strip = np.empty((len(inputs), width), dtype), np.empty((STRIP, width), dtype)
        _directions(inputs, self._sigmas, steps)
        _cells(steps, self._panel, strip, strip.reshape(STRIP, -1, LANES), cells)
        return cells[:, : self._count]


@reordered_loop
def _directions(inputs: np.ndarray, sigmas: tuple[float, ...], steps: np.ndarray) -> None:
    """The step features of `kernel/steps.py`, each with its whole omega."""
    _, sigma_u, sigma_b, sigma_v = sigmas
    gain = sigma_u / math.sqrt(inputs.shape[1])
    for row in range(len(inputs)):
        squares = 0.0
        for column in range(inputs.shape[1]):
            squares += inputs[row, column] ** 2
        root = math.sqrt(gain * gain * squares + sigma_b * sigma_b)
        steps[row, 0], steps[row, 2] = sigma_v * root / math.sqrt(2), sigma_b / root
        for column in range(inputs.shape[1]):
            steps[row, np.uint64(3 + column)] = inputs[row, column] * (gain / root)


@compiled_loop
def _cells(
    x: np.ndarray, y: Panel, products: np.ndarray, tiles: np.ndarray, result: np.ndarray
) -> None:
    rows, near, top = y.rows, full(x, y.near), -STRIP
    for t in range(len(result)):
        top = next_strip(x, t, top, y, tiles)
        for j in range(0, rows.shape[1], span_width(x)):
            k = memoryless(x, t, rows, j, load_span(products, t - top, j), near)[0]
            store_span(result, t, j, k * load(x, t, 0) * load_span(rows, 0, j))


@compiled_loop
def leaky_means(
    values: np.ndarray,
    decays: np.ndarray,
    slots: np.ndarray,
    causal: bool,
    state: np.ndarray,
    result: np.ndarray,
) -> None:
    """Run the sums `state` (K, c + 1) over values (n, K or 1, c). The last column sums ones.

    Step t goes to row slots[t] of the result (rows, K, c + 1), unless that is negative. Without
    `causal` the sums run backward too, and the state that is left has no meaning.
    """
    width, shared = values.shape[2], values.shape[1] == 1
    for step in range(len(values)):
        for k in range(len(state)):
            sums, own, decay = state[k], values[step, 0 if shared else k], decays[step, k]
            for column in range(width):
                sums[column] = decay * sums[column] + own[column]
            sums[width] = decay * sums[width] + 1
            if slots[step] >= 0:
                _scaled(sums, 1 / sums[width] if causal else 1.0, result[slots[step], k])
    for step in range(-1 if causal else len(values) - 1, -1, -1):
        for k in range(len(state)):
            sums, own, decay = state[k], values[step, 0 if shared else k], decays[step, k]
            if step == len(values) - 1:
                _scaled(sums, 0.0, sums)
            if slots[step] >= 0:
                total = result[slots[step], k]
                factor = 1 / (total[width] + sums[width])
                for column in range(width):
                    total[column] = (total[column] + sums[column]) * factor
            for column in range(width):
                sums[column] = decay * (sums[column] + own[column])
            sums[width] = decay * (sums[width] + 1)


@inlined
def _scaled(source: np.ndarray, factor: float, target: np.ndarray) -> None:
    for column in range(len(source)):
        target[column] = source[column] * factor


@reordered_loop
def products(rows: np.ndarray, weights: np.ndarray, result: np.ndarray) -> None:
    """rows @ weights.T, in float64."""
    for row in range(len(rows)):
        for output in range(len(weights)):
            total = 0.0
            for column in range(rows.shape[1]):
                total += rows[row, column] * weights[output, column]
            result[row, output] = total
