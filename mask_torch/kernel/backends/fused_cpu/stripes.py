"""One ReLU layer's cells between a step and a block of landmarks, which fills one tile.

A block is striped: with R rows to a tile, landmark j stands in row j % R and lane j // R. Cell
(t, j) reads cell (t - 1, j - 1), so from one step to the next each row takes over the row above
it, which costs nothing, and only the top row needs its lanes moved.

`x` is (S, F) step features, and `y` is a panel (blocks, F, R, LANES).
"""

import math
from typing import Any

import numpy as np
from numba.core import types
from numba.extending import intrinsic

from mask_torch.kernel import polynomials
from mask_torch.kernel.backends.fused_cpu.cells import add_squares, nearer_pole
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

_per_sine = polynomial(polynomials.angle_per_sine)
_tail = polynomial(polynomials.tail)


def near_pole(a: np.ndarray) -> float:
    """The squared sine below which a cell is taken from differences, given the landmarks' a.

    Elsewhere the cosine is a product, at half the cost. That is off by about 1e-7, which the
    square root magnifies near the poles, and a long memory adds up.
    """
    return 2.0**-12 / max(1 - float(np.square(a).mean()), 2.0**-13)


@inlined
def cell(
    x: np.ndarray, t: int, y: np.ndarray, block: int, r: Vector, u: Vector, near: Vector
) -> tuple[Vector, Vector]:
    """r and u of `recursion.py`, from those of the cells before them."""
    memory = load(x, t, 1) * load(y, block, 1)
    cosine = fma(-memory, r, _add_products(memory, x, t, y, block, 2))
    d, squared_sine = 1 - cosine, fma(-cosine, cosine, 1)
    if rarely(any_less(row_min(squared_sine), near)):
        d, e = _from_differences(x, t, y, block, memory * r)
        cosine, squared_sine = 1 - d, e * (2 - e)
    sine = sqrt(squared_sine)
    acute = sine * _per_sine(absolute(cosine))
    loss = if_less(cosine, 0, 1 - acute, acute)  # the angle over pi, which is 1 - gain
    psi = fma(memory, u, cosine)
    return fma(cosine, loss, fma(sine, -1 / math.pi, d)), fma(-psi, loss, psi)


@inlined
def memoryless(x: np.ndarray, t: int, y: np.ndarray, block: int, near: Vector) -> Vector:
    """The NTK's 1 - r + u where a is always 0."""
    cosine = _add_products(load(x, t, 2) * load(y, block, 2), x, t, y, block, 3)
    size = absolute(cosine)
    linear, e = cosine + size, 1 - size
    if rarely(any_less(row_min(e), near * 0.5)):
        d, e = _from_differences(x, t, y, block, zero_tile(y))
        linear = 2 - d - e
    return fma(sqrt(e), _tail(e), linear)


@inlined
def _add_products(
    total: Vector, x: np.ndarray, t: int, y: np.ndarray, block: int, first: int
) -> Vector:
    for feature in range(first, y.shape[1]):
        total = fma(load(x, t, feature), load(y, block, feature), total)
    return total


@inlined
def _from_differences(
    x: np.ndarray, t: int, y: np.ndarray, block: int, lost: Vector
) -> tuple[Vector, Vector]:
    """d and e, without cancellation."""
    d = fma(add_squares(zero_tile(y), x, t, y, block, 1, y.shape[1]), 0.5, lost)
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
