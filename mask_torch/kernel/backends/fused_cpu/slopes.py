"""The chain rule along a tile of diagonals that `diagonals.record` has put on the tape.

A cell's r and u feed the next cell on its diagonal (a prime) and the layer above (a hat). In the
top layer, the weight W of the cell's value stands in for the layer above:

    grad r   = (a a' grad d)'   + (c c' grad d)^    or - W
    grad u   = (a a' grad psi)' + (c c' grad psi)^  or + W
    grad psi = gain grad u
    grad d   = (dr / dd) grad r + psi (d gain / dd) grad u - grad psi

For erf, the columns of kappa and gamma receive the gradients of their logarithms, which are the
same for x and y and need no division.
"""

import math
from typing import NamedTuple

import numpy as np

from mask_torch.kernel.backends.fused_cpu.diagonals import (
    GAIN,
    PSI,
    D,
    E,
    R,
    Tile,
    U,
    tape_shift,
    z_columns,
)
from mask_torch.kernel.backends.fused_cpu.memory import Rows, full, load, store, zero_tile
from mask_torch.kernel.backends.fused_cpu.plan import Plan
from mask_torch.kernel.backends.fused_cpu.simd import (
    Vector,
    any_less,
    fma,
    if_less,
    inlined,
    rarely,
    row_sum,
    sqrt,
)
from mask_torch.kernel.polynomials import OPPOSITE

_OPPOSITE_GAIN = math.acos(OPPOSITE - 1) / math.pi
# Once a layer is done with a cell's psi and e, their places hold the gradients for the layer below.
_GRAD_R, _GRAD_U = PSI, E


class Work(NamedTuple):
    x_gradient: np.ndarray  # (T, F, LANES)
    y_gradient: np.ndarray  # (T', F, LANES)
    weights: np.ndarray  # (T', 1, LANES): the gradient of each column's sum
    tape: np.ndarray
    band: np.ndarray  # for wide input: see `bands.py`
    stop: np.ndarray


@inlined
def unwind(
    x: np.ndarray,
    y: np.ndarray,
    tile: Tile,
    plan: Plan,
    saturates: bool | None,
    work: Work,
    band: np.ndarray,
) -> None:
    """Add a tile's share to the gradients of x and y. That of wide input is left in `band`."""
    tape, zero, ntk = work.tape, zero_tile(y), full(y, plan.ntk)
    for layer in range(plan.n_layers - 1, -1, -1):
        z, end = z_columns(layer, plan, y)
        here, depth = tape_shift(tile, layer, plan, tape), len(tape) // plan.n_layers
        grad_r, grad_u = zero, zero
        for t in range(tile.bottom - 1, tile.top - 1, -1):
            j, row = Rows(t + tile.offset), t + here
            if layer + 1 == plan.n_layers:
                weight = _readout(x, t, y, j, row, work)
                grad_r, grad_u = grad_r - weight, grad_u + weight
            else:
                grad_r = grad_r + load(tape, row + depth, _GRAD_R)
                grad_u = grad_u + load(tape, row + depth, _GRAD_U)

            if saturates is None:
                gain, e = load(tape, row, GAIN), load(tape, row, E)
                slope = load(tape, row, PSI) * (-1 / np.pi) / sqrt(e * (2 - e))
                grad_d, margin = fma(grad_r, gain, grad_u * slope), gain - _OPPOSITE_GAIN
            else:
                grad_d, gain = _erf(x, t, y, j, 1 + 3 * layer, row, grad_r, grad_u, work)
                margin = OPPOSITE - load(tape, row, D)
            grad_psi = grad_u * gain * ntk
            grad_d = grad_d - grad_psi

            along = grad_d
            if layer == 0 and rarely(any_less(margin, 0)):
                # Here d is 2 - |z + z'|^2 / 2, whose gradient has no large part along z to cancel.
                opposite = if_less(margin, 0, grad_d, 0)
                along = grad_d - opposite
                for feature in range(z, end):
                    part = (0 - opposite) * (load(x, t, feature) + load(y, j, feature))
                    _add(work, t, j, feature, part, part)
            grad_r, grad_u = _link(x, t, y, j, z, row - 1, grad_d, grad_psi, along, work)
            if layer:
                down = _link(x, t, y, j, z + 2, row - depth, grad_d, grad_psi, along, work)
                store(tape, row, _GRAD_R, down[0])
                store(tape, row, _GRAD_U, down[1])
            elif rarely(plan.wide):
                store(band, Rows(0), t, along)
            for feature in range(z + 1, z + 2 if layer or plan.wide else end):
                part = along * (load(x, t, feature) - load(y, j, feature))
                store(
                    work.x_gradient, t, feature, load(work.x_gradient, t, feature) + row_sum(part)
                )
                store(work.y_gradient, j, feature, load(work.y_gradient, j, feature) - part)


