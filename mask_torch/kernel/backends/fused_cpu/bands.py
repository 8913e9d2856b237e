"""The backward pass's work on many channels, for a band of diagonals at once.

A panel of many channels outgrows the cache. So its distances are taken before the band's tiles run,
and its gradients added after them, a few channels at a time. `band[MOST_ROWS + k, t]` belongs to
the cell (t, t + offset + k). It holds the distance, which the tile replaces with that distance's
gradient, or 0 if no tile covers the cell. Rows of zeros stand above and below.
"""

import numpy as np

from mask_torch.kernel.backends.fused_cpu.cells import add_squares
from mask_torch.kernel.backends.fused_cpu.memory import (
    MOST_ROWS,
    Rows,
    load,
    store,
    tile_rows,
    workspace,
    zero_tile,
)
from mask_torch.kernel.backends.fused_cpu.simd import inlined, row_sum
from mask_torch.kernel.backends.fused_cpu.slopes import Work

BAND = 32  # diagonals
_FILL_CHANNELS, _SPREAD_CHANNELS = 16, 64  # in hand at once


def new_band(height: int, dtype: np.dtype) -> np.ndarray:
    return workspace(BAND + 2 * MOST_ROWS, height, dtype)


@inlined
def fill_band(x: np.ndarray, y: np.ndarray, offset: int, first: int, band: np.ndarray) -> None:
    """|x - y|^2 over the features from `first` on."""
    for begin in range(first, y.shape[1], _FILL_CHANNELS):
        end = min(begin + _FILL_CHANNELS, y.shape[1])
        for t in range(max(0, -offset - BAND), min(len(x), len(y) - offset)):
            for k in range(0, BAND, tile_rows(y)):
                j, row = t + offset + k, Rows(MOST_ROWS + k)
                total = zero_tile(y) if begin == first else load(band, row, t)
                if 0 <= j < len(y):
                    total = add_squares(total, x, t, y, Rows(j), begin, end)
                store(band, row, t, total)


@inlined
def spread_band(x: np.ndarray, y: np.ndarray, offset: int, first: int, work: Work) -> None:
    """Add the gradients of the features from `first` on. Those of y gather in registers."""
    height, x_gradient, y_gradient = tile_rows(y), work.x_gradient, work.y_gradient
    for begin in range(first, y.shape[1], _SPREAD_CHANNELS):
        for j in range(max(0, offset), min(len(y), offset + BAND + len(x)), height):
            top, bottom = max(0, j - offset - BAND + 1), min(j + height, len(y)) - offset
            for feature in range(begin, min(begin + _SPREAD_CHANNELS, y.shape[1])):
                other, total = load(y, Rows(j), feature), load(y_gradient, Rows(j), feature)
                for t in range(top, min(bottom, len(x))):
                    along = load(work.band, Rows(MOST_ROWS + j - t - offset), t)
                    part = along * (load(x, t, feature) - other)
                    store(x_gradient, t, feature, load(x_gradient, t, feature) + row_sum(part))
                    total = total - part
                store(y_gradient, Rows(j), feature, total)
