"""One layer of a tile of rows, over a run of columns.

The loops are apart, and short, so that each keeps its values in registers. The first two leave in
`work.cells` what a layer's input adds to d and to psi.

`saturates` is None for ReLU and True for erf: Numba compiles only the branch that a None selects.
"""

import numpy as np

from mask_torch.kernel.backends.fused_cpu.cells import (
    add_squares,
    erf,
    floor,
    may_oppose,
    nearer_pole,
    relu,
)
from mask_torch.kernel.backends.fused_cpu.memory import Rows, full, load, slide, store, zero_tile
from mask_torch.kernel.backends.fused_cpu.plan import Plan, Work
from mask_torch.kernel.backends.fused_cpu.simd import Vector, fma, if_less, inlined, rarely


@inlined
def feed_first(
    x: np.ndarray, t: Rows, y: np.ndarray, begin: int, end: int, plan: Plan, work: Work
) -> None:
    z = plan.first
    a, b = load(x, t, z), load(x, t, z + 1)
    for j in range(begin, end):
        a_gap, b_gap = a - load(y, j, z), b - load(y, j, z + 1)
        gap = fma(a_gap, a_gap, fma(b_gap, b_gap, floor(a) * 2))
        if plan.wide:
            gap = gap + load(work.gaps, t, j)
        else:
            gap = add_squares(gap, x, t, y, j, z + 2, y.shape[1])
        store(work.cells, 0, j - begin, gap * 0.5)


@inlined
def feed_upper(
    x: np.ndarray, t: Rows, y: np.ndarray, begin: int, end: int, z: int, cells: np.ndarray
) -> None:
    a, b, c = load(x, t, z), load(x, t, z + 1), load(x, t, z + 2)
    for j in range(begin, end):
        k, c_other = j - begin, load(y, j, z + 2)
        a_gap, b_gap, c_gap = a - load(y, j, z), b - load(y, j, z + 1), c - c_other
        gap = fma(a_gap, a_gap, fma(b_gap, b_gap, fma(c_gap, c_gap, floor(a) * 2)))
        below = c * c_other
        store(cells, 0, k, fma(below, load(cells, 0, k), gap * 0.5))
        store(cells, 1, k, below * load(cells, 1, k))


@inlined
def advance(
    x: np.ndarray,
    t: Rows,
    y: np.ndarray,
    begin: int,
    end: int,
    plan: Plan,
    saturates: bool | None,
    layer: int,
    z: int,
    work: Work,
) -> Vector:
    """One layer's run of cells. Returns their sum with the weights of y."""
    cells, above, beside = work.cells, work.above, work.beside
    a, r, u = load(x, t, z), load(beside, layer, 0), load(beside, layer, 1)
    run, ntk = zero_tile(y), full(y, plan.ntk)
    careful = layer == 0 and may_oppose(a, load(x, t, z + 1), saturates)
    for j in range(begin, end):
        k, memory = j - begin, a * load(y, j, z)
        before = slide(above, j, 2 * layer, r)
        d = fma(memory, before, load(cells, 0, k))
        psi = fma(memory, slide(above, j, 2 * layer + 1, u), fma(d, 0 - ntk, ntk))
        if rarely(layer > 0):
            psi = psi + load(cells, 1, k)
        e = if_less(d, 2 - d, d, 2 - d)
        if rarely(careful):
            e = nearer_pole(d, memory * before, x, t, y, j, z)
        r, gain = relu(d, e) if saturates is None else erf(d, e, x, t, y, j, 1 + 3 * layer)
        u = psi * gain
        if layer + 1 < plan.n_layers:
            store(cells, 0, k, r)
            store(cells, 1, k, u)
        run = fma(load(y, j, 0), 1 - r + u, run)
    store(beside, layer, 0, r)
    store(beside, layer, 1, u)
    return run
