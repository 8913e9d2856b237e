"""One step of a tile of diagonals: `recursion.py` and `activations.py`, with polynomials.

A tile is (ROWS, LANES). A row is a sequence of x, and a lane is a diagonal of a sequence of y.
Paired work has one row, in which each lane has its own x. `back` counts steps from the end of x.
A lane that runs off the end of y carries on at its first step, where a = 0 clears the state, so
T' lanes of T steps cover the T x T' cells exactly once.

`x` is (S, F), since all lanes read one step. `y` is (F, S'), since they read neighbouring steps.
"""

import triton
import triton.language as tl
from triton.language import constexpr, tensor

from mask_torch.kernel import polynomials

OPPOSITE = constexpr(polynomials.OPPOSITE)
_FLOOR_32, _FLOOR_64 = (constexpr(polynomials.FLOOR[bits]) for bits in (32, 64))
_ANGLE_32, _ANGLE_64 = (constexpr(polynomials.angle(bits)) for bits in (32, 64))
_BEND_32, _BEND_64 = (constexpr(polynomials.bend(bits)) for bits in (32, 64))

# Triton would compile again whenever one of these became 1 or a multiple of 16.
SIZES = ("stride", "n_rows", "n_lanes", "skew", "last", "n_columns")


@triton.jit
def locate(
    tile: tensor,
    rows: tensor,
    lanes: tensor,
    n_rows: tensor,
    n_lanes: tensor,
    skew: tensor,
    last: tensor,
    ROWS: constexpr,
    LANES: constexpr,
    PAIRED: constexpr,
) -> tuple[tensor, tensor, tensor, tensor, tl.tuple, tl.tuple, tensor]:
    """Read the tables of `blocks.Block`. A span is the first and the final step of a sequence.

    Rows and lanes beyond the ends of the tables repeat the final entry.
    """
    across = (n_lanes + LANES - 1) // LANES
    top = tile // across * ROWS
    row = top + tl.arange(0, ROWS)[:, None]
    lane = tile % across * LANES + tl.arange(0, LANES)[None, :]
    entry = lanes + 4 * tl.minimum(lane, n_lanes - 1).to(tl.int64)
    y_span, owner, lag = (
        (tl.load(entry), tl.load(entry + 1)),
        tl.load(entry + 2),
        tl.load(entry + 3),
    )
    source = rows + 2 * (owner if PAIRED else tl.minimum(row, n_rows - 1))
    x_span = tl.load(source), tl.load(source + 1)

    height = tl.max(x_span[1] - x_span[0]) + 1
    if last != 0:
        height = tl.minimum(height, tl.max(y_span[1] - y_span[0]) + 1)
    height = tl.where(top + skew > tl.max(owner), 0, height)
    return row, lane, owner, lag, x_span, y_span, height


@triton.jit
def column_at(back: tensor, lag: tensor, y_span: tl.tuple) -> tensor:
    return y_span[1] - (lag + back) % (y_span[1] - y_span[0] + 1)


@triton.jit
def advance(
    x: tensor,
    y: tensor,
    stride: tensor,
    r: tensor,
    u: tensor,
    FEATURES: constexpr,
    NTK: constexpr,
) -> tuple[tensor, tensor, tensor, tensor, tensor, tensor]:
    """From r and u of the cell before, and pointers to two steps: r, u, d, e, psi and gain."""
    # A bare Python float would be rounded to float32, so each constant is given its dtype.
    floor = tl.full(r.shape, _FLOOR_64 if r.dtype == tl.float64 else _FLOOR_32, r.dtype)
    half = tl.full(r.shape, 0.5, r.dtype)
    a, a_other = tl.load(x + 1), tl.load(y + stride)
    memory = a * a_other
    apart = tl.fma(a - a_other, a - a_other, floor)
    for feature in range(2, FEATURES):
        gap = tl.load(x + feature) - tl.load(y + feature * stride)
        apart = tl.fma(gap, gap, apart)
    lost = memory * r
    d = tl.fma(apart, half, lost)

    e = tl.minimum(d, 2 - d)
    if tl.max(d) > OPPOSITE:
        together = tl.full(r.shape, 0, r.dtype)
        for feature in range(1, FEATURES):
            both = tl.load(x + feature) + tl.load(y + feature * stride)
            together = tl.fma(both, both, together)
        e = tl.where(d > OPPOSITE, tl.maximum(tl.fma(together, half, -lost), floor), e)

    # In float32 this is the hardware's approximate root, which is within one unit of rounding.
    root = tl.sqrt(e)
    if r.dtype == tl.float64:
        angle, bend = _polynomial(e, _ANGLE_64), _polynomial(e, _BEND_64)
    else:
        angle, bend = _polynomial(e, _ANGLE_32), _polynomial(e, _BEND_32)
    gain = tl.where(d < 1, 1 - root * angle, root * angle)
    psi = tl.fma(memory, u, 1 - d)
    if NTK:
        u = psi * gain
    return tl.fma(root, e * bend, tl.where(d < 1, d, 1)), u, d, e, psi, gain


@triton.jit
def _polynomial(e: tensor, COEFFICIENTS: constexpr) -> tensor:
    value = tl.full(e.shape, COEFFICIENTS[len(COEFFICIENTS.value) - 1], e.dtype)
    for power in tl.static_range(len(COEFFICIENTS.value) - 2, -1, -1):
        value = tl.fma(value, e, tl.full(e.shape, COEFFICIENTS[power], e.dtype))
    return value
