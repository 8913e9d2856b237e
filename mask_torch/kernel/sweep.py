"""The cells between sequences and landmarks, in torch ops.

The rows of the recursion are the steps of the pieces, which are short, and its columns are all the
steps of the sequences end to end. A first step has a = 0, so the sequences need no padding.
"""

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from mask_torch.kernel.recursion import cell_rows
from mask_torch.kernel.settings import Cell
from mask_torch.sequences.ragged import Ragged

_ROW_CELLS = 2**17  # of one row on a CPU


class Sweep:
    """For landmarks with the step features `y` (M, directions, F). It records no gradients."""

    def __init__(self, y: Ragged, cell: Cell) -> None:
        self._y, self._cell = y, cell
        order = np.argsort(-y.lengths, kind="stable")
        self._lengths = lengths = y.lengths[order]
        depths = np.arange(lengths[0], dtype=np.int64)[:, None]
        self._rows = y.index(y.starts[order] + np.minimum(depths, lengths - 1))  # (depths, pieces)

    def sums(self, x: Ragged) -> tuple[Tensor, Tensor]:
        """The sums of omega omega' k along each sequence, and the largest k: (N, directions, M)."""
        y, owners = self._y.values, x.grid().owners
        shape = y.shape[1], len(y), len(x)
        sums, peaks = y.new_zeros(shape, dtype=torch.float64), y.new_zeros(shape)
        for rows, cells in self._cells(x.values):
            own, some = owners.expand_as(cells), (len(cells), len(rows), len(x))
            weighted = (cells * x.values[:, :, 0].T[:, None]).double()
            sums[:, rows] = sums.new_zeros(some).scatter_add_(2, own, weighted)
            peaks[:, rows] = y.new_full(some, -math.inf).scatter_reduce_(2, own, cells, "amax")
        return sums.to(y.dtype).permute(2, 0, 1) * y[:, :, 0].T, peaks.permute(2, 0, 1)

    def shares(self, x: Ragged, weights: Tensor) -> Tensor:
        """Each step's part (directions, S) of the sums times weights (N, M)."""
        y, owners = self._y.values, x.grid().owners
        parts = y.new_zeros(y.shape[1], len(x.values), dtype=torch.float64)
        for rows, cells in self._cells(x.values):
            parts += (cells * y[rows, :, :1].transpose(0, 1) * weights.T[rows][:, owners]).sum(1)
        return parts * x.values[:, :, 0].T

    def gram(self) -> Tensor:
        """The kernel (M, M) between the landmarks."""
        y = self._y.values
        gram, omega = y.new_empty(len(y), len(y)), y[:, :, 0].T
        for rows, cells in self._cells(y):
            gram[rows] = (cells * omega[:, rows, None] * omega[:, None]).sum(0)
        return gram

    def _cells(self, x: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        """Each landmark once: some (n,), and their cells (directions, n, S) without the omegas."""
        columns, first = x.permute(2, 1, 0)[:, :, None].contiguous(), 0
        while first < len(self._lengths):
            lengths = self._lengths[first:][: _rows_at_once(x)]
            lengths = lengths[2 * lengths + 16 >= lengths[0]]  # so that padding at most doubles
            rows = self._rows[: lengths[0], first : first + len(lengths)]
            padded = self._y.values[rows].permute(0, 3, 2, 1)[..., None]
            for depth, cells in enumerate(cell_rows(padded, columns, self._cell)):
                running = int((lengths > depth).sum())
                yield rows[depth, :running], cells[:, :running]
            first += len(lengths)


def peak_cells(x: Ragged, y: Tensor, cell: Cell) -> Tensor:
    """The definition of the peaks (N, M). Without memory, a cell needs only its own two steps."""
    steps = x.values[:, 0][peak_rows(x, y, cell)]
    return next(cell_rows(steps.permute(2, 0, 1)[None], y[:, 0].T[:, None], cell))


def peak_rows(x: Ragged, y: Tensor, cell: Cell) -> Tensor:
    """The first row (N, M) of each sequence at which each landmark has its peak."""
    steps, columns = x.values.detach()[:, 0].T[:, :, None], y.detach()[:, 0].T[:, None]
    owners, size = x.grid().owners, steps.shape[1]
    peaks = steps.new_full((len(x), len(y)), -math.inf)
    firsts = torch.full_like(peaks, size, dtype=torch.int64)
    for rows in torch.arange(size, device=y.device).split(_rows_at_once(y)):
        cells = next(cell_rows(steps[None, :, rows], columns, cell))
        own = owners[rows, None].expand_as(cells)
        higher = peaks.scatter_reduce(0, own, cells, "amax")
        reaching = torch.where(cells >= higher.gather(0, own), rows[:, None], size)
        firsts = firsts.masked_fill(higher > peaks, size).scatter_reduce(0, own, reaching, "amin")
        peaks = higher
    return firsts


def _rows_at_once(y: Tensor) -> int:
    return max(1, _ROW_CELLS * (1 if y.is_cpu else 64) // len(y))
