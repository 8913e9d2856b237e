"""The cells summed along x alone, which leaves a number for each step of y."""

import numpy as np

from mask_torch.kernel.backends.fused_cpu.cells import pack
from mask_torch.kernel.backends.fused_cpu.diagonals import (
    R,
    U,
    first_offset,
    record,
    tape_shift,
    tile_at,
)
from mask_torch.kernel.backends.fused_cpu.memory import (
    MOST_ROWS,
    Rows,
    copy_step,
    full,
    load,
    store,
    tile_rows,
)
from mask_torch.kernel.backends.fused_cpu.plan import Plan, Side
from mask_torch.kernel.backends.fused_cpu.simd import compiled, fma, widen

_RUN = 128  # diagonals that are summed in float32, before their sum joins one in float64


@compiled
def rows_against_panel(
    x: Side,
    y: Side,
    plan: Plan,
    saturates: bool | None,
    sequence: np.ndarray,
    panel: np.ndarray,
    tape: np.ndarray,
    run: np.ndarray,
    stop: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Add to `sums` (len(x), directions * columns, LANES). `run` is (len(panel), 1, LANES)."""
    columns = panel[: len(panel) - MOST_ROWS]
    for direction in range(x.values.shape[1]):
        pack(y.values, direction, y.starts, y.lengths, columns)
        for i in range(len(x.starts)):
            rows = sequence[: x.lengths[i]]
            for t in range(len(rows)):
                copy_step(x.values, x.starts[i] + t, direction, sequence, t)
            for begin in range(first_offset(rows), len(columns), _RUN):
                if stop[0]:
                    return
                for offset in range(begin, min(begin + _RUN, len(columns)), tile_rows(panel)):
                    tile = tile_at(offset, rows, columns)
                    record(rows, columns, tile, plan, saturates, tape)
                    shift = tape_shift(tile, plan.n_layers - 1, plan, tape)
                    for t in range(tile.top, tile.bottom):
                        j, value = Rows(t + offset), 1 - load(tape, t + shift, R)
                        value = value + load(tape, t + shift, U)
                        store(run, j, 0, fma(load(rows, t, 0), value, load(run, j, 0)))
                for step in range(max(0, begin), min(len(columns), begin + _RUN + len(rows))):
                    place, part = direction * len(columns) + step, load(run, step, 0)
                    total = load(sums, i, place) + widen(part * load(columns, step, 0))
                    store(sums, i, place, total)
                    store(run, step, 0, full(panel, 0))
