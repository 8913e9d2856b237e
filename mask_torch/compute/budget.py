"""What a job will cost, and whether it can stay exact."""

import logging
import math
import sys
import time
from typing import Any

import numpy as np

from mask_torch.compute.runner import Runner
from mask_torch.kernel.pieces import quantiles, runs
from mask_torch.resources import available_memory, format_bytes, require_memory
from mask_torch.sequences.ragged import Ragged
from mask_torch.views.module import MultiViewKernel

# "auto" keeps within these: a few minutes on two cores, and room to spare on a laptop.
_AFFORDABLE_CELLS = 4e11
_AFFORDABLE_BYTES = 1.5e9
_LANDMARKS = (1024, 512, 256, 128)
_CELLS_A_PAIR = 200  # a pair of very short sequences still costs about this much
_QUICK_CELLS = 1e9
_CHANNELS_A_CELL = 16  # this many inputs double the time of a cell
_SAMPLE = 8  # sequences at least, if they are then cut short
_LONG_JOB = 2e10  # cells
_PROBE_CELLS = 5e8
_PROBE_STEPS = 4096
FEWER = "Use fewer landmarks (n_landmarks, --landmarks)."

logger = logging.getLogger("mask_torch")


def matrix_work(kernel: MultiViewKernel, lengths: np.ndarray, new: int = 0) -> float:
    """The cost of the matrix of some sequences and `new` more rows, in cells of one channel."""
    cells, count = 1 + kernel.channels / _CHANNELS_A_CELL, len(lengths)
    pairs = kernel.pair_cells(lengths, lengths) * cells
    pairs = max(pairs, _CELLS_A_PAIR * len(kernel.terms) * count**2)
    alone = kernel.own_cells(lengths) + sum(term.norm_cells(lengths) for term in kernel.terms)
    return pairs * (1 / 2 + new / count) + alone * cells


def is_quick(kernel: MultiViewKernel, x: Ragged, new: int = 0) -> bool:
    """Whether the matrix of x, and `new` more rows, take about a second on two cores."""
    return matrix_work(kernel, x.lengths, new) <= _QUICK_CELLS


def affordable_sample(kernel: MultiViewKernel, x: Ragged, work: float) -> Ragged:
    """Fewer of the sequences and, if their matrix still takes more `work`, a run of each."""
    share = math.sqrt(work / matrix_work(kernel, x.lengths))
    x = x[quantiles(len(x), min(len(x), max(_SAMPLE, int(len(x) * share))))]
    longest = int(x.lengths.max())
    while longest > 1 and matrix_work(kernel, x.lengths.clip(max=longest)) > 1.25 * work:
        longest = int(0.8 * longest)
    return runs(x, np.arange(len(x)), longest)


def count_landmarks(asked: Any, runner: Runner, x: Ragged, bytes_a_pair: int) -> int | None:
    """The number of landmarks, or None for the exact kernel."""
    if asked != "auto":
        return None if asked is None else min(int(asked), len(x))
    cells = matrix_work(runner.fitted, x.lengths)
    size, room = bytes_a_pair * len(x) ** 2, min(_AFFORDABLE_BYTES, available_memory() / 2)
    count = affordable_landmarks(runner, x)
    # Choosing the landmarks has its own cost, so few sequences gain nothing from them.
    if size <= room and (cells <= _AFFORDABLE_CELLS or len(x) <= 4 * count):
        logger.info("Using the exact kernel, not landmarks: it is %.1e cells.", cells)
        return None
    logger.info(
        "Using %d landmarks: the exact kernel would take %.1e cells and %s.",
        *(count, cells, format_bytes(size)),
    )
    return count


def affordable_width(runner: Runner, x: Ragged) -> float:
    """The most features that each sequence may have, if all are held."""
    return _AFFORDABLE_BYTES / (len(x) * np.dtype(runner.dtype).itemsize)


def affordable_landmarks(runner: Runner, x: Ragged) -> int:
    a_landmark = runner.pair_cells(x.lengths, x.lengths) / len(x)
    most = min(affordable_width(runner, x), _AFFORDABLE_CELLS / a_landmark)
    return min(len(x), next((count for count in _LANDMARKS if count <= most), _LANDMARKS[-1]))


def announce(runner: Runner, x: Ragged, what: str, cells: float, size: float, advice: str) -> None:
    """Refuse a job that cannot fit in memory, and say what a long one will take."""
    require_memory(size, what, advice)
    cells += runner.own_cells(x.lengths)
    if cells < _LONG_JOB or not (runner.runtime.progress or logger.isEnabledFor(logging.INFO)):
        return
    seconds = cells / _cells_a_second(runner.quiet(), x, cells)
    message = (
        f"Estimate for {what}: {_duration(seconds)} for the kernel on this machine, and "
        f"{format_bytes(size)} of memory beyond the input."
    )
    if logger.isEnabledFor(logging.INFO):
        logger.info(message)
    else:
        print(message, file=sys.stderr)


def announce_features(runner: Runner, x: Ragged, count: int, copies: float = 1) -> None:
    cells = runner.pair_cells(x.lengths, x.lengths) * count / len(x)
    size = copies * len(x) * count * np.dtype(runner.dtype).itemsize
    announce(runner, x, f"{len(x):,} sequences with {count:,} features", cells, size, FEWER)


def _cells_a_second(runner: Runner, x: Ragged, cells: float) -> float:
    """Time a sample of the larger part of the work: that on each sequence alone, or on pairs."""
    own = runner.own_cells(x.lengths)
    some = (
        x.windows(x.starts, x.lengths.clip(max=_PROBE_STEPS))
        if x.lengths.max() > _PROBE_STEPS
        else x
    )
    if 2 * own > cells:
        some = some[:: math.ceil(runner.own_cells(some.lengths) / _PROBE_CELLS)]
        start, cells = time.perf_counter(), runner.own_cells(some.lengths)
        runner.encode(some)
    else:
        a_pair = runner.pair_cells(some.lengths, some.lengths) / len(x) ** 2
        some = some[:: math.ceil(len(x) / np.clip(math.sqrt(_PROBE_CELLS / a_pair), 16, 1024))]
        encoded = runner.encode(some)
        start, cells = time.perf_counter(), runner.pair_cells(some.lengths, some.lengths)
        runner.compare(encoded, encoded, "cross").sum().item()
    return cells / (time.perf_counter() - start)


def _duration(seconds: float) -> str:
    for unit, size in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * size:
            return f"about {seconds / size:,.0f} {unit}"
    return f"about {max(seconds, 2):.0f} seconds"
