"""The gradients of a task's sums, for 16 pairs at once.

`weights` holds the gradient of each pair's sum, or of the sum along x at each step of y.
"""

import numpy as np

from mask_torch.kernel.backends.fused_cpu.bands import BAND, fill_band, spread_band
from mask_torch.kernel.backends.fused_cpu.cells import pack
from mask_torch.kernel.backends.fused_cpu.diagonals import first_offset, record, tile_at
from mask_torch.kernel.backends.fused_cpu.memory import (
    MOST_ROWS,
    copy_step,
    full,
    load,
    store,
    tile_rows,
)
from mask_torch.kernel.backends.fused_cpu.plan import Plan, Side
from mask_torch.kernel.backends.fused_cpu.primal import pack_group
from mask_torch.kernel.backends.fused_cpu.simd import LANES, compiled, inlined, lane_sum
from mask_torch.kernel.backends.fused_cpu.slopes import Work, unwind


@compiled
def rows_against_panel(
    x: Side,
    y: Side,
    plan: Plan,
    saturates: bool | None,
    sequence: np.ndarray,
    panel: np.ndarray,
    weights: np.ndarray,
    work: Work,
    x_result: np.ndarray,
    y_result: np.ndarray,
) -> None:
    """The results hold the steps of x and of y, end to end.

    `weights` is (len(x), 1, LANES), or (len(x), directions * columns, LANES).
    """
    columns = panel[: len(panel) - MOST_ROWS]
    for direction in range(x.values.shape[1]):
        pack(y.values, direction, y.starts, y.lengths, columns)
        row = 0
        for i in range(len(x.starts)):
            for t in range(x.lengths[i]):
                copy_step(x.values, x.starts[i] + t, direction, sequence, t)
            for j in range(len(columns)):
                place = direction * len(columns) + j if weights.shape[1] > 1 else 0
                store(work.weights, j, 0, load(weights, i, place))
            _pair(sequence[: x.lengths[i]], columns, plan, saturates, work)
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
    saturates: bool | None,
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
            for j in range(len(columns)):
                store(work.weights, j, 0, load(weights, group, 0))
            _pair(rows, columns, plan, saturates, work)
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
def _pair(x: np.ndarray, y: np.ndarray, plan: Plan, saturates: bool | None, work: Work) -> None:
    first = len(y) - len(x) if plan.last else first_offset(x)
    end = first + 1 if plan.last else len(y)
    for offset in range(first, end, BAND):
        if work.stop[0]:
            break
        if plan.wide:
            fill_band(x, y, offset, plan.first + 2, work.band)
        for k in range(0, min(BAND, end - offset), tile_rows(y)):
            tile, band = tile_at(offset + k, x, y), work.band[MOST_ROWS + k :]
            record(x, y, tile, plan, saturates, work.tape, band)
            unwind(x, y, tile, plan, saturates, work, band)
        if plan.wide:
            spread_band(x, y, offset, plan.first + 2, work)
