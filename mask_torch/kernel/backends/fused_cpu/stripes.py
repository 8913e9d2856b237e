"""One ReLU layer's cells between a step and a block of landmarks, which fills one tile.

A block is striped: with R rows to a tile, landmark j stands in row j % R and lane j // R. Cell
(t, j) reads cell (t - 1, j - 1), so from one step to the next each row takes over the row above
it, which costs nothing, and only the top row needs its lanes moved. The state stays in registers.

`x` is (S, F) step features, and `y` is a panel (blocks, F, R, LANES).
"""

import math
from typing import Any

import numpy as np
from numba.core import types
from numba.extending import intrinsic

from mask_torch.kernel import polynomials
from mask_torch.kernel.backends.fused_cpu.cells import add_squares, may_oppose, nearer_pole
from mask_torch.kernel.backends.fused_cpu.memory import load, store, zero_tile
from mask_torch.kernel.backends.fused_cpu.simd import (
    LANES,
    Vector,
    VectorType,
    absolute,
    any_less,
    fma,
    if_less,
    inlined,
    join,
    pick,
    polynomial,
    rarely,
    row_min,
    split,
    sqrt,
)

PRODUCTS = 7  # from this many features on, d comes from a product, at half the cost of differences
# A product is off by about 1e-7, which the square root magnifies near the poles. Cells with a
# smaller e than this are taken from differences.
_NEAR = 2.0**-10

_per_sine = polynomial(polynomials.angle_per_sine)
_tail = polynomial(polynomials.tail)


@inlined
def cell(
    x: np.ndarray, t: int, y: np.ndarray, block: int, r: Vector, u: Vector
) -> tuple[Vector, Vector]:
    """r and u of `recursion.py`, from those of the cells before them."""
    memory = load(x, t, 1) * load(y, block, 1)
    lost = memory * r
    if y.shape[1] >= PRODUCTS:
        d = fma(memory, r, _product(x, t, y, block, 1 - memory))
        cosine = 1 - d
        squared_sine = fma(d, cosine, d)
        doubtful = any_less(row_min(squared_sine), 2 * _NEAR)
    else:
        d = fma(_squares(x, t, y, block, 1), 0.5, lost)
        cosine = 1 - d
        squared_sine = absolute(fma(d, cosine, d))
        doubtful = may_oppose(load(x, t, 1), load(x, t, 2), None)
    if rarely(doubtful):
        exact, e = _near_pole(x, t, y, block, lost)
        d = if_less(squared_sine, 2 * _NEAR, exact, d)
        squared_sine = if_less(squared_sine, 2 * _NEAR, e * (2 - e), squared_sine)
        cosine = 1 - d
    sine = sqrt(squared_sine)
    acute = sine * _per_sine(absolute(cosine))
    loss = if_less(cosine, 0, 1 - acute, acute)  # the angle over pi, which is 1 - gain
    psi = fma(memory, u, cosine)
    return fma(cosine, loss, fma(sine, -1 / math.pi, d)), fma(-psi, loss, psi)


@inlined
def memoryless(x: np.ndarray, t: int, y: np.ndarray, block: int) -> Vector:
    """The NTK's 1 - r + u where a is always 0."""
    if y.shape[1] >= PRODUCTS:
        d = _product(x, t, y, block, zero_tile(y) + 1)
        e = if_less(d, 2 - d, d, 2 - d)
        doubtful = any_less(row_min(e), _NEAR)
    else:
        d = _squares(x, t, y, block, 2) * 0.5
        e = absolute(if_less(d, 2 - d, d, 2 - d))
        doubtful = may_oppose(load(x, t, 1), load(x, t, 2), None)
    if rarely(doubtful):
        exact, nearer = _near_pole(x, t, y, block, zero_tile(y))
        d, e = if_less(e, _NEAR, exact, d), if_less(e, _NEAR, nearer, e)
    return fma(sqrt(e), _tail(e), 2 - d - e)


@inlined
def _product(x: np.ndarray, t: int, y: np.ndarray, block: int, total: Vector) -> Vector:
    """`total` less z . z', without the a."""
    for feature in range(2, y.shape[1]):
        total = fma(-load(x, t, feature), load(y, block, feature), total)
    return total


@inlined
def _squares(x: np.ndarray, t: int, y: np.ndarray, block: int, first: int) -> Vector:
    """|z - z'|^2 from column `first` on."""
    gap = load(x, t, first) - load(y, block, first)
    other = load(x, t, first + 1) - load(y, block, first + 1)
    return add_squares(fma(gap, gap, other * other), x, t, y, block, first + 2, y.shape[1])


@inlined
def _near_pole(
    x: np.ndarray, t: int, y: np.ndarray, block: int, lost: Vector
) -> tuple[Vector, Vector]:
    """d and e, without cancellation."""
    d = fma(_squares(x, t, y, block, 1), 0.5, lost)
    return d, absolute(nearer_pole(d, lost, x, t, y, block, 1))


@inlined
def handed_on(edges: np.ndarray, row: int, column: int, tile: Vector) -> Vector:
    """Each landmark's value in the place of the next. `edges` carries one from block to block."""
    moved, bottom = _shifted(load(edges, row, column), tile)
    store(edges, row, column, bottom)
    return moved


@intrinsic
def _shifted(_: Any, before: Any, tile: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        *rows, bottom = split(builder, values[1])
        top = pick(builder, range(LANES - 1, 2 * LANES - 1), values[0], bottom)
        moved = join(builder, [top, *rows])
        return context.make_tuple(builder, signature.return_type, [moved, bottom])

    return types.Tuple([tile, VectorType(tile.dtype)])(before, tile), generate


@intrinsic
def in_order(_: Any, tile: Any) -> Any:
    """A striped tile, with its landmarks one after another."""
    places = [j % tile.rows * LANES + j // tile.rows for j in range(tile.rows * LANES)]
    return tile(tile), lambda context, builder, signature, values: pick(builder, places, values[0])
