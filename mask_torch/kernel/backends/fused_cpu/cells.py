"""A tile of cells of 16 pairs at once: `activations.py` with polynomials, and the panels it reads.

A panel is 16 sequences as (step, feature, lane), aligned at their ends. `y` is always a panel.
`x` is a run of steps (step, feature) that meet all lanes, or a second panel for paired work.
"""

import numpy as np

from mask_torch.kernel import polynomials
from mask_torch.kernel.backends.fused_cpu.memory import Index, load, zero_tile
from mask_torch.kernel.backends.fused_cpu.simd import (
    LANES,
    Vector,
    any_less,
    fma,
    if_less,
    inlined,
    polynomial,
    rarely,
    sqrt,
)
from mask_torch.kernel.polynomials import FLOOR, OPPOSITE

angle = polynomial(polynomials.angle)
bend = polynomial(polynomials.bend)
floor = polynomial(lambda bits: (FLOOR[bits],))  # takes any vector of the wanted dtype


@inlined
def pack(
    values: np.ndarray, direction: int, starts: np.ndarray, lengths: np.ndarray, panel: np.ndarray
) -> None:
    """Fill a panel. Padding repeats a first step without its weight, so it stays finite."""
    for step in range(len(panel)):
        for lane in range(LANES):
            source = min(lane, len(starts) - 1)
            own = step - (len(panel) - lengths[source])
            row = starts[source] + max(own, 0)
            for feature in range(panel.shape[1]):
                panel[step, feature, lane] = values[row, direction, feature]
            if own < 0:
                panel[step, 0, lane] = 0


@inlined
def add_squares(
    total: Vector, x: np.ndarray, t: Index, y: np.ndarray, j: Index, first: int, end: int
) -> Vector:
    """Add |z - z'|^2 over the columns from `first` to `end`."""
    for feature in range(first, end):
        gap = load(x, t, feature) - load(y, j, feature)
        total = fma(gap, gap, total)
    return total


@inlined
def may_oppose(a: Vector, b: Vector, saturates: bool | None) -> bool:
    """Whether d can pass OPPOSITE: a bias, or the memory of ReLU, never anticorrelates."""
    return any_less(fma(a, a, b * b) if saturates is None else b * b, 2 * (2 - OPPOSITE))


@inlined
def nearer_pole(
    d: Vector, lost: Vector, x: np.ndarray, t: Index, y: np.ndarray, j: Index, first: int
) -> Vector:
    """e = min(d, 2 - d) for the layer whose z starts at column `first` and runs to the end."""
    rest = 2 - d
    if rarely(any_less(OPPOSITE, d)):
        together = zero_tile(y)
        for feature in range(first, y.shape[1]):
            both = load(x, t, feature) + load(y, j, feature)
            together = fma(both, both, together)
        exact = together * 0.5 - lost
        rest = if_less(OPPOSITE, d, if_less(exact, floor(d), floor(d), exact), rest)
    return if_less(d, rest, d, rest)


@inlined
def relu(d: Vector, e: Vector) -> tuple[Vector, Vector]:
    root = sqrt(e)
    share = root * angle(e)
    return fma(root, e * bend(e), if_less(d, 1, d, 1)), if_less(d, 1, 1 - share, share)


@inlined
def erf_cosine(e: Vector, x: np.ndarray, t: Index, y: np.ndarray, j: Index, first: int) -> Vector:
    """sqrt(1 - sine^2), from terms that do not cancel."""
    kappa = load(x, t, first) * load(y, j, first)
    h, h_other = load(x, t, first + 1), load(y, j, first + 1)
    return sqrt(fma(kappa * kappa, if_less(e, 0, 0, e) * (2 - e), h + h_other - h * h_other))


@inlined
def erf(
    d: Vector, e: Vector, x: np.ndarray, t: Index, y: np.ndarray, j: Index, first: int
) -> tuple[Vector, Vector]:
    kappa = load(x, t, first) * load(y, j, first)
    gamma, gamma_other = load(x, t, first + 2), load(y, j, first + 2)
    sine, cosine = kappa * (1 - d), erf_cosine(e, x, t, y, j, first)
    # asin(sine) is acos(1 - half^2), a form that keeps the digits of a small sine.
    half = sine / sqrt(1 + cosine)
    r = 1 - gamma * gamma_other * 2 * half * angle(half * half)
    unequal = fma(gamma - gamma_other, gamma - gamma_other, d)
    r = if_less(unequal, floor(d) * 2, 0, if_less(r, 0, 0, r))
    return r, gamma * gamma_other * (2 / np.pi) * kappa / cosine
