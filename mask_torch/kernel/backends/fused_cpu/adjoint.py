"""The gradient of one-layer ReLU, for 16 pairs at once.

Diagonals of the grid do not interact. A band of them runs forward onto a tape and then backward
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

from mask_torch.kernel.backends.fused_cpu.cells import floor, nearer_pole, pack, relu
from mask_torch.kernel.backends.fused_cpu.primal import Plan, Side, copy_direction, pack_group
from mask_torch.kernel.backends.fused_cpu.simd import (
    LANES,
    Vector,
    any_less,
    compiled,
    fma,
    full,
    if_less,
    inlined,
    lane_sum,
    load,
    sqrt,
    store,
)
from mask_torch.kernel.polynomials import OPPOSITE

BAND = 16
_OPPOSITE_GAIN = math.acos(OPPOSITE - 1) / math.pi


class Work(NamedTuple):
    x_gradient: np.ndarray  # (T, F, LANES)
    y_gradient: np.ndarray  # (T', F, LANES)
    tape: np.ndarray  # (T + 1, 4 BAND, LANES): r, u, gain and slope of row t stand at t + 1
    carry: np.ndarray  # (BAND, 3, LANES): grad r, grad u, and the gap or grad d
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
    for direction in range(x.values.shape[1]):
        pack(y.values, direction, y.starts, y.lengths, panel)
        row = 0
        for i in range(len(x.starts)):
            rows = sequence[: copy_direction(x, i, direction, sequence)]
            _pair(rows, panel, load(weights, i, 0), plan, work)
            for t in range(x.lengths[i]):
                for feature in range(panel.shape[1]):
                    x_result[row, direction, feature] = lane_sum(load(work.x_gradient, t, feature))
                    store(work.x_gradient, t, feature, full(panel, 0))
                row += 1
        _unpack(work.y_gradient[: len(panel)], y.lengths, y_result, 0, direction)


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
            rows = x_panel[: pack_group(x, group, direction, x_panel)]
            columns = y_panel[: pack_group(y, group, direction, y_panel)]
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
    for step in range(len(panel)):
        for feature in range(panel.shape[1]):
            store(panel, step, feature, full(panel, 0))
    return row


@inlined
def _pair(x: np.ndarray, y: np.ndarray, weight: Vector, plan: Plan, work: Work) -> None:
    """Slot k of the band at `offset` is the diagonal of the cells (t, t + offset + k)."""
    first, final = (len(y) - len(x), len(y) - len(x) + 1) if plan.last else (1 - len(x), len(y))
    for offset in range(first, final, BAND):
        if work.stop[0]:
            break
        band = min(BAND, final - offset)
        top, bottom = max(0, 1 - band - offset), min(len(x), len(y) - offset)
        for t in range(top, bottom):
            column = t + offset
            _record(x, t, y, column, max(0, -column), min(band, len(y) - column), plan.ntk, work)
        for k in range(band):
            store(work.carry, k, 0, full(y, 0))
            store(work.carry, k, 1, full(y, 0))
        for t in range(bottom - 1, top - 1, -1):
            column = t + offset
            begin, end = max(0, -column), min(band, len(y) - column)
            _replay(x, t, y, column, begin, end, weight, plan.ntk, work)


@inlined
def _record(
    x: np.ndarray, t: int, y: np.ndarray, column: int, begin: int, end: int, ntk: float, work: Work
) -> None:
    tape, a, tangent = work.tape, load(x, t, 1), full(y, ntk)
    for k in range(begin, end):
        gap = floor(a) * 2
        for feature in range(1, y.shape[1]):
            difference = load(x, t, feature) - load(y, column + k, feature)
            gap = fma(difference, difference, gap)
        store(work.carry, k, 2, gap * 0.5)
    for k in range(begin, end):
        memory, before = a * load(y, column + k, 1), load(tape, t, 4 * k)
        d = fma(memory, before, load(work.carry, k, 2))
        psi = fma(memory, load(tape, t, 4 * k + 1), 1 - d) * tangent
        e = nearer_pole(d, memory * before, x, t, y, column + k, 1)
        r, gain = relu(d, e)
        store(tape, t + 1, 4 * k, r)
        store(tape, t + 1, 4 * k + 1, psi * gain)
        store(tape, t + 1, 4 * k + 2, gain)
        store(tape, t + 1, 4 * k + 3, psi * (-1 / np.pi) / sqrt(e * (2 - e)))


@inlined
def _replay(
    x: np.ndarray,
    t: int,
    y: np.ndarray,
    column: int,
    begin: int,
    end: int,
    weight: Vector,
    ntk: float,
    work: Work,
) -> None:
    tape, carry, x_gradient, y_gradient = work.tape, work.carry, work.x_gradient, work.y_gradient
    a, row_weight, tangent = load(x, t, 1), weight * load(x, t, 0), full(y, ntk)
    grad_omega = grad_a = full(y, 0)
    for k in range(begin, end):
        j = column + k
        omega_other, a_other, gain = load(y, j, 0), load(y, j, 1), load(tape, t + 1, 4 * k + 2)
        value = 1 - load(tape, t + 1, 4 * k) + load(tape, t + 1, 4 * k + 1)
        grad_omega = fma(omega_other, value, grad_omega)
        store(y_gradient, j, 0, fma(row_weight, value, load(y_gradient, j, 0)))

        own = row_weight * omega_other
        grad_r, grad_u = load(carry, k, 0) - own, load(carry, k, 1) + own
        grad_psi = grad_u * gain * tangent
        grad_d = fma(grad_r, gain, grad_u * load(tape, t + 1, 4 * k + 3) - grad_psi)
        store(carry, k, 0, a * a_other * grad_d)
        store(carry, k, 1, a * a_other * grad_psi)
        grad_memory = fma(grad_d, load(tape, t, 4 * k), grad_psi * load(tape, t, 4 * k + 1))

        if any_less(gain, _OPPOSITE_GAIN):
            # Here d is 2 - |z + z'|^2 / 2, whose gradient has no large part along z to cancel.
            opposite = if_less(gain, _OPPOSITE_GAIN, grad_d, 0)
            grad_d = grad_d - opposite
            for feature in range(1, y.shape[1]):
                part = opposite * (load(x, t, feature) + load(y, j, feature))
                store(x_gradient, t, feature, load(x_gradient, t, feature) - part)
                store(y_gradient, j, feature, load(y_gradient, j, feature) - part)
        store(carry, k, 2, grad_d)
        part = grad_d * (a - a_other)
        grad_a = grad_a + fma(grad_memory, a_other, part)
        store(y_gradient, j, 1, fma(grad_memory, a, load(y_gradient, j, 1) - part))
    store(x_gradient, t, 0, fma(weight, grad_omega, load(x_gradient, t, 0)))
    store(x_gradient, t, 1, load(x_gradient, t, 1) + grad_a)

    for feature in range(2, y.shape[1]):
        own, total = load(x, t, feature), load(x_gradient, t, feature)
        for k in range(begin, end):
            part = load(carry, k, 2) * (own - load(y, column + k, feature))
            total = total + part
            store(y_gradient, column + k, feature, load(y_gradient, column + k, feature) - part)
        store(x_gradient, t, feature, total)
