"""What a job will cost, and whether it can stay exact."""

import logging
import math
import sys
import time
from typing import Any

import numpy as np

from mask_torch.checks import check_count
from mask_torch.estimators.mixture import Mixture
from mask_torch.resources import available_memory, format_bytes, require_memory
from mask_torch.sequences.ragged import Ragged

# "auto" keeps within these: a few minutes on two cores, and room to spare on a laptop.
_AFFORDABLE_CELLS = 4e11
_AFFORDABLE_BYTES = 1.5e9
_LANDMARKS = (1024, 512, 256, 128)
_CELLS_A_PAIR = 200  # a pair of very short sequences still costs about this much
_LONG_JOB = 2e10  # cells
_PROBE_CELLS = 5e8
FEWER = "Use fewer landmarks (n_landmarks, --landmarks)."

logger = logging.getLogger("mask_torch")


def checked_landmarks(asked: Any) -> int | str | None:
    if asked is None or (isinstance(asked, str) and asked == "auto"):
        return asked
    return check_count("n_landmarks, unless 'auto' or None,", asked)


def count_landmarks(asked: Any, mixture: Mixture, x: Ragged, bytes_a_pair: int) -> int | None:
    """The number of landmarks, or None for the exact kernel."""
    if asked != "auto":
        return None if asked is None else min(int(asked), len(x))
    cells = max(mixture.cells(x.lengths, x.lengths), _CELLS_A_PAIR * len(x) ** 2) / 2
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


def affordable_landmarks(mixture: Mixture, x: Ragged) -> int:
    cells = mixture.cells(x.lengths, x.lengths) / len(x)
    size = len(x) * np.dtype(mixture.dtype).itemsize
    most = min(_AFFORDABLE_CELLS / cells, _AFFORDABLE_BYTES / size)
    return min(len(x), next((count for count in _LANDMARKS if count <= most), _LANDMARKS[-1]))


def announce(
    mixture: Mixture, x: Ragged, what: str, cells: float, size: float, advice: str
) -> None:
    """Refuse a job that cannot fit in memory, and say what a long one will take."""
    require_memory(size, what, advice)
    cells += mixture.window_cells(x.lengths)
    if cells < _LONG_JOB or not (mixture.runtime.progress or logger.isEnabledFor(logging.INFO)):
        return
    message = (
        f"Estimate for {what}: {_duration(cells / _cells_a_second(mixture.quiet(), x))} for the "
        f"kernel on this machine, and {format_bytes(size)} of memory beyond the input."
    )
    if logger.isEnabledFor(logging.INFO):
        logger.info(message)
    else:
        print(message, file=sys.stderr)


def announce_features(mixture: Mixture, x: Ragged, count: int, copies: float = 1) -> None:
    cells = mixture.cells(x.lengths, x.lengths) * count / len(x)
    size = copies * len(x) * count * np.dtype(mixture.dtype).itemsize
    announce(mixture, x, f"{len(x):,} sequences with {count:,} landmarks", cells, size, FEWER)


def _cells_a_second(mixture: Mixture, x: Ragged) -> float:
    """Time a sample of the larger part of the work: the windows if there are any, or the pairs."""
    if mixture.windows is not None:
        some = x[:: math.ceil(mixture.window_cells(x.lengths) / _PROBE_CELLS)]
        start, cells = time.perf_counter(), mixture.window_cells(some.lengths)
        mixture.encode(some)
    else:
        a_pair = mixture.cells(x.lengths, x.lengths) / len(x) ** 2
        some = x[:: math.ceil(len(x) / np.clip(math.sqrt(_PROBE_CELLS / a_pair), 16, 1024))]
        encoded = mixture.encode(some)
        start, cells = time.perf_counter(), mixture.cells(some.lengths, some.lengths)
        list(mixture.gaps(encoded, encoded, "cross"))
    return cells / (time.perf_counter() - start)


def _duration(seconds: float) -> str:
    for unit, size in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * size:
            return f"about {seconds / size:,.0f} {unit}"
    return f"about {max(seconds, 2):.0f} seconds"
