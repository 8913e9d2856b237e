"""The sum of each diagonal, whose two numbers of state stay in registers."""

import triton
import triton.language as tl
from triton.language import constexpr, tensor

from mask_torch.kernel.backends.fused_gpu.cells import SIZES, advance, column_at, locate


@triton.jit(do_not_specialize=SIZES, do_not_specialize_on_alignment=["x", "y", "sums"])
def diagonal_sums(
    sums: tensor,
    x: tensor,
    y: tensor,
    stride: tensor,
    rows: tensor,
    lanes: tensor,
    n_rows: tensor,
    n_lanes: tensor,
    skew: tensor,
    last: tensor,
    FEATURES: constexpr,
    NTK: constexpr,
    PAIRED: constexpr,
    ROWS: constexpr,
    LANES: constexpr,
    STRIP: constexpr,
) -> None:
    """Fill `sums`, (n_lanes, n_rows) in float64. Each program has one tile."""
    row, lane, _, lag, x_span, y_span, height = locate(
        tl.program_id(0), rows, lanes, n_rows, n_lanes, skew, last, ROWS, LANES, PAIRED
    )
    stride = stride.to(tl.int64)
    zeros = tl.full((ROWS, LANES), 0, x.dtype.element_ty)
    r, u, total = zeros, zeros, zeros.to(tl.float64)
    column = column_at(tl.maximum(height - 1, 0), lag, y_span)

    # Strips are counted from the end, so a pair's rounding does not depend on its tile.
    for strip in range((height + STRIP - 1) // STRIP, 0, -1):
        run = zeros
        for back in range(tl.minimum(height, strip * STRIP) - 1, (strip - 1) * STRIP - 1, -1):
            # Before its start, x repeats its first step without the weight.
            step = x_span[1] - back
            x_step, y_step = x + tl.maximum(step, x_span[0]).to(tl.int64) * FEATURES, y + column
            r, u = advance(x_step, y_step, stride, r, u, FEATURES, NTK)[:2]
            omega = tl.where(step >= x_span[0], tl.load(x_step), 0)
            run = tl.fma(omega * tl.load(y_step), 1 - r + u if NTK else 1 - r, run)
            column = tl.where(column == y_span[1], y_span[0], column + 1)
        total += run.to(tl.float64)
    tl.store(sums + lane.to(tl.int64) * n_rows + row, total, (row < n_rows) & (lane < n_lanes))
