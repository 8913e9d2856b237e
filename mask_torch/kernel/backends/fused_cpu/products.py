"""|x - y|^2 over many channels, from a matrix product: half the arithmetic of differences.

The product is written out, as a BLAS library may round equal pairs differently in different
places of a matrix, and duplicates must be at a distance of exactly 0.
"""

import numpy as np

from mask_torch.kernel.backends.fused_cpu.cells import add_squares
from mask_torch.kernel.backends.fused_cpu.memory import (
    Rows,
    full,
    load,
    store,
    tile_rows,
    zero_tile,
)
from mask_torch.kernel.backends.fused_cpu.simd import any_less, fma, if_less, inlined

_CANCELLED = 1 / 16  # a gap below this share of the squared norms is taken from differences


@inlined
def fill_gaps(x: np.ndarray, count: int, y: np.ndarray, first: int, gaps: np.ndarray) -> None:
    """For `count` rows of x, over the features from `first` on. Column len(y) gets |x|^2."""
    height, zero = tile_rows(y), zero_tile(y)
    for top in range(0, count, height):
        x_norm = zero
        for feature in range(first, y.shape[1]):
            x_norm = fma(load(x, Rows(top), feature), load(x, Rows(top), feature), x_norm)
        store(gaps, Rows(top), len(y), x_norm)

    for j in range(len(y)):
        y_norm = full(y, 0)
        for top in range(0, count, 2 * height):
            upper, lower, y_norm = zero, zero, full(y, 0)
            for feature in range(first, y.shape[1]):
                other = load(y, j, feature)
                upper = fma(load(x, Rows(top), feature), other, upper)
                lower = fma(load(x, Rows(top + height), feature), other, lower)
                y_norm = fma(other, other, y_norm)
            store(gaps, Rows(top), j, upper)
            store(gaps, Rows(top + height), j, lower)
        for top in range(0, count, height):
            t = Rows(top)
            norms = load(gaps, t, len(y)) + y_norm
            gap, least = fma(load(gaps, t, j), -2, norms), norms * _CANCELLED
            if any_less(gap, least):
                gap = if_less(gap, least, add_squares(zero, x, t, y, j, first, y.shape[1]), gap)
            store(gaps, t, j, gap)
