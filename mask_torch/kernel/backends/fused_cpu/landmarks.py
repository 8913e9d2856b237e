"""One ReLU layer's sums against landmark steps, their split among steps, and their gradients.

No lane is wasted whatever the lengths are, so one sequence alone runs at full speed. Every first
step has a = 0, so neither the sequences nor the pieces need a gap between them. Below, k is a
cell's 1 - r + u, a *sum* adds omega omega' k along a sequence, and a *peak* is its largest k.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mask_torch.kernel.backends.fused_cpu.memory import (
    Rows,
    aligned,
    full,
    load,
    load_span,
    span_width,
    store,
    store_rows,
    store_span,
    tile_rows,
    zero_tile,
)
from mask_torch.kernel.backends.fused_cpu.rows import (
    SLACK,
    STRIP,
    Panel,
    fill_products,
    memoryless,
    memoryless_slopes,
    moved_back,
    panel_of,
    remembering,
)
from mask_torch.kernel.backends.fused_cpu.simd import (
    LANES,
    any_less,
    compiled_loop,
    fma,
    if_less,
    inlined,
    lane_sum,
    rarely,
    row_min,
    row_sum,
    widen,
)
from mask_torch.sequences.ragged import Ragged
from mask_torch.threads import in_threads

_RUN = 64  # steps that are summed in the working precision, before they join a sum in float64
_TASK_CELLS = 2**24


class LandmarkLoop:
    """The loops below, for landmarks (M, directions, F) and step features (S, directions, F).

    Attributes:
        has_peaks: whether the network is an NTK without memory, which alone has peaks.
    """

    def __init__(self, landmarks: Tensor, ntk: bool) -> None:
        values = landmarks.detach().numpy()
        self._count, self._ntk = len(values), float(ntk)
        self._panels = [panel_of(y) for y in values.swapaxes(0, 1)]
        self._width, self._dtype = self._panels[0].rows.shape[1], values.dtype
        self.has_peaks = ntk and not values[..., 1].any()

    def sums(self, x: Ragged) -> tuple[Tensor, Tensor]:
        """The sums and the peaks, each (N, directions, M).

        The recursion carries on until a step has a = 0, so x may be runs of one sequence.
        """
        results = np.empty((2, len(self._panels), len(x), self._width), self._dtype)

        def compute(which: slice, direction: int, *operands: Any) -> None:
            totals = np.empty(self._width)
            _sums(*operands, totals, results[0, direction, which], results[1, direction, which])

        self._run(compute, x)
        both = results[..., : self._count].swapaxes(1, 2)
        return torch.from_numpy(both[0]), torch.from_numpy(both[1])

    def shares(self, x: Ragged, weights: Tensor, peak_weights: Tensor, peaks: Tensor) -> Tensor:
        """Each step's part (directions, S) of the sums and the peaks, times their weights (N, M).

        A peak belongs to the first step that reaches it, going forward.
        """
        targets = self._padded(weights, peak_weights, peaks)
        result = np.zeros((len(self._panels), len(x.values)))

        def compute(which: slice, direction: int, *operands: Any) -> None:
            claims = targets[1, which] * (direction == 0)
            parts = result[direction, x.starts[which.start] :]
            _shares(*operands, targets[0, which], claims, targets[2, which], parts)

        self._run(compute, x)
        return torch.from_numpy(result)

    def gradients(
        self, x: Ragged, weights: Tensor, peak_weights: Tensor, peaks: Tensor, both: bool
    ) -> tuple[Tensor, Tensor]:
        """Those of the same function in x and, if `both`, in the landmarks.

        The network must have peaks, and one direction.
        """
        targets, y = self._padded(weights, peak_weights, peaks), self._panels[0]
        x_gradient = np.zeros((len(x.values), len(y.rows)), self._dtype)

        def compute(which: slice, _: int, rows: np.ndarray, *operands: Any) -> np.ndarray:
            own, other = np.zeros_like(rows), aligned(y.blocks.shape, self._dtype)
            lanes = aligned((STRIP, 1, LANES), self._dtype)
            flat = np.zeros_like(y.rows)
            _gradients(rows, *operands, *targets[:, which], both, lanes, own, other, flat)
            first, size = x.starts[which.start], x.lengths[which].sum()
            x_gradient[first : first + size] = own[:size]
            return flat + other.swapaxes(0, 1).reshape(flat.shape)

        y_gradient = np.sum(self._run(compute, x), axis=0).T[: self._count]
        return torch.from_numpy(x_gradient)[:, None], torch.from_numpy(y_gradient)[:, None]

    def _padded(self, *matrices: Tensor) -> np.ndarray:
        padded = np.zeros((len(matrices), len(matrices[0]), self._width), self._dtype)
        for target, matrix in zip(padded, matrices, strict=True):
            target[:, : self._count] = matrix.detach().numpy()
        return padded

    def _run(self, compute: Callable[..., Any], x: Ragged) -> list[Any]:
        """`compute(sequences, direction, *the operands that all the loops start with)`."""
        values, width = x.values.detach().numpy(), self._width
        steps = int(_TASK_CELLS / width / (1 + values.shape[2] / 24))

        def task(job: tuple[slice, int]) -> Any:
            which, direction = job
            lengths, first = x.lengths[which], x.starts[which.start]
            rows = np.ascontiguousarray(values[first : first + lengths.sum(), direction])
            if len(rows) < STRIP:
                rows = np.resize(rows, (STRIP, rows.shape[1]))
            room = aligned((STRIP + 2, width), self._dtype)
            products = room[:STRIP], room[:STRIP].reshape(STRIP, -1, LANES)
            state = np.zeros((2, 0 if self.has_peaks else SLACK + width), self._dtype)
            y = self._panels[direction]
            return compute(*job, rows, lengths, y, self._ntk, *products, state, room[STRIP:])

        parts = [slice(0, len(x))] if len(values) <= steps else self._parts(x, steps)
        return in_threads(task, [(which, d) for which in parts for d in range(len(self._panels))])

    def _parts(self, x: Ragged, steps: int) -> list[slice]:
        """Groups of runs of about so many steps, none of which starts inside a sequence."""
        fresh = np.count_nonzero(x.values.detach().numpy()[x.starts, :, 1], axis=1) == 0
        firsts = [part.start for part in x.chunks(steps) if fresh[part.start] or not part.start]
        return [slice(*ends) for ends in zip(firsts, [*firsts[1:], len(x)], strict=True)]


@inlined
def _next_strip(x: np.ndarray, t: int, top: int, y: Panel, tiles: np.ndarray) -> int:
    """The first step of the strip that holds step t. A new strip gets its products."""
    if t < top + STRIP:
        return top
    top = min(t, len(x) - STRIP)
    fill_products(x, top, y.blocks, 2, tiles)
    return top


@compiled_loop
def _sums(
    x: np.ndarray,
    lengths: np.ndarray,
    y: Panel,
    ntk: float,
    products: np.ndarray,
    tiles: np.ndarray,
    state: np.ndarray,
    running: np.ndarray,
    totals: np.ndarray,
    sums: np.ndarray,
    peaks: np.ndarray,
) -> None:
    """Fill `sums` and, if the state is empty as there is no memory, `peaks`."""
    rows, near, slope = y.rows, full(x, y.near), full(x, ntk)
    t, top, start, width = 0, -STRIP, 0, rows.shape[1]
    for owner in range(len(lengths)):
        for j in range(width):
            totals[j], running[1, j] = 0, -np.inf
        for step in range(lengths[owner]):
            top, omega = _next_strip(x, t, top, y, tiles), load(x, t, 0)
            if state.size:
                start = moved_back(state, start)
                for j in range(0, width, span_width(x)):
                    product = load_span(products, t - top, j)
                    k = remembering(x, t, rows, j, product, state, start, near, slope)
                    store_span(running, 0, j, fma(omega, k, load_span(running, 0, j)))
            else:
                for j in range(0, width, span_width(x)):
                    k = memoryless(x, t, rows, j, load_span(products, t - top, j), near)[0]
                    peak = load_span(running, 1, j)
                    store_span(running, 0, j, fma(omega, k, load_span(running, 0, j)))
                    store_span(running, 1, j, if_less(peak, k, k, peak))
            t += 1
            if step % _RUN == _RUN - 1 or step == lengths[owner] - 1:
                for j in range(width):
                    totals[j] += running[0, j]
                    running[0, j] = 0
        for j in range(width):
            sums[owner, j], peaks[owner, j] = totals[j] * rows[0, j], running[1, j]


@compiled_loop
def _shares(
    x: np.ndarray,
    lengths: np.ndarray,
    y: Panel,
    ntk: float,
    products: np.ndarray,
    tiles: np.ndarray,
    state: np.ndarray,
    running: np.ndarray,
    weights: np.ndarray,
    claims: np.ndarray,
    peaks: np.ndarray,
    result: np.ndarray,
) -> None:
    """`claims` holds the weights of the peaks. Each is set to 0 once a step has claimed it."""
    rows, near, slope = y.rows, full(x, y.near), full(x, ntk)
    t, top, start = 0, -STRIP, 0
    for owner in range(len(lengths)):
        for _ in range(lengths[owner]):
            top, total = _next_strip(x, t, top, y, tiles), widen(full(x, 0))
            start = moved_back(state, start)
            for j in range(0, rows.shape[1], span_width(x)):
                product = load_span(products, t - top, j)
                weight = load(x, t, 0) * load_span(weights, owner, j) * load_span(rows, 0, j)
                if state.size:
                    k = remembering(x, t, rows, j, product, state, start, near, slope)
                else:
                    k = memoryless(x, t, rows, j, product, near)[0]
                    weight = weight + _claimed(k, claims, peaks, owner, j)
                total = total + widen(row_sum(k * weight))
            result[t] = lane_sum(total)
            t += 1


@inlined
def _claimed(k: Any, claims: np.ndarray, peaks: np.ndarray, owner: int, j: int) -> Any:
    """The weights of the peaks that these cells are the first to reach."""
    claim, peak = load_span(claims, owner, j), load_span(peaks, owner, j)
    store_span(claims, owner, j, if_less(k, peak, claim, 0))
    return if_less(k, peak, 0, claim)


@compiled_loop
def _gradients(
    x: np.ndarray,
    lengths: np.ndarray,
    y: Panel,
    ntk: float,
    products: np.ndarray,
    tiles: np.ndarray,
    state: np.ndarray,
    running: np.ndarray,
    weights: np.ndarray,
    claims: np.ndarray,
    peaks: np.ndarray,
    both: bool,
    lanes: np.ndarray,
    x_gradient: np.ndarray,
    y_blocks: np.ndarray,
    y_rows: np.ndarray,
) -> None:
    """Add to the gradients. That of the landmarks is the sum of its two layouts.

    Each product is replaced by its gradient, which a finished strip multiplies by the other side.
    """
    rows, near = y.rows, full(x, y.near)
    t, top, done, size = 0, -STRIP, 0, lengths.sum()
    for owner in range(len(lengths)):
        for _ in range(lengths[owner]):
            top, omega, total = _next_strip(x, t, top, y, tiles), load(x, t, 0), full(x, 0)
            for j in range(0, rows.shape[1], span_width(x)):
                cosine, weight = load_span(products, t - top, j), load_span(weights, owner, j)
                k, e = memoryless(x, t, rows, j, cosine, near)
                total = total + row_sum(k * weight * load_span(rows, 0, j))
                if both:
                    store_span(y_rows, 0, j, fma(k * weight, omega, load_span(y_rows, 0, j)))
                weight = fma(
                    omega * weight, load_span(rows, 0, j), _claimed(k, claims, peaks, owner, j)
                )
                bounded, steep = memoryless_slopes(cosine, e)
                if rarely(any_less(row_min(e), near)):
                    _add_steep(x, t, rows, j, cosine, weight * steep, x_gradient, y_rows)
                    steep = steep * 0
                store_span(products, t - top, j, weight * (bounded + steep))
            x_gradient[t, 0] = lane_sum(total)
            t += 1
            if t == top + STRIP or t == size:
                for row in range(STRIP):  # those of an earlier strip, or past the end, are spare
                    if not done <= top + row < t:
                        for j in range(rows.shape[1]):
                            products[row, j] = 0
                _add_products(x, top, y.blocks, tiles, both, lanes, x_gradient, y_blocks)
                done = t


@inlined
def _add_steep(
    x: np.ndarray,
    t: int,
    y: np.ndarray,
    j: int,
    cosine: Any,
    slope: Any,
    x_gradient: np.ndarray,
    y_gradient: np.ndarray,
) -> None:
    """Near a pole the slope is large, so it meets differences, which lie along the sphere."""
    sign = if_less(cosine, 0, -1, 1)
    for feature in range(2, len(y)):
        part = slope * (load_span(y, feature, j) - sign * load(x, t, feature))
        x_gradient[t, feature] += lane_sum(row_sum(part))
        store_span(y_gradient, feature, j, load_span(y_gradient, feature, j) - sign * part)


@inlined
def _add_products(
    x: np.ndarray,
    top: int,
    blocks: np.ndarray,
    slopes: np.ndarray,
    both: bool,
    lanes: np.ndarray,
    x_gradient: np.ndarray,
    y_gradient: np.ndarray,
) -> None:
    """The chain rule through `fill_products`."""
    for t in range(0, STRIP, tile_rows(x)):
        for feature in range(2, blocks.shape[1]):
            total = zero_tile(x)
            for block in range(len(blocks)):
                total = fma(load(slopes, Rows(t), block), load(blocks, block, feature), total)
            store_rows(lanes, total)
            for row in range(tile_rows(x)):
                x_gradient[top + t + row, feature] += lane_sum(load(lanes, row, 0))
        for block in range(len(blocks) if both else 0):
            slope = load(slopes, Rows(t), block)
            for feature in range(2, blocks.shape[1]):
                part = row_sum(slope * load(x, Rows(top + t), feature))
                store(y_gradient, block, feature, load(y_gradient, block, feature) + part)
