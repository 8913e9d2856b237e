"""The views' hot steps as fused loops, for a CPU and input that needs no gradient.

The torch ops in `batch.py`, `level.py` and `patch.py` are their definitions.
"""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mask_torch.kernel.backends.fused_cpu.rows import STRIP, blocks_of, fill_products
from mask_torch.kernel.backends.fused_cpu.simd import LANES, compiled_loop, reordered_loop


def centred(values: Tensor, lengths: np.ndarray) -> tuple[Tensor, Tensor]:
    results = np.empty(values.shape), np.zeros((len(lengths), values.shape[1]))
    _centre(_array(values), lengths, *results)
    return torch.from_numpy(results[0]), torch.from_numpy(results[1])


def mean_squares(values: Tensor, lengths: np.ndarray, unit: Tensor) -> Tensor:
    result = np.empty((len(lengths), 1))
    _mean_squares(_array(values), lengths, 1 / _array(unit, values.shape[1]), result)
    return torch.from_numpy(result)


def resampled(values: Tensor, lengths: np.ndarray, spans: np.ndarray) -> Tensor:
    result = np.zeros((spans.sum(), values.shape[1]))
    _resample(_array(values), lengths, spans, result)
    return torch.from_numpy(result)


def levels(
    values: Tensor, lengths: np.ndarray, shift: Tensor, gains: Tensor, clock: float
) -> Tensor:
    """See `level.py`. `shift` is (N, m), and `gains` (N, m) or with differences (N, 2 m)."""
    result = np.empty((len(values), gains.shape[1] + (clock > 0)))
    assert shift.shape == (len(lengths), values.shape[1]) and gains.shape[1] % shift.shape[1] == 0
    _levels(_array(values), lengths, _array(shift), _array(gains), clock, result)
    return torch.from_numpy(result)


