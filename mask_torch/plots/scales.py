"""A colour scale that fits the amounts on it."""

from dataclasses import dataclass

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import Colormap, LogNorm, Normalize

from mask_torch.plots.colors import GREY


@dataclass(frozen=True)
class Scale:
    """Amounts from `low` to `high` span the colours, and those beyond take the end's colour."""

    low: float
    high: float
    log: bool = False
    diverging: bool = False

    def norm(self) -> Normalize:
        return (LogNorm if self.log else Normalize)(self.low, self.high)

    def colormap(self) -> Colormap:
        # The middle of coolwarm is darker than the paper, so points near zero stay visible.
        return colormaps["coolwarm" if self.diverging else "viridis"].with_extremes(bad=GREY)


def fit_scale(values: np.ndarray, keep_extremes: bool = False) -> Scale:
    """The scale for `values` (N,), of which any may be NaN.

    It is logarithmic if they are positive and spread more evenly that way over a factor of 100,
    and centred on zero if they reach far to both sides. It leaves out a few values that would
    take most of the colours, unless `keep_extremes`.
    """
    known = values[np.isfinite(values)]
    if not len(known) or known.min() == known.max():
        only = float(known[0]) if len(known) else 0.0
        return Scale(only, only + (abs(only) or 1))
    # Order statistics, so that one wild value among a few dozen cannot leak in by interpolation.
    trim = max(1, len(known) // 100) if len(known) >= 20 and not keep_extremes else 0
    ordered = np.sort(known)
    least, most, low, high = (float(ordered[at]) for at in (0, -1, trim, -1 - trim))
    if least > 0 and high >= 100 * low and np.median(known) < (low + high) / 8:
        return Scale(least, most, log=True)
    reach = high - low or np.inf
    low, high = (low if low - least > reach else least), (high if most - high > reach else most)
    if min(-low, high) > max(-low, high) / 3:
        return Scale(-max(-low, high), max(-low, high), diverging=True)
    return Scale(low, high)
