"""The polynomials that stand in for acos in the fused back ends.

With alpha = acos(1 - e) and e in [0, 1]:

    alpha / pi                              = sqrt(e)   * angle(e)
    (alpha cos(alpha) - sin(alpha)) / pi    = e ** 1.5  * bend(e)

The second is minus the integral of the first. Both power series are known, and dropping their
high Chebyshev terms gives nearly the best polynomial of each degree.
"""

import math
from functools import cache

from numpy.polynomial import Chebyshev, Polynomial

_ANGLE = [math.sqrt(2) / math.pi * math.comb(2 * k, k) / 8**k / (2 * k + 1) for k in range(48)]
_BEND = [-term / (k + 1.5) for k, term in enumerate(_ANGLE)]

# Added to every d, by bits of precision. Equal steps then have a finite slope, which meets a zero
# difference: the derivative at the cusp is 0 without a branch.
FLOOR = {32: 1e-30, 64: 1e-100}
# Above this d, the steps are so nearly opposite that 2 - d must come from |z + z'|.
OPPOSITE = 2 - 1 / 128


@cache
def angle(bits: int) -> tuple[float, ...]:
    """Coefficients from the constant term up."""
    return _economised(_ANGLE, 6 if bits == 32 else 16)


@cache
def bend(bits: int) -> tuple[float, ...]:
    return _economised(_BEND, 5 if bits == 32 else 15)


@cache
def tail(bits: int) -> tuple[float, ...]:
    """Without memory, the NTK's cell at correlation c is 2 max(c, 0) + sqrt(e) tail(e).

    There e = 1 - |c|, and the second term is (sin(alpha) - 2 alpha cos(alpha)) / pi.
    """
    return _economised(_tail_series(), 6 if bits == 32 else 16)


@cache
def tail_slope(bits: int) -> tuple[float, ...]:
    """The derivative of sqrt(e) tail(e), times sqrt(e)."""
    series = [(k + 0.5) * term for k, term in enumerate(_tail_series())]
    return _economised(series, 6 if bits == 32 else 17)


@cache
def angle_per_sine(bits: int) -> tuple[float, ...]:
    """alpha / (pi sin(alpha)), in powers of cos(alpha). Given the sine, it serves for r as well."""
    series = [2**k / (2 * k + 1) / math.comb(2 * k, k) / math.pi for k in range(len(_ANGLE))]
    short = Polynomial(_economised(series, 7 if bits == 32 else 17))
    return tuple(map(float, short(Polynomial([1, -1])).coef))


def _tail_series() -> list[float]:
    e = Polynomial([0, 1])
    return list((-e * Polynomial(_BEND) - (1 - e) * Polynomial(_ANGLE)).coef[: len(_ANGLE)])


def _economised(series: list[float], degree: int) -> tuple[float, ...]:
    short = Polynomial(series).convert(kind=Chebyshev, domain=[0, 1]).truncate(degree + 1)
    return tuple(map(float, short.convert(kind=Polynomial).coef))