def patches(
    values: Tensor, lengths: np.ndarray, view: Any, size: int, precision: torch.dtype
) -> Tensor | None:
    """The `size` steps of a `PatchView`, or None if they overflow the precision."""
    whitening, dtype = _array(view.whitening), np.dtype(f"float{8 * precision.itemsize}")
    inputs, axes = whitening.shape
    assert inputs == view.width * values.shape[1]
    largest = max(whitening.max(), -whitening.min()) or 1.0
    matrix = np.zeros((inputs, -(-axes // LANES) * LANES), dtype)
    # The loop puts a patch's channels side by side, and the view has its steps so.
    matrix[:, :axes] = (
        whitening.reshape(-1, view.width, axes).swapaxes(0, 1).reshape(-1, axes) / largest
    )
    gains, result = largest / _array(view.unit, values.shape[1]), np.empty((size, axes))
    products = np.empty((STRIP, matrix.shape[1] // LANES, LANES), dtype)
    room = np.zeros((STRIP, inputs), dtype), products, products.reshape(STRIP, -1)
    shape, floor = (view.width, view.dilation, view.stride), view.floor or 0.0
    fits = _patches(_array(values), lengths, shape, gains, blocks_of(matrix), floor, *room, result)
    return torch.from_numpy(result) if fits else None


def _array(tensor: Tensor, size: int | None = None) -> np.ndarray:
    """The loops check no index, so a vector's `size` is checked here."""
    array = np.ascontiguousarray(tensor.detach().numpy(), np.float64)
    return array if size is None else array.reshape(size)


@compiled_loop
def _centre(values: np.ndarray, lengths: np.ndarray, result: np.ndarray, means: np.ndarray) -> None:
    first = 0
    for owner in range(len(lengths)):
        end = first + lengths[owner]
        for row in range(np.uint64(first), np.uint64(end)):
            for channel in range(values.shape[1]):
                result[row, channel] = change = values[row, channel] - values[first, channel]
                means[owner, channel] += change
        for channel in range(values.shape[1]):
            means[owner, channel] /= lengths[owner]
        for row in range(np.uint64(first), np.uint64(end)):
            for channel in range(values.shape[1]):
                result[row, channel] -= means[owner, channel]
        for channel in range(values.shape[1]):
            means[owner, channel] += values[first, channel]
        first = end


@reordered_loop
def _mean_squares(
    values: np.ndarray, lengths: np.ndarray, gains: np.ndarray, result: np.ndarray
) -> None:
    first = 0
    for owner in range(len(lengths)):
        total, end = 0.0, first + lengths[owner]
        for row in range(np.uint64(first), np.uint64(end)):
            for channel in range(values.shape[1]):
                scaled = values[row, channel] * gains[channel]
                total += scaled * scaled
        result[owner, 0], first = total / (lengths[owner] * values.shape[1]), end


@compiled_loop
def _resample(
    values: np.ndarray, lengths: np.ndarray, spans: np.ndarray, result: np.ndarray
) -> None:
    """In units in which a step is `spans` long and a span `lengths`, all edges are whole."""
    row, target = np.uint64(0), np.uint64(0)
    for owner in range(len(lengths)):
        step, span = spans[owner], lengths[owner]
        place, step_end, span_end, unit = 0, step, span, 1 / span
        while place < step * span:
            end = min(step_end, span_end)
            for channel in range(values.shape[1]):
                result[target, channel] += (end - place) * unit * values[row, channel]
            place = end
            if end == step_end:
                row, step_end = row + np.uint64(1), step_end + step
            if end == span_end:
                target, span_end = target + np.uint64(1), span_end + span


@compiled_loop
def _levels(
    values: np.ndarray,
    lengths: np.ndarray,
    shift: np.ndarray,
    gains: np.ndarray,
    clock: float,
    result: np.ndarray,
) -> None:
    first, channels = 0, values.shape[1]
    for owner in range(len(lengths)):
        last = lengths[owner] - 1
        slope = clock / max(last, 1)
        for step in range(last + 1):
            row, before = np.uint64(first + step), np.uint64(first + max(step - 1, 0))
            for channel in range(channels):
                level = values[row, channel] + shift[owner, channel]
                result[row, channel] = level * gains[owner, channel]
            for channel in range(min(channels, gains.shape[1] - channels)):
                column = np.uint64(channels + channel)
                change = values[row, channel] - values[before, channel]
                result[row, column] = change * gains[owner, column]
            if clock:
                result[row, np.uint64(gains.shape[1])] = (2 * step - last) * slope
        first += last + 1


@compiled_loop
def _patches(
    values: np.ndarray,
    lengths: np.ndarray,
    shape: tuple[int, int, int],
    gains: np.ndarray,
    blocks: np.ndarray,
    floor: float,
    strip: np.ndarray,
    tiles: np.ndarray,
    products: np.ndarray,
    result: np.ndarray,
) -> bool:
    """Whitening removes a patch's mean, so its middle value can go first and spare the digits."""
    width, dilation, stride = shape
    first, done, filled, channels, axes = 0, 0, 0, values.shape[1], result.shape[1]
    for length in lengths:
        for centre in range((length - 1) % stride // 2, length, stride):
            middle, place = np.uint64(first + centre), np.uint64(filled)
            for tap in range(width):
                step = centre + (tap - width // 2) * dilation
                row = np.uint64(first + min(max(step, 0), length - 1))
                if channels == 1:  # a loop of one turn would take most of the time
                    strip[place, tap] = (values[row, 0] - values[middle, 0]) * gains[0]
                    continue
                for channel in range(channels):
                    change = values[row, channel] - values[middle, channel]
                    strip[place, np.uint64(tap * channels + channel)] = change * gains[channel]
            filled += 1
            if filled < STRIP and done + filled < len(result):
                continue
            fill_products(strip, 0, blocks, 0, tiles)
            for patch in range(filled):
                squares = 0.0
                for axis in range(axes):
                    squares += np.float64(products[patch, axis]) ** 2
                if not squares < 1e300:
                    return False
                factor = 1 / math.sqrt(squares / axes + floor) if floor else 1.0
                for axis in range(axes):
                    result[np.uint64(done + patch), axis] = products[patch, axis] * factor
            done, filled = done + filled, 0
        first += length
    return True
