"""Run NumPy work on several threads, each of which calls a single-threaded BLAS."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from threading import Lock
from typing import TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from mask_torch.resources import limit_threads, thread_count

Job = TypeVar("Job")
Result = TypeVar("Result")

_SMALL_PRODUCT = 2**17  # terms, for which BLAS starts no threads


def in_threads(function: Callable[[Job], Result], jobs: Sequence[Job]) -> list[Result]:
    """The results in order, on as many threads as `thread_count` allows."""

    def alone(job: Job) -> Result:
        with limit_threads(1):
            return function(job)

    with _blas(os.getpid()).single_threaded():
        if min(thread_count(), len(jobs)) <= 1:
            return [function(job) for job in jobs]
        pool = ThreadPoolExecutor(thread_count())
        try:
            return list(pool.map(alone, jobs))
        finally:
            pool.shutdown(cancel_futures=True)


def product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """`left @ right`. BLAS's own idle threads would spin against the work that follows."""
    if left.size * right.shape[1] <= _SMALL_PRODUCT:
        return left @ right
    result = np.empty((len(left), right.shape[1]), np.result_type(left, right))
    height = max(64, -(-len(left) // thread_count()))
    bands = [slice(top, top + height) for top in range(0, len(left), height)]
    in_threads(lambda rows: np.matmul(left[rows], right, out=result[rows]), bands)
    return result


class _Blas:
    """Its thread count belongs to the process, so the last caller to leave restores it."""

    def __init__(self) -> None:
        self._libraries = ThreadpoolController().select(user_api="blas")
        self._lock, self._limit, self._callers = Lock(), ExitStack(), 0

    @contextmanager
    def single_threaded(self) -> Iterator[None]:
        with self._lock:
            if not self._callers:
                self._limit.enter_context(self._libraries.limit(limits=1))
            self._callers += 1
        try:
            yield
        finally:
            with self._lock:
                self._callers -= 1
                if not self._callers:
                    self._limit.close()


@cache
def _blas(process: int) -> _Blas:
    """One for each process, as a forked child must not inherit a held lock."""
    return _Blas()
