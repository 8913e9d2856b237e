"""The gradient, by the equations of `fused_cpu/adjoint.py`.

A tile runs forward once to save its state at the start of each strip. Then, from the final strip
to the first, it runs forward onto a tape and backward off it. A program works through many tiles
with one tape, of STRIP + T / STRIP states.
"""

import math

import triton
import triton.language as tl
from triton.language import constexpr, tensor

from mask_torch.kernel.backends.fused_gpu.cells import (
    OPPOSITE,
    SIZES,
    advance,
    column_at,
    locate,
)

_SLOPE = constexpr(-1 / math.pi)
_POINTERS = ("x_gradient", "y_gradient", "weights", "tapes", "x", "y")


@triton.jit(do_not_specialize=[*SIZES, "depth"], do_not_specialize_on_alignment=_POINTERS)
def gradients(
    x_gradient: tensor,
    y_gradient: tensor,
    weights: tensor,
    n_columns: tensor,
    tapes: tensor,
    depth: tensor,
    x: tensor,
    y: tensor,
    stride: tensor,
    rows: tensor,
    lanes: tensor,
    n_rows: tensor,
    n_lanes: tensor,
    skew: tensor,
    last: tensor,
    FEATURES: constexpr,
    NTK: constexpr,
    PAIRED: constexpr,
    ROWS: constexpr,
    LANES: constexpr,
    STRIP: constexpr,
    BY_STEP: constexpr,
) -> None:
    """Add to the gradients, which are float64 and laid out like x and y.

    `weights` is (n_rows, n_columns), and `tapes` is (programs, depth, 2, ROWS, LANES). Under
    BY_STEP, a column of the weights belongs to a step of y and not to a sequence.
    """
    stride = stride.to(tl.int64)
    zeros = tl.full((ROWS, LANES), 0, x.dtype.element_ty)
    tape = tapes + tl.program_id(0).to(tl.int64) * depth * (2 * ROWS * LANES)
    n_tiles = (n_rows + ROWS - 1) // ROWS * ((n_lanes + LANES - 1) // LANES)

    for tile in range(tl.program_id(0), n_tiles, tl.num_programs(0)):
        row, lane, owner, lag, x_span, y_span, height = locate(
            tile, rows, lanes, n_rows, n_lanes, skew, last, ROWS, LANES, PAIRED
        )
        x_real, y_real = lane < n_lanes if PAIRED else row < n_rows, lane < n_lanes
        row_weights = weights + row.to(tl.int64) * n_columns
        weight = tl.load(row_weights + owner, x_real & y_real, other=0)
        n_strips = (height + STRIP - 1) // STRIP

        # Strip k holds the steps with (k - 1) STRIP <= back < k STRIP.
        r, u = zeros, zeros
        for strip in range(n_strips, 0, -1):
            _save(tape, STRIP + strip - 1, r, u)
            if strip > 1:
                top, bottom = tl.minimum(height, strip * STRIP) - 1, (strip - 1) * STRIP - 1
                column = column_at(top, lag, y_span)
                for back in range(top, bottom, -1):
                    x_step = x + tl.maximum(x_span[1] - back, x_span[0]).to(tl.int64) * FEATURES
                    r, u = advance(x_step, y + column, stride, r, u, FEATURES, NTK)[:2]
                    column = tl.where(column == y_span[1], y_span[0], column + 1)

        grad_r, grad_u = zeros, zeros
        for near in range(0, height, STRIP):
            far = tl.minimum(height, near + STRIP) - 1
            # The thread that stores an entry of the tape need not be the one that loads it.
            tl.debug_barrier()
            r, u = _restore(tape, STRIP + near // STRIP, zeros)
            column = column_at(far, lag, y_span)
            for back in range(far, near, -1):
                _save(tape, back - near, r, u)
                x_step = x + tl.maximum(x_span[1] - back, x_span[0]).to(tl.int64) * FEATURES
                r, u = advance(x_step, y + column, stride, r, u, FEATURES, NTK)[:2]
                column = tl.where(column == y_span[1], y_span[0], column + 1)
            _save(tape, 0, r, u)
            tl.debug_barrier()

            for back in range(near, far + 1):
                step = x_span[1] - back
                offset = tl.maximum(step, x_span[0]).to(tl.int64) * FEATURES
                r, u = _restore(tape, back - near, zeros)
                if BY_STEP:
                    weight = tl.load(row_weights + column, x_real & y_real, other=0)
                grad_r, grad_u = _replay(
                    (x + offset, x_gradient + offset, x_real & (step >= x_span[0])),
                    (y + column, y_gradient + column, y_real),
                    stride,
                    weight,
                    (r, u),
                    (grad_r, grad_u),
                    FEATURES,
                    NTK,
                    PAIRED,
                )
                column = tl.where(column == y_span[0], y_span[1], column - 1)
        tl.debug_barrier()


@triton.jit
def _replay(
    x_side: tl.tuple,
    y_side: tl.tuple,
    stride: tensor,
    weight: tensor,
    before: tl.tuple,
    carried: tl.tuple,
    FEATURES: constexpr,
    NTK: constexpr,
    PAIRED: constexpr,
) -> tuple[tensor, tensor]:
    """One step backward. A side is a step, its gradient, and whether it is real or padding."""
    x, x_gradient, x_real = x_side
    y, y_gradient, y_real = y_side
    r, u, d, e, psi, gain = advance(x, y, stride, before[0], before[1], FEATURES, NTK)
    omega, omega_other = tl.where(x_real, tl.load(x), 0), tl.load(y)
    value = weight * (1 - r + u)
    _add(x_gradient, x_real, omega_other * value, None if PAIRED else 1)
    _add(y_gradient, y_real, omega * value, 0)

    own = weight * omega * omega_other
    grad_d, grad_psi = (carried[0] - own) * gain, carried[1]
    if NTK:
        grad_u = carried[1] + own
        grad_psi = grad_u * gain
        slope = psi * tl.full(e.shape, _SLOPE, e.dtype) / tl.sqrt(e * (2 - e))
        grad_d += grad_u * slope - grad_psi
    grad_memory = grad_d * before[0] + grad_psi * before[1]

    # Near opposite steps d is 2 - |z + z'|^2 / 2, whose gradient has no large part to cancel.
    sign = tl.where(d > OPPOSITE, -1, 1).to(d.dtype)
    a, a_other = tl.load(x + 1), tl.load(y + stride)
    part = grad_d * (sign * a - a_other)
    _add(x_gradient + 1, x_real, grad_memory * a_other + part, None if PAIRED else 1)
    _add(y_gradient + stride, y_real, grad_memory * a - sign * part, 0)
    for feature in range(2, FEATURES):
        part = grad_d * (sign * tl.load(x + feature) - tl.load(y + feature * stride))
        _add(x_gradient + feature, x_real, part, None if PAIRED else 1)
        _add(y_gradient + feature * stride, y_real, -sign * part, 0)
    return a * a_other * grad_d, a * a_other * grad_psi


@triton.jit
def _add(gradient: tensor, real: tensor, parts: tensor, AXIS: constexpr) -> None:
    if AXIS is not None:
        parts = tl.sum(parts, AXIS, keep_dims=True)
    tl.atomic_add(gradient, parts.to(tl.float64), real, sem="relaxed")


@triton.jit
def _slot(tape: tensor, index: tensor, like: tensor) -> tuple[tensor, tensor]:
    within = tl.arange(0, like.shape[0])[:, None] * like.shape[1] + tl.arange(0, like.shape[1])
    start = tape + tl.cast(index, tl.int64) * (2 * like.shape[0] * like.shape[1])
    return start + within, start + like.shape[0] * like.shape[1] + within


@triton.jit
def _save(tape: tensor, index: tensor, r: tensor, u: tensor) -> None:
    r_slot, u_slot = _slot(tape, index, r)
    tl.store(r_slot, r)
    tl.store(u_slot, u)


@triton.jit
def _restore(tape: tensor, index: tensor, like: tensor) -> tuple[tensor, tensor]:
    r_slot, u_slot = _slot(tape, index, like)
    return tl.load(r_slot), tl.load(u_slot)
