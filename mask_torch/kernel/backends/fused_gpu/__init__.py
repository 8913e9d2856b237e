"""The fused back end for a GPU, in Triton. It covers one-layer ReLU."""

from typing import Any

import torch
import triton
from torch import Tensor

from mask_torch.kernel.backends.fused_gpu import adjoint, primal
from mask_torch.kernel.backends.fused_gpu.blocks import Block, plan
from mask_torch.kernel.backends.fused_gpu.columns import step_sums
from mask_torch.kernel.settings import Cell, Pairing
from mask_torch.sequences.ragged import Ragged

# Triton reads TRITON_INTERPRET when the kernels are defined.
INTERPRETED = not isinstance(primal.diagonal_sums, triton.JITFunction)

STRIP = 64  # steps that are summed in float32, and that the backward pass holds at once
TAPE_BYTES = 2**28
# A tile is one warp's work. These sizes fit its registers, and its loops need no other warp.
ROWS, LANES = 4, 64
# The interpreter's time goes by the number of operations, and hardly by their size.
FIT_TILES = INTERPRETED


def forward(x: Ragged, y: Ragged, pairing: Pairing, cell: Cell) -> Tensor:
    if pairing == "steps":
        return step_sums(x, y, cell)[0]
    result = x.values.new_zeros((len(x),) if pairing == "paired" else (len(x), len(y)))
    x_values, y_values = _layouts(x, y)
    for block in plan(x, y, pairing, cell.last):
        settings = _settings("forward", x_values, block, pairing, cell)
        parts = x_values.new_empty(len(block.lane_table), block.n_rows, dtype=torch.float64)
        totals = []
        for sides in zip(x_values, y_values, strict=True):
            with torch.cuda.device_of(parts):
                launch = primal.diagonal_sums[(_tile_count(block, settings),)]
                launch(parts, *_operands(*sides, block, cell), **settings)
            # This adds a pair's diagonals in order, so that equal pairs get equal bits.
            totals.append(torch.segment_reduce(parts, "sum", offsets=block.offsets, unsafe=True))
        sums = sum(totals[1:], totals[0]).T.to(result.dtype)
        if pairing == "paired":
            result[block.columns] = sums[0]
        elif pairing == "cross":
            result[block.rows[:, None], block.columns] = sums
        else:
            result[block.rows[:, None], block.columns] += sums.triu(block.skew)
            result[block.columns, block.rows[:, None]] += sums.triu(block.skew + 1)
    return result


def backward(
    weights: Tensor, x: Ragged, y: Ragged, pairing: Pairing, cell: Cell
) -> tuple[Tensor, Tensor]:
    x_values, y_values = _layouts(x, y)
    by_step = pairing == "steps"
    if by_step:
        pairing, cell = "cross", cell._replace(last=False)
    # An entry takes a term from every tile that meets it, which is too many to add in float32.
    x_total, y_total = (v.new_zeros(v.shape, dtype=torch.float64) for v in (x_values, y_values))
    height = min(x.lengths.max(), y.lengths.max()) if cell.last else x.lengths.max()
    depth = STRIP + -(-int(height) // STRIP)
    for block in plan(x, y, pairing, cell.last):
        settings = _settings("backward", x_values, block, pairing, cell) | {"BY_STEP": by_step}
        shape = depth, 2, settings["ROWS"], settings["LANES"]
        room = TAPE_BYTES // (torch.Size(shape).numel() * x_values.itemsize)
        tapes = x_values.new_empty(max(1, min(room, _tile_count(block, settings))), *shape)
        if by_step:
            each = list(weights[block.rows].transpose(0, 1).contiguous())
        else:
            each = [_block_weights(weights, block, pairing).contiguous()] * len(x_values)
        directions = zip(x_total, y_total, x_values, y_values, each, strict=True)
        for *totals, x_side, y_side, weight in directions:
            operands = _operands(x_side, y_side, block, cell)
            with torch.cuda.device_of(tapes):
                launch = adjoint.gradients[(len(tapes),)]
                launch(*totals, weight, weight.shape[-1], tapes, depth, *operands, **settings)
        del tapes  # so that the next block gets the same memory
    x_total, y_total = x_total.transpose(0, 1), y_total.permute(2, 0, 1)
    return x_total.to(x.values.dtype).contiguous(), y_total.to(y.values.dtype).contiguous()


def _block_weights(weights: Tensor, block: Block, pairing: Pairing) -> Tensor:
    if pairing == "paired":
        return weights[block.columns]
    own = weights[block.rows[:, None], block.columns]
    if pairing == "cross":
        return own
    return own.triu(block.skew) + weights[block.columns, block.rows[:, None]].triu(block.skew + 1)


def _layouts(x: Ragged, y: Ragged) -> tuple[Tensor, Tensor]:
    """x as (directions, S, F), and y as (directions, F, S')."""
    x_values, y_values = x.values.detach(), y.values.detach()
    return x_values.transpose(0, 1).contiguous(), y_values.permute(1, 2, 0).contiguous()


def _operands(x: Tensor, y: Tensor, block: Block, cell: Cell) -> tuple[Any, ...]:
    sizes = block.n_rows, len(block.lane_table), block.skew, int(cell.last)
    return x, y, y.shape[1], block.row_table, block.lane_table, *sizes


def _settings(stage: str, x: Tensor, block: Block, pairing: Pairing, cell: Cell) -> dict[str, Any]:
    rows, lanes = ROWS, LANES // 2 if (stage, x.dtype) == ("backward", torch.float64) else LANES
    if FIT_TILES:
        rows = triton.next_power_of_2(min(block.n_rows, 32))
        lanes = triton.next_power_of_2(min(len(block.lane_table), 2048))
    return {
        "FEATURES": x.shape[2],
        "NTK": cell.ntk,
        "PAIRED": pairing == "paired",
        "ROWS": 1 if pairing == "paired" else rows,
        "LANES": lanes,
        "STRIP": STRIP,
        "num_warps": 1,
        # The sums fuse only where they say `fma`, so that paired and full tiles round alike.
        "enable_fp_fusion": stage == "backward",
    }


def _tile_count(block: Block, settings: dict[str, Any]) -> int:
    across = triton.cdiv(len(block.lane_table), settings["LANES"])
    return triton.cdiv(block.n_rows, settings["ROWS"]) * across
