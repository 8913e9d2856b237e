"""The recursion in torch ops, over tiles of sequences of like length. It runs on any device."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from mask_torch.kernel.recursion import cell_sums
from mask_torch.kernel.settings import Cell, Pairing, sums_shape
from mask_torch.sequences.ragged import Ragged

# A tile's sequences of x, and its steps of y. One row of its cells should fill the cache of a CPU,
# or keep a GPU busy.
CPU_TILE = (32, 2048)
DEVICE_TILE = (256, 16384)
DEVICE_BACKWARD_TILE = (64, 8192)  # autograd saves about 100 bytes a cell


class _Tile(NamedTuple):
    rows: np.ndarray
    columns: np.ndarray


def forward(x: Ragged, y: Ragged, pairing: Pairing, cell: Cell) -> Tensor:
    """The sums of cells. Autograd and `torch.func` see every operation."""
    shape = sums_shape(pairing, len(x), len(y), y.values.shape)
    # Made from both inputs, so that `torch.vmap` maps it if it maps either.
    sums = (x.values[0, 0, 0] + y.values[0, 0, 0]).new_zeros(shape)
    for tile in _tiles(x, y, pairing, DEVICE_TILE):
        block = _block(_padded(x, tile.rows), _padded(y, tile.columns), y, tile, pairing, cell)
        sums[_place(x, y, tile, pairing)] = block
        if pairing == "symmetric" and tile.rows is not tile.columns:
            sums[_place(x, y, _Tile(tile.columns, tile.rows), pairing)] = block.T
    return sums


def backward(
    weights: Tensor, x: Ragged, y: Ragged, pairing: Pairing, cell: Cell
) -> tuple[Tensor, Tensor]:
    """The gradients of (weights * forward).sum(), by autograd, recomputing a tile at a time."""
    gradients = torch.zeros_like(x.values), torch.zeros_like(y.values)
    for tile in _tiles(x, y, pairing, DEVICE_BACKWARD_TILE):
        weight = weights[_place(x, y, tile, pairing)]
        if pairing == "symmetric" and tile.rows is not tile.columns:
            weight = weight + weights.T[_place(x, y, tile, pairing)]
        parts = [side[which] for side, which in zip((x, y), tile, strict=True)]
        with torch.enable_grad():
            leaves = [part.values.detach().requires_grad_() for part in parts]
            left, right = (
                _padded(part.with_values(leaf), np.arange(len(part), dtype=np.int64))
                for part, leaf in zip(parts, leaves, strict=True)
            )
            block = _block(left, right, y, tile, pairing, cell, checkpoint=True)
        found = torch.autograd.grad(block, leaves, weight)
        for side, which, total, some in zip((x, y), tile, gradients, found, strict=True):
            total.index_add_(0, side.index(side.rows_of(which)), some)
    return gradients


def _block(
    x: Tensor,
    y: Tensor,
    all_y: Ragged,
    tile: _Tile,
    pairing: Pairing,
    cell: Cell,
    checkpoint: bool = False,
) -> Tensor:
    """From padded features (n, T, directions, F) to the sums of a tile."""
    x, y = x.permute(1, 3, 2, 0)[..., None], y.permute(3, 2, 0, 1).contiguous()
    if pairing != "paired":
        x, y = x[..., None], y[:, :, None]
    if pairing == "steps":
        block = cell_sums(x.contiguous(), y, cell, checkpoint=checkpoint, by_step=True)
        width = y.shape[-1]
        padding = width - all_y.lengths[tile.columns, None]
        real = np.flatnonzero(np.arange(width, dtype=np.int64) >= padding)
        return block.flatten(2)[:, :, all_y.index(real)].transpose(0, 1).to(x.dtype)
    block = cell_sums(x.contiguous(), y, cell, checkpoint=checkpoint).sum(0).to(x.dtype)
    if pairing == "symmetric" and tile.rows is tile.columns:
        return block.tril() + block.tril(-1).T
    return block


def _place(x: Ragged, y: Ragged, tile: _Tile, pairing: Pairing) -> tuple[Tensor, ...]:
    rows = x.index(tile.rows)
    if pairing == "steps":
        directions = x.index(np.arange(x.values.shape[1], dtype=np.int64))
        return rows[:, None, None], directions[:, None], x.index(y.rows_of(tile.columns))
    return (rows,) if pairing == "paired" else (rows[:, None], x.index(tile.columns))


def _padded(side: Ragged, which: np.ndarray) -> Tensor:
    """Align sequences at their ends. The padding repeats the first step, without its weight."""
    lengths = side.lengths[which, None]
    steps = np.arange(lengths.max(), dtype=np.int64) - (lengths.max() - lengths)
    padded = side.values[side.index(side.starts[which, None] + steps.clip(0))]
    omega = padded[..., :1] * side.index(steps >= 0)[..., None, None]
    return torch.cat([omega, padded[..., 1:]], dim=-1)


def _tiles(x: Ragged, y: Ragged, pairing: Pairing, off_cpu: tuple[int, int]) -> Iterator[_Tile]:
    count, steps = CPU_TILE if x.values.device.type == "cpu" else off_cpu
    if pairing == "paired":
        longer = np.maximum(x.lengths, y.lengths)
        room = count * steps // (1 + x.values.shape[-1] // 8)
        yield from (_Tile(group, group) for group in _groups(longer, len(x), room))
    elif pairing == "symmetric":
        groups = _groups(x.lengths, 2 * count, steps)
        # The shorter sequences take the rows, since the loop over rows runs in Python.
        yield from (_Tile(rows, columns) for i, rows in enumerate(groups) for columns in groups[i:])
    else:
        groups = _groups(y.lengths, len(y), steps)
        for rows in _groups(x.lengths, count, count * steps):
            yield from (_Tile(rows, columns) for columns in groups)


def _groups(lengths: np.ndarray, most: int, steps: int) -> list[np.ndarray]:
    """Sort by length, and cut into groups that padding at most doubles."""
    order = np.argsort(lengths, kind="stable")
    groups, first = [], 0
    while first < len(order):
        widths = lengths[order[first : first + min(most, steps)]]
        counts = np.arange(1, len(widths) + 1, dtype=np.int64)
        fits = (widths * counts <= steps) & (widths <= 2 * widths[0] + 16)
        groups.append(order[first : first + max(1, int(fits.sum()))])
        first += len(groups[-1])
    return groups
