"""The threads and memory that a job may use."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from pathlib import Path

import psutil
import torch

_thread_limit: ContextVar[int | None] = ContextVar("thread_limit", default=None)
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
_NEVER_REFUSED = 2**26


class TooLargeError(MemoryError, ValueError):
    """A job was refused because it cannot fit in memory."""


def thread_count() -> int:
    return _thread_limit.get() or torch.get_num_threads()


@contextmanager
def limit_threads(count: int | None) -> Iterator[None]:
    """Set the fused back end's threads for this caller alone. None keeps the current number."""
    token = _thread_limit.set(count or _thread_limit.get())
    try:
        yield
    finally:
        _thread_limit.reset(token)


@cache
def protect_forks() -> None:
    """Keep forked children to one thread: GNU OpenMP hangs there once the parent has used it."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=lambda: torch.set_num_threads(1))


def available_memory(device: torch.device | None = None) -> int:
    if device is not None and device.type == "cuda":
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + cached
    free = psutil.virtual_memory().available
    for path in map(Path, _CONTAINER_LIMITS):
        if os.access(path, os.R_OK) and (limit := path.read_text().strip()).isdigit():
            free = min(free, int(limit) - psutil.Process().memory_info().rss)
    return free


def has_room(device: torch.device, size: float) -> bool:
    """Whether so many bytes may stay on an accelerator. What has no room streams through it."""
    return device.type != "cpu" and size <= available_memory(device) / 4


def require_memory(size: float, what: str, advice: str, device: torch.device | None = None) -> None:
    if size > _NEVER_REFUSED and size > (free := available_memory(device)):
        raise TooLargeError(
            f"{what} needs {format_bytes(size)} of memory, and {format_bytes(free)} is free. "
            + advice
        )


def format_bytes(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:,.0f} MB"
