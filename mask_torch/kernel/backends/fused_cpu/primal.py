"""The recursion of `recursion.py`, a row of cells at a time, for 16 pairs at once.

`saturates` is None for ReLU and True for erf: Numba compiles only the branch that a None selects.
"""

from typing import NamedTuple

import numpy as np

from mask_torch.kernel.backends.fused_cpu.cells import erf, floor, nearer_pole, pack, relu
from mask_torch.kernel.backends.fused_cpu.simd import (
    LANES,
    Vector,
    compiled,
    fma,
    full,
    if_less,
    inlined,
    load,
    store,
    widen,
)

BLOCK = 4  # rows that share each load of y
_SUM_RUN = 64  # cells summed in float32 before the sum moves to float64


class Plan(NamedTuple):
    n_layers: int
    upper: int  # the column of the second layer's z
    first: int  # the column of the first layer's z
    ntk: float  # 1, or 0 for the NNGP kernel
    last: bool


class Side(NamedTuple):
    """Some sequences, sorted by length."""

    values: np.ndarray  # (S, directions, F)
    starts: np.ndarray
    lengths: np.ndarray


@compiled
def rows_against_panel(
    x: Side,
    y: Side,
    plan: Plan,
    saturates: bool | None,
    sequence: np.ndarray,
    panel: np.ndarray,
    gaps: np.ndarray,
    state: np.ndarray,
    sums: np.ndarray,
    stop: np.ndarray,
) -> None:
    """Add to `sums`, (len(x), 1, LANES), each sequence of x against at most 16 of y."""
    for direction in range(x.values.shape[1]):
        pack(y.values, direction, y.starts, y.lengths, panel)
        for i in range(len(x.starts)):
            rows = sequence[: copy_direction(x, i, direction, sequence)]
            total = _sweep(rows, panel, plan, saturates, gaps, state, stop)
            store(sums, i, 0, load(sums, i, 0) + total)


@compiled
def pairs(
    x: Side,
    y: Side,
    plan: Plan,
    saturates: bool | None,
    x_panel: np.ndarray,
    y_panel: np.ndarray,
    gaps: np.ndarray,
    state: np.ndarray,
    sums: np.ndarray,
    stop: np.ndarray,
) -> None:
    """Add to `sums`, (groups of 16, 1, LANES), each sequence of x against its partner in y."""
    for group in range(len(sums)):
        for direction in range(x.values.shape[1]):
            rows = x_panel[: pack_group(x, group, direction, x_panel)]
            columns = y_panel[: pack_group(y, group, direction, y_panel)]
            total = _sweep(rows, columns, plan, saturates, gaps, state, stop)
            store(sums, group, 0, load(sums, group, 0) + total)


@inlined
def copy_direction(x: Side, i: int, direction: int, sequence: np.ndarray) -> int:
    """Returns the number of steps filled, as does `pack_group`."""
    for t in range(x.lengths[i]):
        for feature in range(sequence.shape[1]):
            sequence[t, feature] = x.values[x.starts[i] + t, direction, feature]
    return x.lengths[i]


@inlined
def pack_group(side: Side, group: int, direction: int, panel: np.ndarray) -> int:
    starts = side.starts[group * LANES : (group + 1) * LANES]
    lengths = side.lengths[group * LANES : (group + 1) * LANES]
    longest = 0
    for lane in range(len(lengths)):
        longest = max(longest, lengths[lane])
    pack(side.values, direction, starts, lengths, panel[:longest])
    return longest


@inlined
def _sweep(
    x: np.ndarray,
    y: np.ndarray,
    plan: Plan,
    saturates: bool | None,
    gaps: np.ndarray,
    state: np.ndarray,
    stop: np.ndarray,
) -> Vector:
    """`state` is (T' + 1, 2 n_layers, LANES): r and u of column j stand at j + 1."""
    for j in range(len(y) + 1):
        for k in range(state.shape[1]):
            store(state, j, k, full(y, 0))
    total = widen(full(y, 0))
    shift = len(y) - len(x)  # the "last" readout needs only column t + shift of row t
    for top in range(max(0, -shift) if plan.last else 0, len(x), len(gaps)):
        if stop[0]:
            break
        bottom = min(len(x), top + len(gaps))
        left, right = (top + shift, bottom + shift) if plan.last else (0, len(y))
        _fill_gaps(x, top, bottom, y, left, right, plan.first, gaps)
        for t in range(top, bottom):
            if plan.last:
                left, right = t + shift, t + shift + 1
            # From right to left, so that a cell overwrites only what has been read.
            for end in range(right, left, -_SUM_RUN):
                begin = max(left, end - _SUM_RUN)
                run = _first_layer(x, t, y, begin, end, plan, saturates, gaps, t - top, state)
                for layer in range(1, plan.n_layers):
                    run = _upper_layer(x, t, y, begin, end, plan, saturates, layer, state)
                total = fma(widen(run), widen(load(x, t, 0)), total)
    return total