@inlined
def _add(work: Work, t: int, j: Rows, column: int, to_x: Vector, to_y: Vector) -> None:
    store(work.x_gradient, t, column, load(work.x_gradient, t, column) + row_sum(to_x))
    store(work.y_gradient, j, column, load(work.y_gradient, j, column) + to_y)


@inlined
def _readout(x: np.ndarray, t: int, y: np.ndarray, j: Rows, row: int, work: Work) -> Vector:
    """Add the gradients of the two omegas. Returns W."""
    weight, omega, omega_other = load(work.weights, j, 0), load(x, t, 0), load(y, j, 0)
    value = weight * (1 - load(work.tape, row, R) + load(work.tape, row, U))
    _add(work, t, j, 0, value * omega_other, value * omega)
    return weight * omega * omega_other


@inlined
def _link(
    x: np.ndarray,
    t: int,
    y: np.ndarray,
    j: Rows,
    column: int,
    source: int,
    grad_d: Vector,
    grad_psi: Vector,
    along: Vector,
    work: Work,
) -> tuple[Vector, Vector]:
    """Add the gradients of a or c, which scale the r and u in row `source`. Returns theirs."""
    own, other = load(x, t, column), load(y, j, column)
    product = fma(grad_d, load(work.tape, source, R), grad_psi * load(work.tape, source, U))
    part = along * (own - other)
    _add(work, t, j, column, fma(product, other, part), product * own - part)
    return own * other * grad_d, own * other * grad_psi


@inlined
def _erf(
    x: np.ndarray,
    t: int,
    y: np.ndarray,
    j: Rows,
    first: int,
    row: int,
    grad_r: Vector,
    grad_u: Vector,
    work: Work,
) -> tuple[Vector, Vector]:
    """Back through `activations.erf`. Returns the gradient of d, and the gain."""
    tape = work.tape
    kappa = load(x, t, first) * load(y, j, first)
    gamma = load(x, t, first + 2) * (2 / np.pi) * load(y, j, first + 2)
    cosine, e, d = load(tape, row, GAIN), load(tape, row, E), load(tape, row, D)
    secant, sine = 1 / cosine, kappa * (1 - d)
    gain = gamma * kappa * secant

    log_gain = grad_u * load(tape, row, PSI) * gain
    log_gamma = fma(load(tape, row, R) - 1, grad_r, log_gain)
    _add(work, t, j, first + 2, log_gamma, log_gamma)

    # r = 1 - gamma atan2(sine, cosine). `square` is twice the gradient of cosine^2.
    fall = gamma * grad_r
    square = (sine * fall - log_gain * secant) * secant
    log_kappa = fma(square * kappa * kappa, e * (2 - e), log_gain - sine * cosine * fall)
    _add(work, t, j, first, log_kappa, log_kappa)
    h, h_other = load(x, t, first + 1), load(y, j, first + 1)
    _add(work, t, j, first + 1, square * fma(h_other, -0.5, 0.5), square * fma(h, -0.5, 0.5))
    return kappa * fma(square, sine, cosine * fall), gain
