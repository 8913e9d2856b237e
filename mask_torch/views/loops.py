"""The views' hot steps as fused loops, for a CPU and input that needs no gradient.

The torch ops in `batch.py`, `level.py`, `patch.py` and `features.py` are their definitions.
"""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mask_torch.kernel.backends.fused_cpu.rows import STRIP, blocks_of, fill_products
from mask_torch.kernel.backends.fused_cpu.simd import LANES, compiled_loop, reordered_loop
from mask_torch.views.batch import FLAT

_DTYPES = {torch.float32: np.float32, torch.float64: np.float64}


def centred(values: Tensor, lengths: np.ndarray) -> tuple[Tensor, Tensor]:
    results = np.empty(values.shape), np.zeros((len(lengths), values.shape[1]))
    _centre(values.numpy(), lengths, *results)
    return torch.from_numpy(results[0]), torch.from_numpy(results[1])


def resampled(values: Tensor, lengths: np.ndarray, spans: np.ndarray) -> Tensor:
    result = np.zeros((spans.sum(), values.shape[1]))
    _resample(values.numpy(), lengths, spans, result)
    return torch.from_numpy(result)


def levels(view: Any, batch: Any, clock: float) -> Tensor:
    """The steps of a `StepView`."""
    (values, grid), channels = batch.pooled(view.scale), batch.values.shape[1]

    def constants() -> tuple[np.ndarray, ...]:
        ones = values.new_ones(channels * (1 + view.difference))
        spread = _array(ones if view.spread is None else view.spread, len(ones))
        offset = _array(0 * ones if view.offset is None else view.offset, len(ones))
        unit = (
            _array(view.unit, channels) if view.relative and view.unit is not None else spread[:0]
        )
        return unit, offset, view.gain / spread

    def amplitudes() -> np.ndarray:
        result = np.ones(len(batch))
        if len(unit):
            _amplitudes(batch.centred.numpy(), batch.grid.lengths, unit, FLAT, result)
        return result

    unit, offset, gains = view.kept("arrays", constants)
    sizes, means = batch.shared(unit.tobytes(), amplitudes), batch.means.numpy()
    result, room = np.empty((len(values), len(gains) + view.time)), np.empty((2, len(gains)))
    operands = view.relative, sizes, unit, offset, gains, clock
    _levels(values.numpy(), grid.lengths, means, *operands, room, result)
    return torch.from_numpy(result)


def patches(view: Any, batch: Any, size: int) -> Tensor | None:
    """The `size` steps of a `PatchView`, or None if they overflow the precision."""
    (values, grid), dtype = batch.pooled(view.pooling), _DTYPES[batch.precision]

    def constants() -> tuple[np.ndarray, np.ndarray, int]:
        axes, channels = view.whitening.shape[1], values.shape[1]
        # The loop puts the channels of a step side by side, and the view a channel's steps.
        whitening = _array(view.whitening).reshape(channels, view.width, axes).swapaxes(0, 1)
        largest = abs(whitening).max() or 1.0
        matrix = np.zeros((channels * view.width, -(-axes // LANES) * LANES), dtype)
        matrix[:, :axes] = whitening.reshape(-1, axes) / largest
        return largest / _array(view.unit, channels), blocks_of(matrix), axes

    gains, blocks, axes = view.kept(dtype, constants)
    result, products = np.empty((size, axes)), np.empty((STRIP, len(blocks), LANES), dtype)
    room = np.zeros((STRIP, blocks.shape[1]), dtype), products, products.reshape(STRIP, -1)
    shape, floor = (view.width, view.dilation, view.stride), view.floor or 0.0
    fits = _patches(values.numpy(), grid.lengths, shape, gains, blocks, floor, *room, result)
    return torch.from_numpy(result) if fits else None


def centred_features(blocks: list[Tensor], roots: Tensor, shift: Tensor) -> Tensor:
    """The features of `features.py`, from the terms' unscaled ones. `shift` has their dtype."""
    result = np.empty((len(blocks[0]), len(shift)), _DTYPES[shift.dtype])
    np.concatenate([block.numpy() for block in blocks], axis=1, out=result[:, :-2])
    widths = np.array([block.shape[1] for block in blocks], np.int64)
    _centre_features(result, widths, _array(roots, len(widths)), shift.numpy())
    return torch.from_numpy(result)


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
def _amplitudes(
    values: np.ndarray, lengths: np.ndarray, unit: np.ndarray, flat: float, result: np.ndarray
) -> None:
    first = 0
    for owner in range(len(lengths)):
        total, end = 0.0, first + lengths[owner]
        for row in range(np.uint64(first), np.uint64(end)):
            for channel in range(values.shape[1]):
                scaled = values[row, channel] / unit[channel]
                total += scaled * scaled
        result[owner], first = math.sqrt(total / (lengths[owner] * len(unit)) + flat * flat), end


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
    means: np.ndarray,
    relative: bool,
    amplitudes: np.ndarray,
    unit: np.ndarray,
    offset: np.ndarray,
    gains: np.ndarray,
    clock: float,
    own: np.ndarray,
    result: np.ndarray,
) -> None:
    """`own` is room for one sequence's shifts and factors. `unit` may be empty."""
    first, channels = 0, values.shape[1]
    for owner in range(len(lengths)):
        for column in range(len(gains)):
            size = unit[column % channels] * amplitudes[owner] if len(unit) else 1.0
            mean = 0.0 if relative else means[owner, column % channels]
            own[0, column], own[1, column] = mean - offset[column] * size, gains[column] / size
        last = lengths[owner] - 1
        slope = clock / max(last, 1)
        for step in range(last + 1):
            row, before = np.uint64(first + step), np.uint64(first + max(step - 1, 0))
            for channel in range(channels):
                level = values[row, channel] + own[0, channel]
                result[row, channel] = level * own[1, channel]
            for channel in range(min(channels, len(gains) - channels)):
                place = np.uint64(channels + channel)
                change = values[row, channel] - values[before, channel]
                result[row, place] = change * own[1, place]
            if clock:
                result[row, np.uint64(len(gains))] = (2 * step - last) * slope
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


@reordered_loop
def _centre_features(
    features: np.ndarray, widths: np.ndarray, roots: np.ndarray, shift: np.ndarray
) -> None:
    """In place. Each factor takes the features' dtype, so that the loops fill their vectors."""
    real, last = features.dtype.type, features.shape[1] - 1
    for row in range(len(features)):
        start, total = np.uint64(0), np.float64(shift[last - 1]) ** 2
        for term in range(len(widths)):
            end, squares = start + np.uint64(widths[term]), real(0)
            for column in range(start, end):
                squares += features[row, column] * features[row, column]
            factor, squares = real(roots[term] / math.sqrt(squares) if squares else 0), real(0)
            for column in range(start, end):
                features[row, column] = value = features[row, column] * factor - shift[column]
                squares += value * value
            start, total = end, total + squares
        features[row, last - 1], factor = -shift[last - 1], real(math.sqrt(0.5 / total))
        for place in range(last):
            features[row, place] *= factor
        features[row, last] = math.sqrt(0.5)
