"""The gradients of the sums and the peaks of `landmarks.py`.

A chain of steps runs forward onto a tape, and backward off it. With m = a a', a prime on the cell
before, and W the weight of a cell's 1 - r + u:

    cosine = product + m (1 - r')       grad r = -W - (m grad cosine) of the cell after
    psi    = cosine + m u'              grad u =  W + (m grad psi) of the cell after
    grad psi = gain grad u              grad cosine = grad psi - gain grad r + steep grad u

`steep` grows as 1 / sine. Where it is large it meets differences of steps, which lie along the
sphere, and not the steps themselves, whose large part would have to cancel later.
"""

from typing import NamedTuple

import numpy as np

from mask_torch.kernel.backends.fused_cpu.memory import (
    Rows,
    full,
    load,
    load_span,
    span_width,
    store,
    store_rows,
    store_span,
    tile_rows,
    zero_tile,
)
from mask_torch.kernel.backends.fused_cpu.rows import (
    STRIP,
    Panel,
    claimed,
    memoryless,
    memoryless_slopes,
    moved_back,
    next_strip,
    remembering,
)
from mask_torch.kernel.backends.fused_cpu.simd import (
    Vector,
    absolute,
    any_less,
    compiled_loop,
    fma,
    if_less,
    inlined,
    lane_sum,
    rarely,
    row_sum,
)

_STEEP = 16.0  # a slope beyond this is large


class Work(NamedTuple):
    """The first three are the tape: step t is in row t + 1, and landmark j in column j + 1."""

    r: np.ndarray
    u: np.ndarray
    gain: np.ndarray
    slopes: np.ndarray  # (steps, M): `steep`, and then the gradients of the products
    slope_tiles: np.ndarray  # the same memory, (steps, M / LANES, LANES)
    carried: np.ndarray  # (2, M + 1): what the cells after hand back to r and u
    lanes: np.ndarray
    x_gradient: np.ndarray
    y_gradient: np.ndarray  # (F, M)
    y_blocks: np.ndarray  # more of it, in the layout of `Panel.blocks`


@compiled_loop
def gradients(
    x: np.ndarray,
    owners: np.ndarray,
    y: Panel,
    ntk: float,
    products: np.ndarray,
    tiles: np.ndarray,
    state: np.ndarray,
    weights: np.ndarray,
    claims: np.ndarray,
    peaks: np.ndarray,
    both: bool,
    work: Work,
) -> None:
    """Add to the gradients. x has a strip of zeros after the steps that have `owners`."""
    rows, near, slope = y.rows, full(x, y.near), full(x, ntk)
    first, top, start = 0, -STRIP, 0
    while first < len(owners):
        end = min(first + STRIP, len(owners))
        while x[end, 1] != 0:
            end += 1
        for t in range(first, end):
            top, start = next_strip(x, t, top, y, tiles), moved_back(state, start)
            owner, row, omega, total = owners[t], t - first, load(x, t, 0), full(x, 0)
            for j in range(0, rows.shape[1], span_width(x)):
                product, weight = load_span(products, t - top, j), load_span(weights, owner, j)
                if state.size:
                    k, gain, steep = remembering(x, t, rows, j, product, state, start, near, slope)
                    store_span(work.r, row + 1, j + 1, load_span(state, 0, start + j))
                    store_span(work.u, row + 1, j + 1, load_span(state, 1, start + j))
                    store_span(work.gain, row + 1, j + 1, gain)
                    store_span(work.slopes, row, j, steep)
                else:
                    k, e = memoryless(x, t, rows, j, product, near)
                    bounded, steep = memoryless_slopes(product, e)
                    claim = claimed(k, claims, peaks, owner, j)
                    whole = fma(omega * weight, load_span(rows, 0, j), claim)
                    rest = _tamed(x, t, rows, j, product, steep, whole, work)
                    store_span(work.slopes, row, j, fma(whole, bounded, rest))
                total = total + row_sum(k * weight * load_span(rows, 0, j))
                if both:
                    _add(work.y_gradient, 0, j, k * weight * omega)
            work.x_gradient[t, 0] = lane_sum(total)
        if state.size:
            _unwind(x, first, end, owners, rows, slope, weights, both, work)
        for top_row in range(first, end, STRIP):
            for spare in range(end, top_row + STRIP):
                for j in range(rows.shape[1]):
                    work.slopes[spare - first, j] = 0
            _add_products(x, top_row, top_row - first, y.blocks, both, work)
        first = end


