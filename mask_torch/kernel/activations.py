"""The Gaussian expectations V = E[phi phi] and D = E[phi' phi'], in forms that do not cancel.

Each takes d = 1 - correlation and e = min(d, 2 - d), and returns

    r    = 1 - V / sqrt(P P')
    gain = D sqrt(q q') / sqrt(P P')

with q the variance of a pre-activation and P the mean square of its activation.
"""

import math

import torch
from torch import Tensor

# sin(alpha) - alpha cos(alpha), over alpha^3, in powers of alpha^2.
_SERIES = [(-1) ** (k + 1) * 2 * k / math.factorial(2 * k + 1) for k in range(1, 12)]


def safe_sqrt(value: Tensor) -> Tensor:
    """A square root that is 0, with derivative 0, at and below 0."""
    flat = value <= 0
    return value.masked_fill(flat, 1).sqrt().masked_fill(flat, 0)


def relu(d: Tensor, e: Tensor) -> tuple[Tensor, Tensor]:
    alpha = 2 * torch.asin(safe_sqrt(e / 2))  # acos(1 - e)
    square = alpha * alpha
    *rest, highest = _SERIES if d.dtype == torch.float64 else _SERIES[:6]
    series: Tensor | float = highest
    for coefficient in reversed(rest):
        series = square * series + coefficient
    acute, share = d < 1, alpha / math.pi
    return d.where(acute, 1) - share * square * series, torch.where(acute, 1 - share, share)


def erf(d: Tensor, e: Tensor, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """`x` and `y` hold kappa^2 = 2q / (1 + 2q) as kappa, h^2 = 1 - kappa^2 and gamma = P^(-1/2)."""
    kappa, gamma = x[0] * y[0], 2 / math.pi * x[2] * y[2]
    sine = kappa * (1 - d)
    cosine = (x[1] + y[1] - x[1] * y[1] + kappa**2 * e.clamp_min(0) * (2 - e)).sqrt()
    r = 1 - gamma * torch.atan2(sine, cosine)
    # Equal states have r = 0. With a large sigma_w, each later step would amplify its rounding.
    exact = (r < 0) | ((d == 0) & (x[2] == y[2]))
    return torch.where(exact, r - r.detach(), r), gamma * kappa / cosine
