"""One ReLU layer's cells against landmark steps, which lie side by side in the lanes.

No lane is wasted whatever the lengths are, so one sequence alone runs at full speed. The state is
one flat row: cell (t, j) reads what cell (t - 1, j - 1) left one place to its left. Every first
step has a = 0, so neither the pieces nor the sequences need a gap between them.
"""

import math
from typing import NamedTuple

import numpy as np

from mask_torch.kernel import polynomials
from mask_torch.kernel.backends.fused_cpu.cells import add_squares, relu
from mask_torch.kernel.backends.fused_cpu.memory import (
    MOST_ROWS,
    Rows,
    full,
    load,
    store,
    tile_rows,
    tile_workspace,
    workspace,
    zero_tile,
)
from mask_torch.kernel.backends.fused_cpu.products import fill_gaps
from mask_torch.kernel.backends.fused_cpu.simd import (
    LANES,
    compiled,
    fma,
    if_less,
    inlined,
    lane_sum,
    polynomial,
    row_sum,
    sqrt,
)

_STRIP = 16  # rows of x in hand at once
_RUN = 128  # rows that are summed apart, so that rounding does not build up over long sequences
_WIDE = 32  # from this many features on, products beat differences

_tail = polynomial(polynomials.tail)


class _Work(NamedTuple):
    """Rows of M numbers, as (tiles, 1, rows of a tile, LANES) unless said otherwise."""

    strip: np.ndarray  # (_STRIP, F): steps of x
    gaps: np.ndarray  # (_STRIP, vectors + 1, LANES): |z - z'|^2
    flat_gaps: np.ndarray  # the same memory, as (-1, 1, LANES)
    memory: np.ndarray  # a of each landmark
    r: np.ndarray
    u: np.ndarray
    r_before: np.ndarray  # the same memory as r, one place to the left
    u_before: np.ndarray
    cells: np.ndarray
    run: np.ndarray
    peak: np.ndarray


