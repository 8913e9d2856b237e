"""The gradient of one-layer ReLU, for 16 pairs at once.

Diagonals of the grid do not interact. A tile of them runs forward onto a tape and then backward
off it, so memory grows with T and not T x T'. With W the weight of a cell's value, and a prime
for the next cell on the diagonal:

    grad r   = (a a' grad d)' - W                grad u = (a a' grad psi)' + W
    grad psi = gain grad u
    grad d   = gain grad r + psi (d gain / d d) grad u - grad psi

since dr/dd is the gain. The columns are omega, a, b, x...
"""

import math
from typing import NamedTuple

import numpy as np

from mask_torch.kernel.backends.fused_cpu.cells import add_squares, floor, nearer_pole, pack, relu
from mask_torch.kernel.backends.fused_cpu.memory import (
    MOST_ROWS,
    Rows,
    copy_step,
    full,
    load,
    store,
    tile_rows,
    zero_tile,
)
from mask_torch.kernel.backends.fused_cpu.plan import Plan, Side
from mask_torch.kernel.backends.fused_cpu.primal import pack_group
from mask_torch.kernel.backends.fused_cpu.simd import (
    LANES,
    Vector,
    any_less,
    compiled,
    fma,
    if_less,
    inlined,
    lane_sum,
    rarely,
    row_sum,
    sqrt,
)
from mask_torch.kernel.polynomials import OPPOSITE

_OPPOSITE_GAIN = math.acos(OPPOSITE - 1) / math.pi


class Work(NamedTuple):
    x_gradient: np.ndarray  # (T, F, LANES)
    y_gradient: np.ndarray  # (T', F, LANES)
    tape: np.ndarray  # (T, 5) tiles: the r and u that a cell reads, and its gain, psi and e
    stop: np.ndarray


@compiled
def rows_against_panel(
    x: Side,
    y: Side,
    plan: Plan,
    sequence: np.ndarray,
    panel: np.ndarray,
    weights: np.ndarray,
    work: Work,
    x_result: np.ndarray,
    y_result: np.ndarray,
) -> None:
    """`weights` is (len(x), 1, LANES). The results hold the steps of x and of y, end to end."""
    columns = panel[: len(panel) - MOST_ROWS]
    for direction in range(x.values.shape[1]):
        pack(y.values, direction, y.starts, y.lengths, columns)
        row = 0
        for i in range(len(x.starts)):
            for t in range(x.lengths[i]):
                copy_step(x.values, x.starts[i] + t, direction, sequence, t)
            _pair(sequence[: x.lengths[i]], columns, load(weights, i, 0), plan, work)
            for t in range(x.lengths[i]):
                for feature in range(panel.shape[1]):
                    x_result[row, direction, feature] = lane_sum(load(work.x_gradient, t, feature))
                    store(work.x_gradient, t, feature, full(panel, 0))
                row += 1
        _unpack(work.y_gradient[: len(columns)], y.lengths, y_result, 0, direction)


@compiled
def pairs(
    x: Side,
    y: Side,
    plan: Plan,
    x_panel: np.ndarray,
    y_panel: np.ndarray,
    weights: np.ndarray,
    work: Work,
    x_result: np.ndarray,
    y_result: np.ndarray,
) -> None:
    """`weights` is (groups of 16, 1, LANES)."""
    for direction in range(x.values.shape[1]):
        x_row = y_row = 0
        for group in range(len(weights)):
            rows = x_panel[: pack_group(x, group, direction, x_panel, 0)]
            columns = y_panel[: pack_group(y, group, direction, y_panel, MOST_ROWS)]
            _clear(y_panel[len(columns) : len(columns) + MOST_ROWS])
            _clear(work.y_gradient[: len(columns)])
            _pair(rows, columns, load(weights, group, 0), plan, work)
            lanes = slice(group * LANES, (group + 1) * LANES)
            x_row = _unpack(
                work.x_gradient[: len(rows)], x.lengths[lanes], x_result, x_row, direction
            )
            y_row = _unpack(
                work.y_gradient[: len(columns)], y.lengths[lanes], y_result, y_row, direction
            )


