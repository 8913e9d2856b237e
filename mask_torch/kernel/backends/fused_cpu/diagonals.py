"""The recursion along the diagonals of 16 pairs at once, recorded on a tape.

Diagonals of the grid do not interact, in any layer. A tile of them runs forward onto a tape, and
for gradients backward off it, so memory grows with T and not T x T'. Row k of the tile at `offset`
is the diagonal of the cells (t, t + offset + k). Tiles overhang both ends of y: it starts with
MOST_ROWS steps of padding, and zeros follow it.
"""

from typing import NamedTuple

import numpy as np

from mask_torch.kernel.backends.fused_cpu.cells import (
    add_squares,
    erf,
    erf_cosine,
    floor,
    nearer_pole,
    relu,
)
from mask_torch.kernel.backends.fused_cpu.memory import (
    MOST_ROWS,
    Rows,
    full,
    load,
    store,
    tile_workspace,
    zero_tile,
)
from mask_torch.kernel.backends.fused_cpu.plan import Plan
from mask_torch.kernel.backends.fused_cpu.simd import fma, if_less, inlined, rarely

# What the tape holds of a cell. ReLU needs no d, and erf keeps its cosine in place of its gain.
R, U, PSI, E, GAIN, D = range(6)


class Tile(NamedTuple):
    offset: int
    top: int  # the first step of x
    bottom: int  # one past the last


def new_tape(
    height: int, width: int, n_layers: int, saturates: bool, dtype: np.dtype
) -> np.ndarray:
    """Each layer's cells follow a row of zeros, the state before a diagonal starts."""
    return tile_workspace(n_layers * (min(height, width) + 1), D + saturates, dtype)


@inlined
def first_offset(x: np.ndarray) -> int:
    return MOST_ROWS + 1 - len(x)


@inlined
def tile_at(offset: int, x: np.ndarray, y: np.ndarray) -> Tile:
    return Tile(offset, max(0, -offset), min(len(x), len(y) - offset))


@inlined
def tape_shift(tile: Tile, layer: int, plan: Plan, tape: np.ndarray) -> int:
    """A layer's cell at step t is in row t + shift of the tape."""
    return layer * (len(tape) // plan.n_layers) + 1 - tile.top


@inlined
def z_columns(layer: int, plan: Plan, y: np.ndarray) -> tuple[int, int]:
    z = plan.upper + 3 * (layer - 1) if layer else plan.first
    return z, z + 3 if layer else y.shape[1]


@inlined
def record(
    x: np.ndarray,
    y: np.ndarray,
    tile: Tile,
    plan: Plan,
    saturates: bool | None,
    tape: np.ndarray,
    band: np.ndarray | None = None,
) -> None:
    """Run a tile through all the layers. A `band` holds the distances of wide input."""
    zero, ntk = zero_tile(y), full(y, plan.ntk)
    for layer in range(plan.n_layers):
        z, end = z_columns(layer, plan, y)
        here, below = tape_shift(tile, layer, plan, tape), tape_shift(tile, layer - 1, plan, tape)
        r, u = zero, zero
        for t in range(tile.top, tile.bottom):
            j = Rows(t + tile.offset)
            memory = load(x, t, z) * load(y, j, z)
            d, rest = floor(zero) * 2, end
            if band is not None:  # noqa: SIM102 (Numba drops this branch only if it stands alone)
                if rarely(plan.wide and layer == 0):
                    d, rest = d + load(band, Rows(0), t), z + 2
            d, carried = add_squares(d, x, t, y, j, z, rest) * 0.5, memory * u
            if layer:
                rise = load(x, t, z + 2) * load(y, j, z + 2)
                d = fma(memory, r, fma(rise, load(tape, t + below, R), d))
                carried = fma(rise, load(tape, t + below, U), carried)
                e = if_less(d, 2 - d, d, 2 - d)
            else:
                d = fma(memory, r, d)
                e = nearer_pole(d, memory * r, x, t, y, j, z)
            psi = fma(d, 0 - ntk, ntk) + carried
            if saturates is None:
                r, gain = relu(d, e)
                store(tape, t + here, GAIN, gain)
            else:
                cosine = erf_cosine(e, x, t, y, j, 1 + 3 * layer)
                r, gain = erf(d, e, x, t, y, j, 1 + 3 * layer)
                store(tape, t + here, GAIN, cosine)
                store(tape, t + here, D, d)
            u = psi * gain
            store(tape, t + here, R, r)
            store(tape, t + here, U, u)
            store(tape, t + here, PSI, psi)
            store(tape, t + here, E, e)