@inlined
def _fill_gaps(
    x: np.ndarray,
    top: int,
    bottom: int,
    y: np.ndarray,
    left: int,
    right: int,
    first: int,
    gaps: np.ndarray,
) -> None:
    """|z - z'|^2 / 2, blocked like a matrix product: as many multiply-adds, and no cancellation."""
    start = floor(full(y, 0)) * 2
    for j in range(left, right):
        for t in range(top, bottom, BLOCK):
            t1, t2, t3 = min(t + 1, bottom - 1), min(t + 2, bottom - 1), min(t + 3, bottom - 1)
            sum0 = sum1 = sum2 = sum3 = start
            for feature in range(first, y.shape[1]):
                other = load(y, j, feature)
                gap0, gap1 = load(x, t, feature) - other, load(x, t1, feature) - other
                gap2, gap3 = load(x, t2, feature) - other, load(x, t3, feature) - other
                sum0, sum1 = fma(gap0, gap0, sum0), fma(gap1, gap1, sum1)
                sum2, sum3 = fma(gap2, gap2, sum2), fma(gap3, gap3, sum3)
            store(gaps, t - top, j, sum0 * 0.5)
            store(gaps, t - top + 1, j, sum1 * 0.5)
            store(gaps, t - top + 2, j, sum2 * 0.5)
            store(gaps, t - top + 3, j, sum3 * 0.5)


@inlined
def _first_layer(
    x: np.ndarray,
    t: int,
    y: np.ndarray,
    begin: int,
    end: int,
    plan: Plan,
    saturates: bool | None,
    gaps: np.ndarray,
    gap_row: int,
    state: np.ndarray,
) -> Vector:
    a, run, ntk = load(x, t, plan.first), full(y, 0), full(y, plan.ntk)
    for j in range(end - 1, begin - 1, -1):
        memory = a * load(y, j, plan.first)
        before = load(state, j, 0)
        d = fma(memory, before, load(gaps, gap_row, j))
        psi = fma(memory, load(state, j, 1), 1 - d) * ntk
        e = nearer_pole(d, memory * before, x, t, y, j, plan.first)
        r, gain = relu(d, e) if saturates is None else erf(d, e, x, t, y, j, 1)
        u = psi * gain
        store(state, j + 1, 0, r)
        store(state, j + 1, 1, u)
        run = fma(load(y, j, 0), 1 - r + u, run)
    return run


@inlined
def _upper_layer(
    x: np.ndarray,
    t: int,
    y: np.ndarray,
    begin: int,
    end: int,
    plan: Plan,
    saturates: bool | None,
    layer: int,
    state: np.ndarray,
) -> Vector:
    z, own = plan.upper + 3 * (layer - 1), 2 * layer
    a, b, c = load(x, t, z), load(x, t, z + 1), load(x, t, z + 2)
    run, ntk = full(y, 0), full(y, plan.ntk)
    for j in range(end - 1, begin - 1, -1):
        a_other, c_other = load(y, j, z), load(y, j, z + 2)
        a_gap, b_gap, c_gap = a - a_other, b - load(y, j, z + 1), c - c_other
        memory, below = a * a_other, c * c_other
        d = fma(fma(a_gap, a_gap, fma(b_gap, b_gap, c_gap * c_gap)), 0.5, floor(a))
        d = fma(below, load(state, j + 1, own - 2), fma(memory, load(state, j, own), d))
        psi = fma(below, load(state, j + 1, own - 1), fma(memory, load(state, j, own + 1), 1 - d))
        e = if_less(d, 2 - d, d, 2 - d)
        r, gain = relu(d, e) if saturates is None else erf(d, e, x, t, y, j, 1 + 3 * layer)
        u = psi * ntk * gain
        store(state, j + 1, own, r)
        store(state, j + 1, own + 1, u)
        run = fma(load(y, j, 0), 1 - r + u, run)
    return run
