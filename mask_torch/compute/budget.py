"""What a job will cost, and whether it can stay exact."""

import logging
import math
import sys
import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from mask_torch.checks import check_count
from mask_torch.resources import available_memory, format_bytes, require_memory
from mask_torch.sequences.ragged import Ragged
from mask_torch.views.batch import View
from mask_torch.views.mixture import Mixture, PairMixture
from mask_torch.views.position import PlaceView
from mask_torch.views.terms import Term

# "auto" keeps within these: a few minutes on two cores, and room to spare on a laptop.
_AFFORDABLE_CELLS = 4e11
_AFFORDABLE_BYTES = 1.5e9
_LANDMARKS = (1024, 512, 256, 128)
_CELLS_A_PAIR = 200  # a pair of very short sequences still costs about this much
_QUICK_CELLS = 1e9
_CHANNELS_A_CELL = 16  # this many inputs double the time of a cell
_STEP_LANDMARKS = 800  # for a view of the only family
_A_CHANNEL, _CHANNELS = 64, 8  # step landmarks at least, for each of so many channels
_FEW_VALUES = 2**22
_LONG_VIEW = 200  # steps
_MANY_SEQUENCES = 50_000
_LONG_JOB = 2e10  # cells
_PROBE_CELLS = 5e8
_PROBE_STEPS = 4096
FEWER = "Use fewer landmarks (n_landmarks, --landmarks)."

logger = logging.getLogger("mask_torch")


def checked_landmarks(asked: Any, name: str = "n_landmarks") -> int | str | None:
    if asked is None or (isinstance(asked, str) and asked == "auto"):
        return asked
    return check_count(f"{name}, unless 'auto' or None,", asked)


def is_quick(terms: Sequence[Term], x: Ragged, new: int = 0) -> bool:
    """Whether the exact matrix of x, and `new` more rows, take about a second on two cores."""
    cells = sum(term.pair_cells(x.lengths, x.lengths) for term in terms)
    cells *= 1 + x.values.shape[1] / _CHANNELS_A_CELL
    cells = max(cells, _CELLS_A_PAIR * len(terms) * len(x) ** 2)
    return cells * (1 / 2 + new / len(x)) <= _QUICK_CELLS


def count_step_landmarks(view: View, x: Ragged, share: float, encoded: bool) -> int:
    """More for a view with a large `share` of the variance, and for many channels.

    Fewer where they cost most: in a view of many steps, and for very many sequences.
    """
    # An encoder's channels repeat each other less than measured ones do.
    channels = _CHANNELS * (2 if encoded and x.values.numel() <= _FEW_VALUES else 1)
    wanted = max(share * _STEP_LANDMARKS, min(x.values.shape[1], channels) * _A_CHANNEL)
    steps = view.lengths(x.lengths).mean()
    wanted *= math.sqrt(min(1, _LONG_VIEW / steps, _MANY_SEQUENCES / len(x)))
    count = max(_A_CHANNEL, round(wanted / 32) * 32)
    return min(count, view.most_landmarks) if isinstance(view, PlaceView) else count


def count_landmarks(asked: Any, mixture: Mixture, x: Ragged, bytes_a_pair: int) -> int | None:
    """The number of landmarks, or None for the exact kernel."""
    if asked != "auto":
        return None if asked is None else min(int(asked), len(x))
    cells = max(mixture.pair_cells(x.lengths, x.lengths), _CELLS_A_PAIR * len(x) ** 2) / 2
    size, room = bytes_a_pair * len(x) ** 2, min(_AFFORDABLE_BYTES, available_memory() / 2)
    count = affordable_landmarks(mixture, x)
    # Choosing the landmarks has its own cost, so few sequences gain nothing from them.
    if size <= room and (cells <= _AFFORDABLE_CELLS or len(x) <= 4 * count):
        logger.info("Using the exact kernel, not landmarks: it is %.1e cells.", cells)
        return None
    logger.info(
        "Using %d landmarks: the exact kernel would take %.1e cells and %s.",
        *(count, cells, format_bytes(size)),
    )
    return count


def affordable_width(mixture: Mixture, x: Ragged) -> float:
    """The most features that each sequence may have, if all are held."""
    return _AFFORDABLE_BYTES / (len(x) * np.dtype(mixture.dtype).itemsize)


def affordable_landmarks(mixture: Mixture, x: Ragged) -> int:
    cells = mixture.pair_cells(x.lengths, x.lengths) / len(x)
    most = affordable_width(mixture, x)
    if isinstance(mixture, PairMixture):
        most = min(most, _AFFORDABLE_CELLS / cells)
    return min(len(x), next((count for count in _LANDMARKS if count <= most), _LANDMARKS[-1]))


def announce(
    mixture: Mixture, x: Ragged, what: str, cells: float, size: float, advice: str
) -> None:
    """Refuse a job that cannot fit in memory, and say what a long one will take."""
    require_memory(size, what, advice)
    cells += mixture.own_cells(x.lengths)
    if cells < _LONG_JOB or not (mixture.runtime.progress or logger.isEnabledFor(logging.INFO)):
        return
    seconds = cells / _cells_a_second(mixture.quiet(), x, cells)
    message = (
        f"Estimate for {what}: {_duration(seconds)} for the kernel on this machine, and "
        f"{format_bytes(size)} of memory beyond the input."
    )
    if logger.isEnabledFor(logging.INFO):
        logger.info(message)
    else:
        print(message, file=sys.stderr)


def announce_features(mixture: Mixture, x: Ragged, count: int, copies: float = 1) -> None:
    pairs = isinstance(mixture, PairMixture)
    cells = mixture.pair_cells(x.lengths, x.lengths) * count / len(x) if pairs else 0
    size = copies * len(x) * count * np.dtype(mixture.dtype).itemsize
    announce(mixture, x, f"{len(x):,} sequences with {count:,} features", cells, size, FEWER)


def _cells_a_second(mixture: Mixture, x: Ragged, cells: float) -> float:
    """Time a sample of the larger part of the work: that on each sequence alone, or on pairs."""
    own = mixture.own_cells(x.lengths)
    some = (
        x.windows(x.starts, x.lengths.clip(max=_PROBE_STEPS))
        if x.lengths.max() > _PROBE_STEPS
        else x
    )
    if 2 * own > cells or not isinstance(mixture, PairMixture):
        some = some[:: math.ceil(mixture.own_cells(some.lengths) / _PROBE_CELLS)]
        start, cells = time.perf_counter(), mixture.own_cells(some.lengths)
        mixture.encode(some)
    else:
        a_pair = mixture.pair_cells(some.lengths, some.lengths) / len(x) ** 2
        some = some[:: math.ceil(len(x) / np.clip(math.sqrt(_PROBE_CELLS / a_pair), 16, 1024))]
        encoded = mixture.encode_terms(some)
        start, cells = time.perf_counter(), mixture.pair_cells(some.lengths, some.lengths)
        list(mixture.gaps(encoded, encoded, "cross"))
    return cells / (time.perf_counter() - start)


def _duration(seconds: float) -> str:
    for unit, size in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * size:
            return f"about {seconds / size:,.0f} {unit}"
    return f"about {max(seconds, 2):.0f} seconds"
