"""Who runs the pieces of a job: this process, or the workers of a Dask cluster."""

import logging
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import closing, contextmanager, nullcontext
from itertools import starmap
from typing import Any
from weakref import WeakSet

import mask_torch
from mask_torch.compute.runner import Runner
from mask_torch.sequences.ragged import Ragged

_CONNECT_SECONDS = 10
_TASKS_A_THREAD = 4

logger = logging.getLogger("mask_torch")


class Local:
    def __init__(self, runner: Runner) -> None:
        self.runner: Any = runner

    def share(self, function: Callable[..., Any], *args: Any) -> Any:
        """A value that many pieces need. It is computed once, and can be an argument of `map`."""
        return function(*args)

    def map(self, function: Callable[..., Any], jobs: Iterable[tuple[Any, ...]]) -> Iterator[Any]:
        """The results in order."""
        return starmap(function, jobs)


class Cluster(Local):
    """Data travels inside tasks. The scheduler keeps those, so it can replace a lost worker's.

    It could not replace scattered data, which only workers hold.
    """

    def __init__(self, runner: Runner, client: Any) -> None:
        self.client, self.futures = client, WeakSet[Any]()
        _check_installations(client)
        self.runner = self.share(identity, runner.quiet().run_as(threads=1))

    def share(self, function: Callable[..., Any], *args: Any) -> Any:
        # A slice of a tensor would be pickled with the whole of its storage.
        own = [a.clone() if isinstance(a, Ragged) else a for a in args]
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            future = self.client.submit(_run, mask_torch.__version__, function, *own, pure=False)
        self.futures.add(future)
        return future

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

    def close(self) -> None:
        """After Ctrl-C or an error, a traceback would keep the futures and their work alive."""
        for future in list(self.futures):
            future.release()


def identity(value: Any) -> Any:
    return value


@contextmanager
def workers_for(runner: Runner) -> Iterator[Local]:
    scheduler = runner.runtime.scheduler
    if scheduler is None:
        yield Local(runner)
        return
    try:
        from distributed import Client, KilledWorker
        from distributed.comm import CommClosedError
    except ImportError as error:
        raise ImportError("a scheduler needs Dask: install mask-torch[dask]") from error
    connection: Any = nullcontext(scheduler)
    if isinstance(scheduler, str):
        connection = Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    with connection as client:
        if client.asynchronous:
            raise ValueError(
                "the Dask client is asynchronous: give its scheduler's address instead"
            )
        try:
            with closing(Cluster(runner, client)) as cluster:
                yield cluster
        except KilledWorker as error:
            raise ConnectionError(
                "one Dask worker after another died on the same piece of work. They may lack "
                "memory or mask-torch: see their logs. If they are only pre-empted, raise Dask's "
                "setting distributed.scheduler.allowed-failures"
            ) from error
        except Exception as error:
            # What a client raises without its scheduler depends on the call, and on Dask's version.
            if client.status == "running" and not isinstance(
                error, CancelledError | CommClosedError
            ):
                raise
            raise ConnectionError(
                f"the Dask scheduler was lost, or the work was cancelled there ({error})"
            ) from error


def _check_installations(client: Any) -> None:
    """Dask compares only its own packages, and the scheduler unpickles tasks as the workers do."""
    found = client.get_versions(packages=["mask_torch"])
    # A checkout on the path has no recorded version, here or there.
    if (own := found["client"]["packages"]["mask_torch"]) is not None:
        places = {"the Dask scheduler": found["scheduler"]}
        places |= {f"the Dask worker {name}": theirs for name, theirs in found["workers"].items()}
        for place, versions in places.items():
            _require_release(own, versions["packages"]["mask_torch"], place)


def _run(release: str, function: Callable[..., Any], *args: Any) -> Any:
    """A worker may join after the job has begun, so each task checks it too."""
    _require_release(release, mask_torch.__version__, "a Dask worker")
    return function(*args)


def _require_release(own: str, theirs: str | None, place: str) -> None:
    if theirs != own:
        has = "no mask-torch" if theirs is None else f"mask-torch {theirs}"
        raise ValueError(
            f"{place} has {has}, and this machine has {own}: install the same release on the "
            "scheduler and every worker, and restart them"
        )