def panel(landmarks: np.ndarray) -> np.ndarray:
    """From (M, F) to (vectors, F, LANES), filled up to whole tiles with the last landmark."""
    width = -(-len(landmarks) // (MOST_ROWS * LANES)) * MOST_ROWS * LANES
    result = workspace(width // LANES, landmarks.shape[1], landmarks.dtype)
    filled = landmarks[np.minimum(np.arange(width, dtype=np.int64), len(landmarks) - 1)]
    result[:] = filled.reshape(-1, LANES, filled.shape[1]).transpose(0, 2, 1)
    return result


def sums(
    x: np.ndarray, counts: np.ndarray, y: np.ndarray, ntk: bool, remembers: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Over each run of `counts` steps of x (S, F): the sum of omega k, and the largest k.

    Both are (runs, lanes of the panel y), with k = 1 - r + u.
    """
    work = _workspace(y)
    results = np.zeros((2, len(counts), len(y) * LANES), x.dtype)
    _sums(x, counts, y, float(ntk), remembers or not ntk, work, results[0], results[1])
    return results[0], results[1]


def shares(
    x: np.ndarray,
    counts: np.ndarray,
    y: np.ndarray,
    ntk: bool,
    remembers: bool,
    weights: np.ndarray,
    peak_weights: np.ndarray,
    peaks: np.ndarray,
) -> np.ndarray:
    """Each step's part (S,) of the results of `sums` times their weights, each (runs, M).

    A largest value belongs to the first step that reaches it.
    """
    work = _workspace(y)
    rows = np.zeros((3, len(counts), len(y) * LANES), x.dtype)
    rows[:, :, : weights.shape[1]] = weights, peak_weights, peaks
    tiles = rows.reshape(3, -1, *work.cells.shape[1:])
    result = np.zeros(len(x))
    _shares(x, counts, y, float(ntk), remembers or not ntk, work, *tiles, result)
    return result


def _workspace(y: np.ndarray) -> _Work:
    width = len(y) * LANES
    shape = (-1, *tile_workspace(0, 1, y.dtype).shape[1:])
    rows = workspace(6, len(y) + 1, y.dtype).reshape(6, -1)
    memory, r, u, cells, run, peak = (row[LANES:].reshape(shape) for row in rows)
    r_before, u_before = (row[LANES - 1 :][:width].reshape(shape) for row in rows[1:3])
    memory.reshape(-1, LANES)[:] = y[:, 1]
    strip = np.zeros((_STRIP + 2 * MOST_ROWS, y.shape[1]), y.dtype)
    gaps = workspace(_STRIP + 2 * MOST_ROWS, len(y) + 1, y.dtype)
    flat = gaps.reshape(-1, 1, LANES)
    return _Work(strip, gaps, flat, memory, r, u, r_before, u_before, cells, run, peak)


@compiled
def _sums(
    x: np.ndarray,
    counts: np.ndarray,
    y: np.ndarray,
    ntk: float,
    remembers: bool,
    work: _Work,
    totals: np.ndarray,
    peaks: np.ndarray,
) -> None:
    run, peak, t = work.run.reshape(-1), work.peak.reshape(-1), 0
    for owner in range(len(counts)):
        peak[:] = -np.inf
        for step in range(counts[owner]):
            _row(x, t, y, ntk, remembers, work)
            omega = load(x, t, 0)
            for j in range(len(work.cells)):
                k, best = load(work.cells, j, 0), load(work.peak, j, 0)
                store(work.run, j, 0, fma(omega, k, load(work.run, j, 0)))
                store(work.peak, j, 0, if_less(best, k, k, best))
            t += 1
            if step % _RUN == _RUN - 1 or step + 1 == counts[owner]:
                for j in range(len(run)):
                    totals[owner, j] += run[j]
                    run[j] = 0
        for j in range(len(peak)):
            peaks[owner, j] = peak[j]


@compiled
def _shares(
    x: np.ndarray,
    counts: np.ndarray,
    y: np.ndarray,
    ntk: float,
    remembers: bool,
    work: _Work,
    weights: np.ndarray,
    peak_weights: np.ndarray,
    peaks: np.ndarray,
    result: np.ndarray,
) -> None:
    t, tiles = 0, len(work.cells)
    for owner in range(len(counts)):
        for _ in range(counts[owner]):
            _row(x, t, y, ntk, remembers, work)
            summed, reached = zero_tile(y), zero_tile(y)
            for j in range(tiles):
                at, k = owner * tiles + j, load(work.cells, j, 0)
                summed = fma(k, load(weights, at, 0), summed)
                peak, weight = load(peaks, at, 0), load(peak_weights, at, 0)
                reached = fma(if_less(k, peak, 0, k), weight, reached)
                store(peak_weights, at, 0, if_less(k, peak, weight, 0))
            result[t] = x[t, 0] * lane_sum(row_sum(summed)) + lane_sum(row_sum(reached))
            t += 1


@inlined
def _row(x: np.ndarray, t: int, y: np.ndarray, ntk: float, remembers: bool, work: _Work) -> None:
    """Leave the cells of step t in `work.cells`. It must be called for each step in turn."""
    row, height = t % _STRIP, tile_rows(y)
    if row == 0:
        _fill_strip(x, t, y, work)
    first = row * (len(y) + 1)
    if not remembers:
        for j in range(len(work.cells)):
            d = load(work.flat_gaps, Rows(first + j * height), 0) * 0.5
            e = if_less(d, 2 - d, d, 2 - d)
            e = if_less(e, 0, 0, e)
            store(work.cells, j, 0, fma(sqrt(e), _tail(e), 2 - d - e))
        return
    a, slope = load(x, t, 1), full(y, ntk)
    for j in range(len(work.cells) - 1, -1, -1):
        memory = a * load(work.memory, j, 0)
        d = fma(
            memory,
            load(work.r_before, j, 0),
            load(work.flat_gaps, Rows(first + j * height), 0) * 0.5,
        )
        psi = fma(memory, load(work.u_before, j, 0), fma(d, 0 - slope, slope))
        e = if_less(d, 1, d, 2 - d)
        r, gain = relu(d, if_less(e, 0, 0, e))
        store(work.r, j, 0, r)
        store(work.u, j, 0, psi * gain)
        store(work.cells, j, 0, fma(psi, gain, 1 - r))


@inlined
def _fill_strip(x: np.ndarray, top: int, y: np.ndarray, work: _Work) -> None:
    count = min(_STRIP, len(x) - top)
    for row in range(count):
        for feature in range(x.shape[1]):
            work.strip[row, feature] = x[top + row, feature]
    if x.shape[1] >= _WIDE:
        fill_gaps(work.strip, count, y, 1, work.gaps)
        return
    for j in range(len(y)):
        for row in range(0, count, tile_rows(y)):
            gap = add_squares(zero_tile(y), work.strip, Rows(row), y, j, 1, y.shape[1])
            store(work.gaps, Rows(row), j, gap)


@compiled
def steps(
    values: np.ndarray,
    lengths: np.ndarray,
    sigma_w: float,
    sigma_u: float,
    sigma_b: float,
    features: np.ndarray,
    scales: np.ndarray,
) -> None:
    """`kernel/steps.py` for one ReLU layer and a summed readout, where no variance overflows.

    Fills `features` (S, F), and `scales` (N,) with the factor that each omega lacks.
    """
    t, gain = 0, sigma_u / math.sqrt(values.shape[1])
    sizes = np.empty(lengths.max())
    for owner in range(len(lengths)):
        largest = 0.0
        for step in range(lengths[owner]):
            memory = sigma_w * sizes[step - 1] if step else 0.0
            variance = sigma_b * sigma_b
            for channel in range(values.shape[1]):
                variance += (gain * values[t, channel]) ** 2
            root = math.sqrt(variance + memory * memory)
            sizes[step], inverse = root * math.sqrt(0.5), 1 / root
            largest = max(largest, sizes[step])
            features[t, 1], features[t, 2] = memory * inverse, sigma_b * inverse
            for channel in range(values.shape[1]):
                features[t, 3 + channel] = values[t, channel] * (gain * inverse)
            t += 1
        for step in range(lengths[owner]):
            features[t - lengths[owner] + step, 0] = sizes[step] / largest
        scales[owner] = largest
