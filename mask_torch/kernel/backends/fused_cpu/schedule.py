"""Cut the pairs into tasks of like cost, and run them on threads."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from itertools import chain, islice
from typing import NamedTuple, TypeVar

import numpy as np

from mask_torch.kernel.backends.fused_cpu.simd import LANES
from mask_torch.kernel.settings import Pairing
from mask_torch.resources import thread_count

Result = TypeVar("Result")

# In cells of a few channels: about 10 ms, long beside the cost of starting a task in Python.
TASK_COST = 2**24
_TASK_ROWS = 2**14


class Task(NamedTuple):
    rows: np.ndarray  # sequences of x
    columns: np.ndarray  # at most 16 sequences of y, or for paired work the same as `rows`
    cost: float
    skew: int = LANES  # of a symmetric matrix, row i needs only the lanes up to i + skew


def prefers_swap(x_lengths: np.ndarray, y_lengths: np.ndarray) -> bool:
    """Whether x would fill the lanes much better than y."""

    def padding(lengths: np.ndarray) -> float:
        return LANES * np.sort(lengths)[::-LANES].sum() / lengths.sum()

    return padding(y_lengths) > 2 * padding(x_lengths)


def tasks(
    x_lengths: np.ndarray, y_lengths: np.ndarray, pairing: Pairing, last: bool, features: int
) -> Iterator[Task]:
    per_cell = 1 + features / 24
    if pairing == "paired":
        order = np.lexsort((y_lengths, x_lengths))
        costs = x_lengths[order] * (16 if last else y_lengths[order] + 16) * per_cell
        for part in _runs(np.cumsum(costs), 0, TASK_COST, LANES):
            yield Task(order[part], order[part], costs[part].sum())
        return
    rows, columns = np.argsort(x_lengths, kind="stable"), np.argsort(y_lengths, kind="stable")
    steps = np.cumsum(x_lengths[rows])
    for first in range(0, len(columns), LANES):
        lanes = columns[first : first + LANES]
        per_step = LANES * per_cell * (4 if last else y_lengths[lanes[-1]] + 2)
        # In a symmetric matrix the longer sequence takes the rows, where it pads nothing.
        start = first if pairing == "symmetric" else 0
        for part in _runs(steps, start, TASK_COST / per_step, 1):
            cost = per_step * x_lengths[rows[part]].sum()
            yield Task(
                rows[part], lanes, cost, part.start - first if pairing == "symmetric" else LANES
            )


def _runs(cumulative: np.ndarray, start: int, size: float, multiple: int) -> Iterator[slice]:
    while start < len(cumulative):
        count = int(np.searchsorted(cumulative, int(cumulative[start] + size))) + 1 - start
        count = min(-(-count // multiple) * multiple, _TASK_ROWS)
        yield slice(start, start + count)
        start += count


def run(
    function: Callable[[Task, np.ndarray], Result], work: Iterable[Task]
) -> Iterator[tuple[Task, Result]]:
    """Yield results in the order of the tasks, so that no sum depends on the threads.

    `function` gets a flag that is raised when the caller leaves, as on Ctrl-C. The pool lives for
    one call, so there is none for a forked child to inherit.
    """
    stop, work = np.zeros(1, dtype=np.bool_), iter(work)
    head = list(islice(work, 5))
    if len(head) < 5 and sum(task.cost for task in head) < TASK_COST / 4:
        yield from ((task, function(task, stop)) for task in head)
        return
    threads = thread_count()
    pending: deque[tuple[Task, Future[Result]]] = deque()
    pool = ThreadPoolExecutor(threads)
    try:
        for task in chain(head, work):
            pending.append((task, pool.submit(function, task, stop)))
            if len(pending) > 4 * threads:
                done, future = pending.popleft()
                yield done, _result(future)
        for done, future in pending:
            yield done, _result(future)
    finally:
        stop[0] = True
        # Not waiting, as a thread may be in the compiler, which no flag stops.
        pool.shutdown(wait=False, cancel_futures=True)


def _result(future: Future[Result]) -> Result:
    """An endless wait would miss an interrupt that comes without a signal, as on Windows."""
    while not future.done():
        wait([future], timeout=0.1)
    return future.result()