@inlined
def _unpack(
    panel: np.ndarray, lengths: np.ndarray, result: np.ndarray, row: int, direction: int
) -> int:
    """Move a panel's steps to `result` from `row` on, leaving zeros. Returns the next row."""
    for lane in range(len(lengths)):
        for step in range(len(panel) - lengths[lane], len(panel)):
            for feature in range(panel.shape[1]):
                result[row, direction, feature] = panel[step, feature, lane]
            row += 1
    _clear(panel)
    return row


@inlined
def _clear(panel: np.ndarray) -> None:
    for step in range(len(panel)):
        for feature in range(panel.shape[1]):
            store(panel, step, feature, full(panel, 0))


@inlined
def _pair(x: np.ndarray, y: np.ndarray, weight: Vector, plan: Plan, work: Work) -> None:
    """Row k of the tile at `offset` is the diagonal of the cells (t, t + offset + k).

    Tiles overhang both ends of y: it starts with MOST_ROWS steps of padding, and zeros follow it.
    """
    tape, x_gradient, y_gradient = work.tape, work.x_gradient, work.y_gradient
    zero, ntk, features = zero_tile(y), full(y, plan.ntk), y.shape[1]
    first = len(y) - len(x) if plan.last else MOST_ROWS + 1 - len(x)
    for offset in range(first, first + 1 if plan.last else len(y), tile_rows(y)):
        if work.stop[0]:
            break
        top, bottom = max(0, -offset), min(len(x), len(y) - offset)
        r, u = zero, zero
        for t in range(top, bottom):
            j = Rows(t + offset)
            memory = load(x, t, 1) * load(y, j, 1)
            d = fma(memory, r, add_squares(floor(zero) * 2, x, t, y, j, 1, features) * 0.5)
            psi = fma(memory, u, fma(d, 0 - ntk, ntk))
            e = nearer_pole(d, memory * r, x, t, y, j, 1)
            store(tape, t, 0, r)
            store(tape, t, 1, u)
            r, gain = relu(d, e)
            u = psi * gain
            store(tape, t, 2, gain)
            store(tape, t, 3, psi)
            store(tape, t, 4, e)

        grad_r, grad_u = zero, zero
        for t in range(bottom - 1, top - 1, -1):
            j = Rows(t + offset)
            row_weight, omega_other, value = weight * load(x, t, 0), load(y, j, 0), 1 - r + u
            store(
                x_gradient, t, 0, fma(weight, row_sum(omega_other * value), load(x_gradient, t, 0))
            )
            store(y_gradient, j, 0, fma(row_weight, value, load(y_gradient, j, 0)))

            own, gain, e = row_weight * omega_other, load(tape, t, 2), load(tape, t, 4)
            slope = load(tape, t, 3) * (-1 / np.pi) / sqrt(e * (2 - e))
            grad_r, grad_u = grad_r - own, grad_u + own
            grad_psi = grad_u * gain * ntk
            grad_d = fma(grad_r, gain, grad_u * slope - grad_psi)
            a, a_other, r, u = load(x, t, 1), load(y, j, 1), load(tape, t, 0), load(tape, t, 1)
            grad_r, grad_u = a * a_other * grad_d, a * a_other * grad_psi
            grad_memory = fma(grad_d, r, grad_psi * u)

            if rarely(any_less(gain, _OPPOSITE_GAIN)):
                # Here d is 2 - |z + z'|^2 / 2, whose gradient has no large part along z to cancel.
                opposite = if_less(gain, _OPPOSITE_GAIN, grad_d, 0)
                grad_d = grad_d - opposite
                for feature in range(1, features):
                    part = opposite * (load(x, t, feature) + load(y, j, feature))
                    store(x_gradient, t, feature, load(x_gradient, t, feature) - row_sum(part))
                    store(y_gradient, j, feature, load(y_gradient, j, feature) - part)
            part = grad_d * (a - a_other)
            store(
                x_gradient, t, 1, load(x_gradient, t, 1) + row_sum(fma(grad_memory, a_other, part))
            )
            store(y_gradient, j, 1, fma(grad_memory, a, load(y_gradient, j, 1) - part))
            for feature in range(2, features):
                part = grad_d * (load(x, t, feature) - load(y, j, feature))
                store(x_gradient, t, feature, load(x_gradient, t, feature) + row_sum(part))
                store(y_gradient, j, feature, load(y_gradient, j, feature) - part)
