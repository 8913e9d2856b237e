"""The cells summed along x alone, which leaves a number for each step of y.

Here the diagonals run along y, and wrap round x. All cells of a tile then share one step of y, so
the sum along x needs no atomic operation. A lane holds ROWS diagonals of one sequence, spaced so
that neighbouring lanes read neighbouring steps.
"""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
import triton
import triton.language as tl
from torch import Tensor
from triton.language import constexpr, tensor

from mask_torch.kernel.backends.fused_gpu.cells import advance
from mask_torch.kernel.settings import Cell
from mask_torch.sequences.ragged import Ragged

ROWS, LANES = 8, 32
PARTS = 2**23  # of one launch: its lanes times the steps of y

_LOWEST = constexpr(-math.inf)


def step_sums(x: Ragged, y: Ragged, cell: Cell) -> tuple[Tensor, Tensor]:
    """The sums (N, directions, S'), and the largest 1 - r + u along x in each."""
    x_values = x.values.detach().permute(1, 2, 0).contiguous()
    y_values = y.values.detach().transpose(0, 1).contiguous()
    shape = len(x), *y_values.shape[:2]
    sums, peaks = (
        x_values.new_zeros(shape, dtype=torch.float64),
        x_values.new_full(shape, -math.inf),
    )
    pieces = y.grid()
    spans = torch.stack([pieces.starts, pieces.counts], dim=1)
    for which, counts, lanes in _launches(x, max(1, PARTS // len(y.values))):
        parts = x_values.new_empty(2, len(y.values), len(lanes))
        for direction, sides in enumerate(zip(x_values, y_values, strict=True)):
            with torch.cuda.device_of(parts):
                lane_parts[(len(y) * triton.cdiv(len(lanes), LANES),)](
                    *(*parts, *sides, len(x.values), spans, lanes, len(lanes)),
                    *(y_values.shape[2], cell.ntk, ROWS, LANES),
                    num_warps=1,
                    enable_fp_fusion=False,  # as in the other sums; Triton's default varies
                )
            by_sequence = partial(torch.segment_reduce, lengths=counts, unsafe=True)
            sums[which, direction] += by_sequence(parts[0].T.double(), "sum")
            largest = by_sequence(parts[1].T, "max")
            peaks[which, direction] = peaks[which, direction].maximum(largest)
    return sums.to(peaks.dtype), peaks


def _launches(x: Ragged, most: int) -> Iterator[tuple[slice, Tensor, Tensor]]:
    """Some sequences, the number of lanes that each has in this launch, and the table of lanes.

    A lane has its sequence's first step and length, its own first diagonal, and their spacing.
    """
    steps = x.grid()
    lanes = steps.derived(lambda lengths: (lengths + ROWS - 1) // ROWS)
    starts, lengths, counts = (lanes.each(c) for c in (steps.starts, steps.counts, lanes.counts))
    table, ends = (
        torch.stack([starts, lengths, lanes.positions, counts], dim=1),
        lanes.lengths.cumsum(),
    )
    for top in range(0, lanes.size, most):
        bottom = min(top + most, lanes.size)
        first, last = np.searchsorted(ends, [top, bottom - 1], side="right").tolist()
        which = slice(first, last + 1)
        edges = (lanes.starts[which] + lanes.counts[which], lanes.starts[which])
        yield which, edges[0].clamp_max(bottom) - edges[1].clamp_min(top), table[top:bottom]


@triton.jit(
    do_not_specialize=["stride", "n_lanes"],
    do_not_specialize_on_alignment=["sums", "peaks", "x", "y", "lanes"],
)
def lane_parts(
    sums: tensor,
    peaks: tensor,
    x: tensor,
    y: tensor,
    stride: tensor,
    spans: tensor,
    lanes: tensor,
    n_lanes: tensor,
    FEATURES: constexpr,
    NTK: constexpr,
    ROWS: constexpr,
    LANES: constexpr,
) -> None:
    """Fill `sums` and `peaks`, (S', n_lanes). `x` is (F, S) and `y` is (S', F).

    A program takes one sequence of y, whose first step and length are in `spans`.
    """
    across = (n_lanes + LANES - 1) // LANES
    span = spans + 2 * (tl.program_id(0) // across)
    lane = tl.program_id(0) % across * LANES + tl.arange(0, LANES)[None, :]
    entry = lanes + 4 * tl.minimum(lane, n_lanes - 1)
    sequence, length = x + tl.load(entry), tl.load(entry + 1).to(tl.int32)
    step = (tl.load(entry + 2) + tl.arange(0, ROWS)[:, None] * tl.load(entry + 3)).to(tl.int32)
    real = step < length
    step, stride = tl.where(real, step, 0), stride.to(tl.int64)

    r = tl.full((ROWS, LANES), 0, x.dtype.element_ty)
    u = r
    for column in range(tl.load(span), tl.load(span) + tl.load(span + 1)):
        x_step, y_step = sequence + step, y + tl.cast(column, tl.int64) * FEATURES
        r, u = advance(y_step, x_step, stride, r, u, FEATURES, NTK)[:2]
        value, place = 1 - r + u, tl.cast(column, tl.int64) * n_lanes + lane
        total = tl.sum(tl.where(real, tl.load(x_step) * value, 0), 0, keep_dims=True)
        largest = tl.max(tl.where(real, value, _LOWEST), 0, keep_dims=True)
        tl.store(sums + place, total * tl.load(y_step), lane < n_lanes)
        tl.store(peaks + place, largest, lane < n_lanes)
        step = tl.where(step + 1 == length, 0, step + 1)
