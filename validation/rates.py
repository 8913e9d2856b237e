"""Errors over seeds, and the power of the width at which they fall. Intervals are at 95%."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

ASYMPTOTIC = 256  # below this width, terms in 1/n still bend the line


def typical(errors: ArrayLike) -> dict[str, Any]:
    """The geometric mean over the last axis, with its interval. Narrow networks have outliers."""
    mean, standard_error, seeds = _log_moments(errors)
    half = stdtrit(seeds - 1, 0.975) * standard_error
    bounds = {"value": mean, "low": mean - half, "high": mean + half}
    return {name: np.exp(log).tolist() for name, log in bounds.items()}


def slope(widths: Sequence[int], errors: ArrayLike) -> dict[str, float]:
    """The least-squares slope of log error on log width, from (widths, seeds) errors."""
    mean, standard_error, seeds = _log_moments(errors)
    centred = np.log(widths) - np.log(widths).mean()
    weights = centred / (centred @ centred)
    shares = (weights * standard_error) ** 2
    freedom = shares.sum() ** 2 / (shares**2 / (seeds - 1)).sum()  # Welch and Satterthwaite
    value, half = float(weights @ mean), float(stdtrit(freedom, 0.975) * np.sqrt(shares.sum()))
    return {"value": value, "low": value - half, "high": value + half, "from_width": widths[0]}


def decay(widths: Sequence[int], errors: ArrayLike) -> dict[str, Any]:
    """`typical` at each width, and the slopes over all widths and over the large ones."""
    errors = np.asarray(errors, dtype=np.float64)
    # An error of exactly zero (a kernel that cannot drift) or a diverged run has no logarithm.
    with np.errstate(all="ignore"):
        result = typical(errors) | {"slope": slope(widths, errors)}
        first = int(np.searchsorted(widths, ASYMPTOTIC))
        if 0 < first <= len(widths) - 3:
            result["wide_slope"] = slope(widths[first:], errors[first:])
    return result


def _log_moments(errors: ArrayLike) -> tuple[np.ndarray, np.ndarray, int]:
    logs = np.log(np.asarray(errors, dtype=np.float64))
    seeds = logs.shape[-1]
    return logs.mean(-1), logs.std(-1, ddof=1) / np.sqrt(seeds), seeds
