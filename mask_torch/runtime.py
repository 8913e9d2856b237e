"""Where and how visibly a kernel is computed. None of this changes a result."""

import sys
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Self

import torch
from joblib import effective_n_jobs
from tqdm import tqdm

from mask_torch.checks import check_choice, check_flag
from mask_torch.kernel.settings import BACKENDS


@dataclass(frozen=True)
class Runtime:
    backend: str = "auto"
    device: str = "cpu"
    threads: int | None = None
    progress: bool = False
    scheduler: Any = None  # a Dask client, or its scheduler's address

    @classmethod
    def checked(cls, backend: Any, device: Any, n_jobs: Any, progress: Any, scheduler: Any) -> Self:
        check_choice("backend", backend, BACKENDS)
        if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
            raise ValueError(f"n_jobs must be None or a whole number other than 0; got {n_jobs!r}")
        if not isinstance(scheduler, str | None):
            raise ValueError("scheduler must be an address, such as client.scheduler.address")
        threads = None if n_jobs is None else effective_n_jobs(int(n_jobs))
        return cls(
            backend, usable_device(device), threads, check_flag("progress", progress), scheduler
        )

    def bar(self, task: str, total: float) -> tqdm:
        return tqdm(
            desc=task,
            total=total,
            disable=not self.progress,
            mininterval=0.2 if self.progress and sys.stderr.isatty() else 10,
            bar_format="{l_bar}{bar}| {elapsed}, {remaining} left",
        )


def usable_device(device: Any) -> str:
    try:
        device = torch.device("cpu" if device is None else device)
        if device.type != "cpu":
            device = (probe := torch.zeros(1, device=device)).device  # which has an index
            probe.cpu()
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:
        reason = str(error).splitlines()[0][:200]
        raise ValueError(f"device {str(device)!r} cannot be used: {reason}") from error
    return str(device)
