"""Rows times a fixed upper triangular matrix.

This skips the zeros, which a BLAS product would not, and gives a row the same bits in any batch.
"""

import numpy as np
import torch
from torch import Tensor

from mask_torch.kernel.backends.fused_cpu.memory import (
    MOST_ROWS,
    Rows,
    load,
    store,
    tile_rows,
    zero_tile,
)
from mask_torch.kernel.backends.fused_cpu.rows import blocks_of
from mask_torch.kernel.backends.fused_cpu.simd import LANES, compiled_loop, fma
from mask_torch.threads import in_threads

_TASK_ROWS = 512


class TriangularProduct:
    def __init__(self, upper: Tensor) -> None:
        self._blocks = blocks_of(np.pad(upper.numpy(), ((0, 0), (0, -len(upper) % LANES))))

    def __call__(self, rows: Tensor) -> Tensor:
        (count, size), blocks = rows.shape, self._blocks
        padded = np.zeros((count + -count % MOST_ROWS, blocks.shape[1]), blocks.dtype)
        padded[:count] = rows.detach().numpy()
        result = np.empty((len(padded), len(blocks), LANES), blocks.dtype)
        if count <= _TASK_ROWS:
            _multiply(padded, blocks, result)
        else:
            parts = [slice(top, top + _TASK_ROWS) for top in range(0, count, _TASK_ROWS)]
            in_threads(lambda part: _multiply(padded[part], blocks, result[part]), parts)
        return torch.from_numpy(result.reshape(len(padded), -1)[:count, :size])


@compiled_loop
def _multiply(rows: np.ndarray, blocks: np.ndarray, result: np.ndarray) -> None:
    for block in range(len(blocks)):
        for top in range(0, len(rows), tile_rows(rows)):
            total = zero_tile(rows)
            for inner in range(min((block + 1) * LANES, blocks.shape[1])):
                total = fma(load(rows, Rows(top), inner), load(blocks, block, inner), total)
            store(result, Rows(top), block, total)
