"""Cut the work into launches, from the lengths alone."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from torch import Tensor

from mask_torch.kernel.settings import Pairing
from mask_torch.sequences.ragged import Ragged

DIAGONALS = 2**24  # of one launch, each of which leaves a float64 sum
WIDTH = 2**16  # lanes of one launch, unless one sequence has more
INT32_STEPS = 2**30  # below this, the tables and the sum of any two of their entries fit int32


class Block(NamedTuple):
    """Some sequences of x against some of y. Paired work is one row of all its pairs."""

    rows: Tensor  # which sequences of x, shortest first
    columns: Tensor  # which sequences of y
    row_table: Tensor  # (rows, 2): the first and final step
    lane_table: Tensor  # (lanes, 4): the same, the column, and how far from y's end the lane ends
    offsets: Tensor  # (columns + 1,): where each column's lanes start
    n_rows: int
    skew: int  # only the pairs with row + skew <= column are wanted


def plan(x: Ragged, y: Ragged, pairing: Pairing, last: bool) -> Iterator[Block]:
    x_order = np.argsort(x.lengths, kind="stable")
    y_order = np.argsort(y.lengths, kind="stable") if pairing == "cross" else x_order
    # The "last" readout needs only the diagonal that ends where both sequences do.
    counts = np.ones_like(y_order) if last else y.lengths[y_order]
    dtype = np.int32 if len(x.values) + len(y.values) < INT32_STEPS else np.int64

    for group in _groups(counts, DIAGONALS // 16 if pairing == "paired" else WIDTH):
        columns, offsets = y_order[group], np.concatenate([[0], np.cumsum(counts[group])])
        owners = np.repeat(np.arange(len(columns), dtype=np.int64), counts[group])
        lags = np.arange(len(owners), dtype=np.int64) - offsets[owners]
        table = np.column_stack([_spans(y, columns)[owners], owners, lags]).astype(dtype, order="C")
        which, lanes, starts = y.index(columns), y.index(table), y.index(offsets)
        if pairing == "paired":
            yield Block(
                which, which, x.index(_spans(x, columns).astype(dtype)), lanes, starts, 1, 0
            )
            continue
        # The shorter sequence of a symmetric pair takes the row, whose steps run one by one.
        needed = x_order[: group.stop] if pairing == "symmetric" else x_order
        height = max(1, DIAGONALS // len(owners))
        for top in range(0, len(needed), height):
            rows = needed[top : top + height]
            skew = top - group.start if pairing == "symmetric" else -len(rows)
            spans = x.index(_spans(x, rows).astype(dtype))
            yield Block(x.index(rows), which, spans, lanes, starts, len(rows), skew)


def _spans(side: Ragged, which: np.ndarray) -> np.ndarray:
    return np.column_stack([side.starts[which], side.starts[which] + side.lengths[which] - 1])


def _groups(counts: np.ndarray, most: int) -> Iterator[slice]:
    ends, first = np.cumsum(counts), 0
    while first < len(counts):
        stop = int(np.searchsorted(ends, ends[first] - counts[first] + most, side="right"))
        yield slice(first, max(stop, first + 1))
        first = max(stop, first + 1)
