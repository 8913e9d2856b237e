"""Who runs the pieces of a job: this process, or the workers of a Dask cluster."""

import logging
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import starmap
from typing import Any

from mask_torch.sequences.ragged import Ragged
from mask_torch.views.mixture import Mixture

_CONNECT_SECONDS = 10
_TASKS_A_THREAD = 4

logger = logging.getLogger("mask_torch")


class Local:
    def __init__(self, mixture: Mixture) -> None:
        self.mixture: Any = mixture

    def share(self, function: Callable[..., Any], *args: Any) -> Any:
        """A value that many pieces need. It is computed once, and can be an argument of `map`."""
        return function(*args)

    def map(self, function: Callable[..., Any], jobs: Iterable[tuple[Any, ...]]) -> Iterator[Any]:
        """The results in order."""
        return starmap(function, jobs)


class Cluster(Local):
    """Data travels inside tasks. The scheduler keeps those, so it can replace a lost worker's."""

    def __init__(self, mixture: Mixture, client: Any) -> None:
        self.client = client
        self.mixture = self.share(identity, mixture.quiet().run_as(threads=1))

    def share(self, function: Callable[..., Any], *args: Any) -> Any:
        # A slice of a tensor would be pickled with the whole of its storage.
        own = [a.clone() if isinstance(a, Ragged) else a for a in args]
        return self.client.submit(function, *own, pure=False)

    def map(self, function: Callable[..., Any], jobs: Iterable[tuple[Any, ...]]) -> Iterator[Any]:
        if not self.client.nthreads():
            logger.warning("The Dask cluster has no workers yet: waiting for one.")
        pending: deque[Any] = deque()
        room = 0
        for number, job in enumerate(jobs):
            pending.append(self.share(function, *job))
            if len(pending) > room or number % 64 == 0:  # workers may join and leave
                room = _TASKS_A_THREAD * max(1, sum(self.client.nthreads().values()))
            while len(pending) > room:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def identity(value: Any) -> Any:
    return value


@contextmanager
def workers_for(mixture: Mixture) -> Iterator[Local]:
    scheduler = mixture.runtime.scheduler
    if scheduler is None:
        yield Local(mixture)
    elif not isinstance(scheduler, str):
        yield Cluster(mixture, scheduler)
    else:
        try:
            from distributed import Client
        except ImportError as error:
            raise ImportError("a scheduler needs Dask: install mask-torch[dask]") from error
        with Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False) as client:
            yield Cluster(mixture, client)
