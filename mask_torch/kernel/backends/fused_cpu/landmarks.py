"""One ReLU layer's cells against landmark steps, which lie side by side in the lanes.

No lane is wasted whatever the lengths are, so one sequence alone runs at full speed. A strip of a
sequence meets a few blocks of landmarks at a time (see `stripes.py`), so both stay in the nearest
cache. Every first step has a = 0, so the pieces need no gap between them.
"""

import math

import numpy as np

from mask_torch.kernel.backends.fused_cpu.memory import (
    full,
    load,
    store,
    tile_rows,
    tile_workspace,
    zero_tile,
)
from mask_torch.kernel.backends.fused_cpu.simd import (
    LANES,
    Vector,
    compiled,
    fma,
    if_less,
    inlined,
    lane_sum,
    row_sum,
    widen,
)
from mask_torch.kernel.backends.fused_cpu.stripes import (
    cell,
    handed_on,
    in_order,
    memoryless,
    near_pole,
)

_STRIP = 64  # steps of x
_CACHED_TILES = 96  # 24 kB
_R, _U, _RUN, _PEAK, _TOTAL = range(5)  # a block's state


class LandmarkLoop:
    """The loops below for some landmarks (M, directions, F), on step features (S, directions, F).

    `remembers` may be false if every a is 0.
    """

    def __init__(self, landmarks: np.ndarray, ntk: bool, remembers: bool) -> None:
        self._count = len(landmarks)
        self._settings = ntk, remembers or not ntk, near_pole(landmarks[..., 1])
        self._panels = [_panel(y) for y in landmarks.swapaxes(0, 1)]

    def sums(self, x: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`_sums`, as two arrays (directions, runs, M)."""
        found = [
            _sums(np.ascontiguousarray(x[:, direction]), counts, y, *self._settings)
            for direction, y in enumerate(self._panels)
        ]
        both = found[0][:, None] if len(found) == 1 else np.stack(found, axis=1)
        return both[0, :, :, : self._count], both[1, :, :, : self._count]

    def shares(self, x: np.ndarray, lengths: np.ndarray, *targets: np.ndarray) -> np.ndarray:
        """`_shares` (directions, S), of three targets (N, M). Peaks count going forward alone."""
        padded = np.zeros((3, len(lengths), self._panels[0][:, 0].size), x.dtype)
        padded[:, :, : self._count] = targets
        parts = []
        for rows, y in zip(x.swapaxes(0, 1), self._panels, strict=True):
            parts.append(_shares(np.ascontiguousarray(rows), lengths, y, *self._settings, padded))
            padded[1] = 0
        return np.stack(parts)

    def steps(
        self, values: np.ndarray, lengths: np.ndarray, sigmas: tuple[float, ...], mean: bool
    ) -> tuple[np.ndarray, np.ndarray] | None:
        """`_steps`: the features and the scales, or None if a variance overflows."""
        features = np.empty((len(values), 3 + values.shape[1]), self._panels[0].dtype)
        values, scales = np.ascontiguousarray(values, np.float64), np.empty(len(lengths))
        fits = _steps(values, lengths, sigmas, mean, features, scales)
        return (features[:, None], scales) if fits else None


def _panel(landmarks: np.ndarray) -> np.ndarray:
    """From (M, F) to striped blocks, filled up with the last landmark."""
    count, features = landmarks.shape
    rows = tile_workspace(0, 0, landmarks.dtype).shape[2]
    result = tile_workspace(-(-count // (rows * LANES)), features, landmarks.dtype)
    filled = landmarks[np.minimum(np.arange(result[:, 0].size, dtype=np.int64), count - 1)]
    result[:] = filled.reshape(-1, LANES, rows, features).transpose(0, 3, 2, 1)
    return result


@compiled
def _sums(
    x: np.ndarray, counts: np.ndarray, y: np.ndarray, ntk: bool, remembers: bool, near: float
) -> np.ndarray:
    """Over each run of `counts` steps of x (S, F): the sum of omega omega' k, and the largest k.

    The result is (2, runs, lanes of the panel y), with k = 1 - r + u. A run may be part of a
    sequence, as the recursion carries on until a step has a = 0.
    """
    blocks, zero = len(y), zero_tile(y)
    results, state = _tiles(y, 2, len(counts) * blocks), _tiles(y, blocks, 5)
    edges = np.zeros((_STRIP, 2, LANES), y.dtype)
    first, slope, limit = 0, full(y, ntk), full(y, near)
    for block in range(blocks):
        store(state, block, _R, zero)
        store(state, block, _U, zero)
    for owner in range(len(counts)):
        end = first + counts[owner]
        for block in range(blocks):
            store(state, block, _RUN, zero)
            store(state, block, _PEAK, zero - np.inf)
            store(state, block, _TOTAL, zero)
        for top in range(first, end, _STRIP):
            bottom = min(top + _STRIP, end)
            if remembers:
                _recurrent_strip(x, top, bottom, y, state, edges, slope, limit)
            else:
                _memoryless_strip(x, top, bottom, y, state, limit)
            for block in range(blocks):
                before, run = load(state, block, _TOTAL), load(state, block, _RUN)
                total = before + run
                store(state, block, _TOTAL, total)
                store(state, block, _RUN, run - (total - before))  # what rounding has dropped
        for block in range(blocks):
            place, total = owner * blocks + block, load(state, block, _TOTAL)
            store(results, 0, place, in_order(total * load(y, block, 0)))
            store(results, 1, place, in_order(load(state, block, _PEAK)))
        first = end
    return results.reshape(2, len(counts), -1)


@inlined
def _recurrent_strip(
    x: np.ndarray,
    top: int,
    bottom: int,
    y: np.ndarray,
    state: np.ndarray,
    edges: np.ndarray,
    slope: Vector,
    near: Vector,
) -> None:
    """Each step goes through several blocks, as the cells of one would wait for each other."""
    group = max(1, _CACHED_TILES // (y.shape[1] + 4))
    for left in range(0, len(y), group):
        for t in range(top, bottom):
            for block in range(left, min(left + group, len(y))):
                r, u = cell(x, t, y, block, load(state, block, _R), load(state, block, _U), near)
                store(state, block, _R, handed_on(edges, t - top, 0, r))
                store(state, block, _U, handed_on(edges, t - top, 1, u))
                k, peak = fma(u, slope, 1 - r), load(state, block, _PEAK)
                store(state, block, _RUN, fma(load(x, t, 0), k, load(state, block, _RUN)))
                store(state, block, _PEAK, if_less(k, peak, peak, k))


@inlined
def _memoryless_strip(
    x: np.ndarray, top: int, bottom: int, y: np.ndarray, state: np.ndarray, near: Vector
) -> None:
    for block in range(len(y)):
        run, peak = load(state, block, _RUN), load(state, block, _PEAK)
        for t in range(top, bottom):
            k = memoryless(x, t, y, block, near)
            run, peak = fma(load(x, t, 0), k, run), if_less(k, peak, peak, k)
        store(state, block, _RUN, run)
        store(state, block, _PEAK, peak)


@compiled
def _shares(
    x: np.ndarray,
    counts: np.ndarray,
    y: np.ndarray,
    ntk: bool,
    remembers: bool,
    near: float,
    targets: np.ndarray,
) -> np.ndarray:
    """Each step's part (S,) of the results of `_sums` times their weights.

    `targets` is (3, runs, lanes of y): the weights of the sums, those of the largest values, and
    the largest values. Each of these belongs to the first step that reaches it.
    """
    blocks, zero, slope, limit = len(y), zero_tile(y), full(y, ntk), full(y, near)
    tiles = targets.reshape(3, -1, tile_rows(y), LANES)
    result, edges = np.zeros(len(x)), np.zeros((counts.max(), 2, LANES), y.dtype)
    first = 0
    for owner in range(len(counts)):
        for block in range(blocks):
            r, u, place = zero, zero, owner * blocks + block
            weight = load(tiles, 0, place) * in_order(load(y, block, 0))
            unclaimed, peak = load(tiles, 1, place), load(tiles, 2, place)
            for t in range(first, first + counts[owner]):
                if remembers:
                    r, u = cell(x, t, y, block, r, u, limit)
                    k = in_order(fma(u, slope, 1 - r))
                    r, u = handed_on(edges, t - first, 0, r), handed_on(edges, t - first, 1, u)
                else:
                    k = in_order(memoryless(x, t, y, block, limit))
                part = k * fma(load(x, t, 0), weight, if_less(k, peak, 0, unclaimed))
                unclaimed = if_less(k, peak, unclaimed, 0)
                result[t] += lane_sum(row_sum(widen(part)))
        first += counts[owner]
    return result


@compiled
def _tiles(like: np.ndarray, rows: int, columns: int) -> np.ndarray:
    """`tile_workspace` for compiled code, and without the zeros."""
    size = rows * columns * tile_rows(like) * LANES
    memory = np.empty(size + LANES, like.dtype)
    skip = -np.int64(memory.ctypes.data) % 64 // memory.itemsize
    return memory[skip : skip + size].reshape(rows, columns, tile_rows(like), LANES)


@compiled
def _steps(
    values: np.ndarray,
    lengths: np.ndarray,
    sigmas: tuple[float, float, float, float],
    mean: bool,
    features: np.ndarray,
    scales: np.ndarray,
) -> bool:
    """`kernel/steps.py` for one ReLU layer and a summed readout. False if a variance overflows.

    Fills `features` (S, F), and `scales` (N,) with the factor that each omega lacks.
    """
    sigma_w, sigma_u, sigma_b, sigma_v = sigmas
    first, channels = 0, values.shape[1]
    gain, decay = sigma_u / math.sqrt(channels), sigma_w * sigma_w / 2
    variances = np.empty(lengths.max())
    for owner in range(len(lengths)):
        length, variance, largest = lengths[owner], 0.0, 0.0
        for step in range(length):
            row, fresh = np.uint64(first + step), sigma_b * sigma_b
            for channel in range(channels):
                fresh += (gain * values[row, channel]) ** 2
            variances[step] = variance = decay * variance + fresh
            largest = max(largest, variance)
        if not variance < 1e300 or largest >= 1e300:
            return False
        memory, unit = 0.0, 1 / math.sqrt(largest)
        for step in range(length):
            row, root = np.uint64(first + step), math.sqrt(variances[step])
            inverse = 1 / root
            features[row, 0], features[row, 1] = root * unit, memory * inverse
            features[row, 2] = sigma_b * inverse
            for channel in range(channels):
                features[row, np.uint64(3 + channel)] = values[row, channel] * (gain * inverse)
            memory = math.sqrt(decay) * root
        scales[owner] = math.sqrt(largest / 2) * sigma_v / (length if mean else 1)
        first += length
    return True
