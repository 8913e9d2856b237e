"""The recursion of `recursion.py` for 16 pairs at once, a tile of rows at a time.

The cells of one column do not depend on each other, so a tile moves along its rows in registers,
and only its bottom row is kept for the next tile. Every first step has a = 0, so the sequences of
x can follow each other through the same tiles, and no state is ever cleared.

`general` is None for one layer of few features, so that Numba does not compile the other branches.
"""

import numpy as np

from mask_torch.kernel.backends.fused_cpu.cells import pack
from mask_torch.kernel.backends.fused_cpu.memory import (
    Rows,
    copy_step,
    load,
    store,
    store_rows,
    tile_rows,
    zero_tile,
)
from mask_torch.kernel.backends.fused_cpu.plan import RUN, STRIP, Plan, Side, Work
from mask_torch.kernel.backends.fused_cpu.products import fill_gaps
from mask_torch.kernel.backends.fused_cpu.runs import advance, feed_first, feed_upper
from mask_torch.kernel.backends.fused_cpu.simd import LANES, compiled, inlined, widen


@compiled
def rows_against_panel(
    x: Side,
    y: Side,
    plan: Plan,
    saturates: bool | None,
    general: bool | None,
    strip: np.ndarray,
    panel: np.ndarray,
    work: Work,
    sums: np.ndarray,
) -> None:
    """Add to `sums`, (len(x), 1, LANES), each sequence of x against at most 16 of y."""
    columns = panel[: len(work.above)]
    for direction in range(x.values.shape[1]):
        pack(y.values, direction, y.starts, y.lengths, columns)
        count = 0
        for i in range(len(x.starts)):
            shift = len(columns) - x.lengths[i]
            for t in range(max(0, -shift) if plan.last else 0, x.lengths[i]):
                copy_step(x.values, x.starts[i] + t, direction, strip, count)
                work.owners[count] = i
                count += 1
                ended = t + 1 == x.lengths[i] and (plan.last or i + 1 == len(x.starts))
                if count == STRIP or ended:
                    corner = t + 1 - count + shift
                    _sweep(strip, count, columns, corner, plan, saturates, general, work, sums)
                    count = 0


@compiled
def pairs(
    x: Side,
    y: Side,
    plan: Plan,
    saturates: bool | None,
    general: bool | None,
    x_panel: np.ndarray,
    y_panel: np.ndarray,
    work: Work,
    sums: np.ndarray,
) -> None:
    """Add to `sums`, (groups of 16, 1, LANES), each sequence of x against its partner in y."""
    for group in range(len(sums)):
        for row in range(STRIP):
            work.owners[row] = group
        for direction in range(x.values.shape[1]):
            height = pack_group(x, group, direction, x_panel, 0)
            columns = y_panel[: pack_group(y, group, direction, y_panel, 0)]
            shift = len(columns) - height
            for t in range(max(0, -shift) if plan.last else 0, height, STRIP):
                count = min(STRIP, height - t)
                _sweep(x_panel[t:], count, columns, t + shift, plan, saturates, general, work, sums)


@compiled
def scatter(
    sums: np.ndarray,
    rows: np.ndarray,
    columns: np.ndarray,
    skew: int,
    straight: bool,
    mirrored: bool,
    result: np.ndarray,
) -> None:
    """Put a task's sums in the matrix. NumPy's indexing would hold the GIL meanwhile."""
    for i in range(len(rows)):
        for lane in range(min(len(columns), i + skew + 1)):
            if straight:
                result[rows[i], columns[lane]] = sums[i, 0, lane]
            if mirrored:
                result[columns[lane], rows[i]] = sums[i, 0, lane]


@inlined
def pack_group(side: Side, group: int, direction: int, panel: np.ndarray, margin: int) -> int:
    """Returns the number of steps filled, of which the first `margin` are padding in all lanes."""
    starts = side.starts[group * LANES : (group + 1) * LANES]
    lengths = side.lengths[group * LANES : (group + 1) * LANES]
    steps = 0
    for lane in range(len(lengths)):
        steps = max(steps, lengths[lane] + margin)
    pack(side.values, direction, starts, lengths, panel[:steps])
    return steps


@inlined
def _sweep(
    x: np.ndarray,
    count: int,
    y: np.ndarray,
    corner: int,
    plan: Plan,
    saturates: bool | None,
    general: bool | None,
    work: Work,
    sums: np.ndarray,
) -> None:
    """The first `count` rows of x. The "last" readout needs only the diagonal from (0, corner)."""
    if work.stop[0]:
        return
    height = tile_rows(y)
    if general is not None and plan.wide:
        fill_gaps(x, count, y, plan.first + 2, work.gaps)
    for top in range(0, count, height):
        t, total = Rows(top), widen(zero_tile(y))
        # One column past the diagonal, where `slide` stores its last cell.
        begin = corner + top if plan.last else 0
        right = min(len(y), begin + height + 1) if plan.last else len(y)
        while begin < right:
            # Runs are counted from the right, so that padding on the left changes no bit.
            end, run = begin + (right - begin - 1) % RUN + 1, zero_tile(y)
            for layer in range(plan.n_layers):
                z = plan.upper + 3 * (layer - 1) if layer else plan.first
                if general is not None and layer:
                    feed_upper(x, t, y, begin, end, z, work.cells)
                else:
                    feed_first(x, t, y, begin, end, plan, work)
                run = advance(x, t, y, begin, end, plan, saturates, layer, z, work)
            total, begin = total + widen(run), end
        store_rows(work.totals, total * widen(load(x, t, 0)))
        for row in range(min(height, count - top)):
            owner = work.owners[top + row]
            store(sums, owner, 0, load(sums, owner, 0) + load(work.totals, row, 0))
