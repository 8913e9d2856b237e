"""One ReLU layer's sums against landmark steps, their split among steps, and their gradients.

No lane is wasted whatever the lengths are, so one sequence alone runs at full speed. Every first
step has a = 0, so neither the sequences nor the pieces need a gap between them. Below, k is a
cell's 1 - r + u, a *sum* adds omega omega' k along a sequence, and a *peak* is its largest k.
"""

from collections.abc import Callable
from functools import lru_cache
from threading import get_ident
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mask_torch.kernel.backends.fused_cpu import landmark_adjoint as adjoint
from mask_torch.kernel.backends.fused_cpu.memory import (
    aligned,
    full,
    load,
    load_span,
    span_width,
    store_span,
)
from mask_torch.kernel.backends.fused_cpu.rows import (
    SLACK,
    STRIP,
    Panel,
    claimed,
    memoryless,
    moved_back,
    next_strip,
    panel_of,
    remembering,
)
from mask_torch.kernel.backends.fused_cpu.simd import (
    LANES,
    compiled_loop,
    fma,
    if_less,
    lane_sum,
    row_sum,
    widen,
)
from mask_torch.sequences.ragged import Ragged
from mask_torch.threads import in_threads

_RUN = 64  # steps that are summed in the working precision, before they join a sum in float64
_TASK_CELLS = 2**24
_TAPE_CELLS = 2**22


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

        The network must have one direction, and x must fit a tape.
        """
        targets, y = self._padded(weights, peak_weights, peaks), self._panels[0]
        x_gradient = np.zeros((len(x.values), len(y.rows)), self._dtype)

        def compute(which: slice, _: int, rows: np.ndarray, *operands: Any) -> np.ndarray:
            first, size = x.starts[which.start], x.lengths[which].sum()
            rows = np.concatenate([rows[:size], np.zeros((STRIP, len(y.rows)), self._dtype)])
            height = _longest_chain(rows[:size, 1]) + 2 * STRIP
            own, other = np.zeros_like(rows), np.zeros_like(y.rows)
            slopes, blocks = (
                aligned((height, self._width), self._dtype),
                aligned(y.blocks.shape, self._dtype),
            )
            tape = np.zeros((3, 0 if self.has_peaks else height, self._width + 1), self._dtype)
            work = adjoint.Work(
                tape[0],
                tape[1],
                tape[2],
                slopes,
                slopes.reshape(height, -1, LANES),
                np.zeros((2, self._width + 1), self._dtype),
                aligned((STRIP, 1, LANES), self._dtype),
                own,
                other,
                blocks,
            )
            owners = np.repeat(
                np.arange(which.stop - which.start, dtype=np.int64), x.lengths[which]
            )
            adjoint.gradients(rows, owners, *operands[1:-1], *targets[:, which], both, work)
            x_gradient[first : first + size] = own[:size]
            return other + blocks.swapaxes(0, 1).reshape(other.shape)

        y_gradient = np.sum(self._run(compute, x), axis=0).T[: self._count]
        return torch.from_numpy(x_gradient)[:, None], torch.from_numpy(y_gradient)[:, None]

    def fits_a_tape(self, x: Ragged) -> bool:
        """Whether `gradients` can hold the cells of each sequence of x in turn."""
        return _longest_chain(x.values.detach().numpy()[:, 0, 1]) * self._width <= _TAPE_CELLS

    def _padded(self, *matrices: Tensor) -> np.ndarray:
        padded = np.zeros((len(matrices), len(matrices[0]), self._width), self._dtype)
        for target, matrix in zip(padded, matrices, strict=True):
            target[:, : self._count] = matrix.detach().numpy()
        return padded

    def _run(self, compute: Callable[..., Any], x: Ragged) -> list[Any]:
        """`compute(sequences, direction, *the operands that all the loops start with)`."""
        values = x.values.detach().numpy()
        steps = int(_TASK_CELLS / self._width / (1 + values.shape[2] / 24))

        def task(job: tuple[slice, int]) -> Any:
            which, direction = job
            rows = np.ascontiguousarray(x[which].values.detach().numpy()[:, direction])
            if len(rows) < STRIP:
                rows = np.concatenate([rows, np.zeros((STRIP, rows.shape[1]), rows.dtype)])
            products, tiles, running = _room(get_ident(), self._width, self._dtype)
            state = np.zeros((2, 0 if self.has_peaks else SLACK + self._width), self._dtype)
            operands = x.lengths[which], self._panels[direction], self._ntk, products, tiles
            return compute(which, direction, rows, *operands, state, running)

        directions = range(len(self._panels))
        if len(values) <= steps:
            return [task((slice(0, len(x)), direction)) for direction in directions]
        return in_threads(task, [(which, d) for which in self._parts(x, steps) for d in directions])

    def _parts(self, x: Ragged, steps: int) -> list[slice]:
        """Groups of runs of about so many steps, none of which starts inside a sequence."""
        fresh = np.count_nonzero(x.values.detach().numpy()[x.starts, :, 1], axis=1) == 0
        firsts = [part.start for part in x.chunks(steps) if fresh[part.start] or not part.start]
        return [slice(*ends) for ends in zip(firsts, [*firsts[1:], len(x)], strict=True)]


def _longest_chain(a: np.ndarray) -> int:
    """The most steps from one that has a = 0 to the next."""
    return int(np.diff(np.flatnonzero(a == 0), prepend=0, append=len(a)).max())


@lru_cache(256)
def _room(thread: int, width: int, dtype: np.dtype) -> tuple[np.ndarray, ...]:
    """A thread's strip of products, in rows and in tiles; and its running sums, which are 0."""
    room = aligned((STRIP + 2, width), dtype)
    return room[:STRIP], room[:STRIP].reshape(STRIP, -1, LANES), room[STRIP:]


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
    # Numba would compile each helper once more for a literal 0.
    t, top, start, width = np.int64(0), np.int64(-STRIP), np.int64(0), rows.shape[1]
    for owner in range(len(lengths)):
        for j in range(width):
            totals[j], running[1, j] = 0, -np.inf
        for step in range(lengths[owner]):
            top, omega = next_strip(x, t, top, y, tiles), load(x, t, 0)
            if state.size:
                start = moved_back(state, start)
                for j in range(0, width, span_width(x)):
                    product = load_span(products, t - top, j)
                    k = remembering(x, t, rows, j, product, state, start, near, slope)[0]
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
            top, total = next_strip(x, t, top, y, tiles), widen(full(x, 0))
            start = moved_back(state, start)
            for j in range(0, rows.shape[1], span_width(x)):
                product = load_span(products, t - top, j)
                weight = load(x, t, 0) * load_span(weights, owner, j) * load_span(rows, 0, j)
                if state.size:
                    k = remembering(x, t, rows, j, product, state, start, near, slope)[0]
                else:
                    k = memoryless(x, t, rows, j, product, near)[0]
                    weight = weight + claimed(k, claims, peaks, owner, j)
                total = total + widen(row_sum(k * weight))
            result[t] = lane_sum(total)
            t += 1
