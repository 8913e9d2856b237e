"""What happens to a sequence before any view sees it."""

from itertools import groupby
from types import SimpleNamespace

import numpy as np

from validation.plain.extras import Sequence, regular

_LONGEST_GLITCH = 3  # steps
_UNMOVED = 1e-6  # of a constant channel's value


def cleaned(cleaning: SimpleNamespace, x: Sequence, wild: str) -> tuple[Sequence, bool]:
    """The sequence in its own dtype, and whether any of its values stayed clipped."""
    steps = x.steps
    low, high, fill = (a.astype(steps.dtype) for a in (cleaning.low, cleaning.high, cleaning.fill))
    result, clipped = steps.copy(), False
    beyond = ((steps < low) | (steps > high)) & (wild != "keep")
    for channel in np.flatnonzero(beyond.any(axis=0)):
        result[:, channel] = steps[:, channel].clip(low[channel], high[channel])
        measured = np.flatnonzero(~np.isnan(steps[:, channel]))
        known = measured[~beyond[measured, channel]]
        repairs = wild == "repair" and 2 * len(known) > len(measured)
        for is_wild, places in groupby(measured, beyond[:, channel].__getitem__):
            if is_wild and repairs and len(run := list(places)) <= _LONGEST_GLITCH:
                result[run, channel] = np.interp(run, known, steps[known, channel])
            elif is_wild:
                clipped = True
    x = regular(cleaning, x._replace(steps=result))
    result = np.where(np.isnan(x.steps), fill, x.steps)
    if cleaning.constant is not None:  # any move of such a channel counts as one unit
        moves = np.sign(result - fill) * (abs(result - fill) > _UNMOVED * abs(fill))
        result = np.where(cleaning.constant, fill + moves * np.where(fill, abs(fill), 1), result)
    return x._replace(steps=result), clipped


def spoiled(cleaning: SimpleNamespace, steps: np.ndarray) -> list[np.ndarray]:
    """Copies of a sequence with the faults that cleaning is for, as later input may have them."""
    spiked, partial = np.resize(steps, (16, steps.shape[1])), steps.copy()
    margin = np.where(np.isfinite(cleaning.low), cleaning.high - cleaning.low, abs(spiked[0]) + 1)
    spiked[2:4] += margin
    spiked[8:12] -= margin
    partial[:, -1] = np.nan
    return [partial] if np.isinf(spiked).any() else [spiked, partial]