@inlined
def _unwind(
    x: np.ndarray,
    first: int,
    end: int,
    owners: np.ndarray,
    y: np.ndarray,
    ntk: Vector,
    weights: np.ndarray,
    both: bool,
    work: Work,
) -> None:
    """The first step has m = 0, so it leaves `carried` at 0 for the next chain."""
    for t in range(end - 1, first - 1, -1):
        row, a, total = t - first, load(x, t, 1), full(x, 0)
        for j in range(0, y.shape[1], span_width(x)):
            weight = load(x, t, 0) * load_span(weights, owners[t], j) * load_span(y, 0, j)
            grad_r = load_span(work.carried, 0, j + 1) - weight
            grad_u = fma(weight, ntk, load_span(work.carried, 1, j + 1))
            gain, steep = load_span(work.gain, row + 1, j + 1), load_span(work.slopes, row, j)
            grad_psi = gain * grad_u
            bounded = grad_psi - gain * grad_r
            grad_cosine = fma(steep, grad_u, bounded)
            grad_product = bounded + _tamed(x, t, y, j, gain - 0.5, steep, grad_u, work)
            store_span(work.slopes, row, j, grad_product)
            grad_m = fma(grad_psi, load_span(work.u, row, j), grad_product)
            grad_m = fma(-grad_cosine, load_span(work.r, row, j), grad_m)
            total = total + row_sum(grad_m * load_span(y, 1, j))
            if both:
                _add(work.y_gradient, 1, j, grad_m * a)
            store_span(work.carried, 0, j, -(a * load_span(y, 1, j)) * grad_cosine)
            store_span(work.carried, 1, j, a * load_span(y, 1, j) * grad_psi)
        work.x_gradient[t, 1] += lane_sum(total)


@inlined
def _tamed(
    x: np.ndarray,
    t: int,
    y: np.ndarray,
    j: int,
    side: Vector,
    steep: Vector,
    weight: Vector,
    work: Work,
) -> Vector:
    """steep * weight; or 0, once it has met the differences. `side` has the cosine's sign."""
    if not rarely(any_less(_STEEP, absolute(steep))):
        return steep * weight
    sign = if_less(side, 0, -1, 1)
    for feature in range(1, len(y)):
        part = steep * weight * (load_span(y, feature, j) - sign * load(x, t, feature))
        work.x_gradient[t, feature] += lane_sum(row_sum(part))
        _add(work.y_gradient, feature, j, -sign * part)
    return steep * 0


@inlined
def _add(matrix: np.ndarray, i: int, j: int, span: Vector) -> None:
    store_span(matrix, i, j, load_span(matrix, i, j) + span)


@inlined
def _add_products(
    x: np.ndarray, top: int, row: int, blocks: np.ndarray, both: bool, work: Work
) -> None:
    """The chain rule through `fill_products`, for the strip of x whose slopes start at `row`."""
    slopes, y_gradient = work.slope_tiles, work.y_blocks
    for t in range(0, STRIP, tile_rows(x)):
        for feature in range(2, blocks.shape[1]):
            total = zero_tile(x)
            for block in range(len(blocks)):
                total = fma(load(slopes, Rows(row + t), block), load(blocks, block, feature), total)
            store_rows(work.lanes, total)
            for step in range(tile_rows(x)):
                work.x_gradient[top + t + step, feature] += lane_sum(load(work.lanes, step, 0))
        for block in range(len(blocks) if both else 0):
            slope = load(slopes, Rows(row + t), block)
            for feature in range(2, blocks.shape[1]):
                part = row_sum(slope * load(x, Rows(top + t), feature))
                store(y_gradient, block, feature, load(y_gradient, block, feature) + part)
