"""Run batches of work on several threads, in each of which torch uses one thread.

Torch's own threads spin after each operation, and would take the processor from the fused loops.
"""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from threading import Barrier, local
from typing import TypeVar

import torch

from mask_torch.resources import protect_forks, thread_count

Job = TypeVar("Job")
Result = TypeVar("Result")

_thread = local()


def in_threads(function: Callable[[Job], Result], jobs: Sequence[Job]) -> list[Result]:
    """The results in order, on as many threads as `thread_count` allows.

    Autograd records nothing in the other threads, so the jobs must need no gradients.
    """
    protect_forks()
    threads = thread_count()
    alone = min(threads, len(jobs)) <= 1 and torch.get_num_threads() <= threads
    if alone or hasattr(_thread, "is_worker"):
        return [function(job) for job in jobs]
    return list(_pool(os.getpid(), threads).map(function, jobs))


@cache
def _pool(process: int, threads: int) -> ThreadPoolExecutor:
    """One for each process, as a forked child inherits no threads."""
    own, started = torch.get_num_threads(), Barrier(threads + 1)

    def start() -> None:
        _thread.is_worker = True
        torch.get_num_threads()  # a thread's first use of torch would undo the next line
        torch.set_num_threads(1)
        torch.set_grad_enabled(False)
        started.wait()

    pool = ThreadPoolExecutor(threads, "mask_torch")
    try:
        for _ in range(threads):
            pool.submit(start)
        started.wait()
    except BaseException:
        started.abort()
        raise
    finally:
        torch.set_num_threads(own)  # the last call also sets the count of all later threads
    return pool
