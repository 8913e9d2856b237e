"""One ReLU layer's cells between a step and a span of landmarks, which lie side by side.

The work has two phases, so that each fits the registers. `fill_products` multiplies a strip of
steps with all the landmarks, as a matrix product would. `remembering` or `memoryless` then turns
one row of those products into cells. Cell (t, j) reads cell (t - 1, j - 1), so a row of the state
is updated in place, and moves back by one landmark at each step.

`x` is (S, F) step features, and `y` is a `Panel`.
"""

import math
from typing import NamedTuple

import numpy as np

from mask_torch.kernel import polynomials
from mask_torch.kernel.backends.fused_cpu.memory import (
    Rows,
    aligned,
    load,
    load_span,
    store,
    store_span,
    tile_rows,
)
from mask_torch.kernel.backends.fused_cpu.simd import (
    LANES,
    Vector,
    absolute,
    any_less,
    fma,
    if_less,
    inlined,
    polynomial,
    rarely,
    row_min,
    sqrt,
)

STRIP = 8  # steps whose products are made together
SLACK = 64  # steps for which the state can move back, before it is copied forward

_per_sine = polynomial(polynomials.angle_per_sine)
_tail = polynomial(polynomials.tail)
_tail_slope = polynomial(polynomials.tail_slope)
_floor = polynomial(lambda bits: (math.sqrt(polynomials.FLOOR[bits]),))


class Panel(NamedTuple):
    """The landmarks' features in two layouts, filled up to whole spans with the last landmark."""

    rows: np.ndarray  # (F, M)
    blocks: np.ndarray  # (M / LANES, F, LANES), for the products
    near: float  # the squared sine below which a cell is taken from differences


def panel_of(landmarks: np.ndarray) -> Panel:
    """Of step features (M, F)."""
    count, features = landmarks.shape
    width = -(-count // (2 * LANES)) * 2 * LANES
    rows = aligned((features, width), landmarks.dtype)
    rows[:] = landmarks[np.arange(width, dtype=np.int64).clip(max=count - 1)].T
    # A product is off by about 1e-7. The square root magnifies that near the poles, and a long
    # memory adds it up.
    near = 2.0**-12 / max(1 - float(np.square(landmarks[:, 1]).mean()), 2.0**-13)
    return Panel(rows, blocks_of(rows), near)


def blocks_of(rows: np.ndarray) -> np.ndarray:
    """A matrix whose columns fill whole vectors, in the layout that `fill_products` reads."""
    blocks = aligned((rows.shape[1] // LANES, len(rows), LANES), rows.dtype)
    blocks[:] = rows.reshape(len(rows), -1, LANES).swapaxes(0, 1)
    return blocks


@inlined
def fill_products(
    x: np.ndarray, top: int, blocks: np.ndarray, first: int, products: np.ndarray
) -> None:
    """Multiply a strip of x by the blocks, from feature `first` on, into (STRIP, blocks, LANES).

    A BLAS library could round equal rows differently in different places of a matrix.
    """
    for block in range(len(blocks)):
        for t in range(0, STRIP, tile_rows(x)):
            total = load(x, Rows(top + t), first) * load(blocks, block, first)
            for feature in range(first + 1, blocks.shape[1]):
                total = fma(load(x, Rows(top + t), feature), load(blocks, block, feature), total)
            store(products, Rows(t), block, total)


@inlined
def next_strip(x: np.ndarray, t: int, top: int, y: Panel, tiles: np.ndarray) -> int:
    """The first step of the strip that holds step t. A new strip gets its products."""
    if t < top + STRIP:
        return top
    top = min(t, len(x) - STRIP)
    fill_products(x, top, y.blocks, 2, tiles)
    return top


@inlined
def claimed(k: Vector, claims: np.ndarray, peaks: np.ndarray, owner: int, j: int) -> Vector:
    """The weights of the peaks that these cells are the first to reach."""
    claim, peak = load_span(claims, owner, j), load_span(peaks, owner, j)
    store_span(claims, owner, j, if_less(k, peak, claim, 0))
    return if_less(k, peak, 0, claim)


@inlined
def moved_back(state: np.ndarray, start: int) -> int:
    """Where the state (2, SLACK + M) starts at the next step."""
    if start:
        return start - 1
    for column in range(state.shape[1] - 1, SLACK, -1):
        state[0, column] = state[0, column - SLACK - 1]
        state[1, column] = state[1, column - SLACK - 1]
    return SLACK


@inlined
def remembering(
    x: np.ndarray,
    t: int,
    y: np.ndarray,
    j: int,
    product: Vector,
    state: np.ndarray,
    start: int,
    near: Vector,
    ntk: Vector,
) -> tuple[Vector, Vector, Vector]:
    """1 - r + ntk u of `recursion.py`, the gain, and psi times the gain's slope in the cosine.

    The state's r and u are replaced by this step's. The slope is 0 at the cusp.
    """
    memory = load(x, t, 1) * load_span(y, 1, j)
    r, u = load_span(state, 0, start + j), load_span(state, 1, start + j)
    cosine = fma(-memory, r, memory + product)
    d, squared_sine = 1 - cosine, fma(-cosine, cosine, 1)
    if rarely(any_less(row_min(squared_sine), near)):
        d, e = _from_differences(x, t, y, j, memory * r)
        cosine, squared_sine = 1 - d, e * (2 - e)
    sine = sqrt(squared_sine)
    loss = _angle(cosine, sine)  # 1 - gain
    psi = fma(memory, u, cosine)
    r, u = fma(cosine, loss, fma(sine, -1 / math.pi, d)), fma(-psi, loss, psi)
    store_span(state, 0, start + j, r)
    store_span(state, 1, start + j, u)
    return fma(u, ntk, 1 - r), 1 - loss, _over_sine(psi * (1 / math.pi), sine)


@inlined
def memoryless(
    x: np.ndarray, t: int, y: np.ndarray, j: int, cosine: Vector, near: Vector
) -> tuple[Vector, Vector]:
    """The NTK's 1 - r + u where a is always 0; and e, which is 1 - |cosine|."""
    size = absolute(cosine)
    linear, e = cosine + size, 1 - size
    if rarely(any_less(row_min(e), near)):
        d, e = _from_differences(x, t, y, j, cosine * 0)
        linear = 2 - d - e
    return fma(sqrt(e), _tail(e), linear), e


@inlined
def memoryless_slopes(cosine: Vector, e: Vector) -> tuple[Vector, Vector]:
    """The derivative of `memoryless` in the cosine: that of its linear part, and the rest."""
    steep = _over_sine(_tail_slope(e), sqrt(e))
    return if_less(cosine, 0, 0, 2), if_less(cosine, 0, steep, -steep)


@inlined
def _over_sine(value: Vector, sine: Vector) -> Vector:
    return if_less(sine, _floor(sine), 0, value / sine)


@inlined
def _angle(cosine: Vector, sine: Vector) -> Vector:
    """The angle over pi."""
    acute = sine * _per_sine(absolute(cosine))
    return if_less(cosine, 0, 1 - acute, acute)


@inlined
def _from_differences(
    x: np.ndarray, t: int, y: np.ndarray, j: int, lost: Vector
) -> tuple[Vector, Vector]:
    """d and e, without cancellation."""
    d, rest = lost, -lost
    for feature in range(1, len(y)):
        own, other = load(x, t, feature), load_span(y, feature, j)
        d = fma((own - other) * 0.5, own - other, d)
        rest = fma((own + other) * 0.5, own + other, rest)
    return d, absolute(if_less(d, rest, d, rest))
