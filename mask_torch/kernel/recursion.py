"""The definition of the kernel: the recursion over steps (t, t'), in torch ops.

With z, a, c and omega from `steps.py`, r and u from cell (t-1, t'-1), and r_, u_ from the layer
below at (t, t'):

    d    = |z - z'|^2 / 2 + a a' r + c c' r_      one minus the correlation of S(t, t')
    psi  = 1 - d + a a' u + c c' u_               Psi(t, t'), on the same scale
    r, u = the activation's r, psi * its gain
    K    = sum of omega omega' (1 - r + u)        the NNGP kernel has no u

A first step has a = 0, so it needs no special case, and padding before it has no effect.
"""

import math
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from mask_torch.kernel import activations
from mask_torch.kernel.settings import Cell
from mask_torch.sequences.ragged import is_vmapped

State = list[tuple[Tensor, Tensor]]  # r and u of each layer, (..., T')

WIDE = 8  # from this many features on, a matrix product beats taking differences


def cell_sums(
    x: Tensor, y: Tensor, cell: Cell, *, checkpoint: bool = False, by_step: bool = False
) -> Tensor:
    """Sum the cells of each pair, or with `by_step` along x alone, which keeps the axis T'.

    `x` is (T, F, ..., 1) and `y` is (F, ..., T'). The axes "..." broadcast, and run over pairs.
    Sequences are aligned at their ends. With `checkpoint`, autograd holds one strip of rows.
    """
    if by_step:
        cell = cell._replace(last=False)
    if cell.last:
        shared = min(len(x), y.shape[-1])
        x, y = x[-shared:], y[..., -shared:]
    zero = x.new_zeros(1 if cell.last else y.shape[-1])
    state: State = [(zero, zero)] * cell.n_layers
    height = max(8, math.isqrt(len(x))) if checkpoint else len(x)
    total: Any = 0
    for top in range(0, len(x), height):
        rows = x[top : top + height]
        columns = y[..., top : top + height] if cell.last else y
        if checkpoint:
            from torch.utils.checkpoint import checkpoint as recomputed

            part, state = recomputed(
                _strip, rows, columns, state, cell, by_step, use_reentrant=False
            )
        else:
            part, state = _strip(rows, columns, state, cell, by_step)
        total = total + part
    return total


def _strip(
    rows: Tensor, y: Tensor, state: State, cell: Cell, by_step: bool
) -> tuple[Tensor, State]:
    total: Any = 0
    # The "last" readout needs one diagonal, so each row meets one column.
    columns = y.split(1, dim=-1) if cell.last else [y] * len(rows)
    for x, column in zip(rows, columns, strict=True):
        state = [(r, u) for r, u, _, _ in advance(x, column, state, cell)]
        r, u = state[-1]
        value = x[0] * column[0] * (1 - r + u if cell.ntk else 1 - r)
        total = total + (value.double() if by_step else value.sum(-1, dtype=torch.float64))
        if not cell.last:
            state = shifted(state)
    return total, state


def cell_rows(x: Tensor, y: Tensor, cell: Cell) -> Iterator[Tensor]:
    """1 - r + u for each step of x in turn, (..., T'). The shapes are those of `cell_sums`."""
    zero = x.new_zeros(y.shape[-1])
    state: State = [(zero, zero)] * cell.n_layers
    for row in x:
        state = [(r, u) for r, u, _, _ in advance(row, y, state, cell)]
        r, u = state[-1]
        yield 1 - r + u if cell.ntk else 1 - r
        state = shifted(state)


def step_cells(x: Tensor, y: Tensor, cell: Cell) -> Tensor:
    """omega omega' (1 - r + u) of one pair, (T, T'), from its features (T, directions, F)."""
    rows, columns = x.permute(0, 2, 1)[..., None], y.permute(2, 1, 0)
    cells = torch.stack(list(cell_rows(rows, columns, cell))) * rows[:, 0] * columns[0]
    return cells[:, 0] if cells.shape[1] == 1 else cells[:, 0] + cells[:, 1].flip(0, 1)


def shifted(state: State) -> State:
    """Move each cell under its successor on the diagonal."""
    return [(pad(r[..., :-1], (1, 0)), pad(u[..., :-1], (1, 0))) for r, u in state]


def advance(
    x: Tensor, y: Tensor, state: State, cell: Cell
) -> list[tuple[Tensor, Tensor, Tensor, Tensor]]:
    """One row of cells: r, u, d and gain of each layer."""
    layers: list[tuple[Tensor, Tensor, Tensor, Tensor]] = []
    for layer, (r, u) in enumerate(state):
        z, z_other = x[cell.z_columns(layer)], y[cell.z_columns(layer)]
        memory = z[0] * z_other[0]
        lost, carried = memory * r, memory * u
        if layer:
            below = z[2] * z_other[2]
            lost, carried = lost + below * layers[-1][0], carried + below * layers[-1][1]
        apart, together = _half_squares(z, z_other)
        d = apart + lost
        # 2 - d would cancel where the steps are nearly opposite.
        e = torch.where(d < 1.5, torch.where(d < 1, d, 2 - d), together - lost)
        if cell.erf:
            r, gain = activations.erf(d, e, x[cell.erf_columns(layer)], y[cell.erf_columns(layer)])
        else:
            r, gain = activations.relu(d, e)
        layers.append((r, (1 - d + carried) * gain if cell.ntk else u, d, gain))
    return layers


def _half_squares(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """|x - y|^2 / 2 and |x + y|^2 / 2 along the first axis."""
    if len(x) < WIDE or is_vmapped(x) or is_vmapped(y):
        return (x - y).square().sum(0) / 2, (x + y).square().sum(0) / 2
    wide_x, wide_y = x.double(), y.double()
    norms = (wide_x.square().sum(0) + wide_y.square().sum(0)) / 2
    products = torch.einsum("f...,f...->...", wide_x, wide_y)
    results = []
    for sign in (-1, 1):
        result = norms + sign * products
        # The product has cancelled in these few cells, and a square root comes next.
        close = (result < 1e-6).nonzero(as_tuple=True)
        if len(close[0]):
            left, right = (side.movedim(0, -1).expand(*result.shape, -1)[close] for side in (x, y))
            result = result.index_put(close, (left + sign * right).square().sum(1).double() / 2)
        results.append(result.to(x.dtype))
    return results[0], results[1]
