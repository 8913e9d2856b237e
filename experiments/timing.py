"""What the benchmarks share: inputs, clocks, a memory gauge and Markdown tables."""

import threading
import time
from collections.abc import Callable, Sequence, Sized
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import NamedTuple, TypeVar

import numpy as np
import psutil
import torch
from threadpoolctl import threadpool_limits

Result = TypeVar("Result")


class Timing(NamedTuple):
    seconds: float
    cores: float  # processor time over wall time, which shows whether the threads were used


def use_threads(count: int) -> None:
    """Call after importing the peers: it reaches only the OpenMP libraries that are loaded."""
    threadpool_limits(count)
    torch.set_num_threads(count)


def random_sequences(
    count: int, shortest: int, longest: int, channels: int = 1, seed: int = 0
) -> list[np.ndarray]:
    """Gaussian noise in float64, each (T, channels), with T uniform in the range."""
    generator = np.random.default_rng(seed)
    lengths = generator.integers(shortest, longest + 1, count)
    return [generator.normal(size=(length, channels)) for length in lengths]


def gram_cells(sequences: Sequence[Sized]) -> float:
    """The pairs of steps (t, t') in one triangle of a Gram matrix, with its diagonal."""
    lengths = np.array([len(sequence) for sequence in sequences], dtype=float)
    return (lengths.sum() ** 2 + lengths @ lengths) / 2


def best_time(function: Callable[[], object], repeats: int = 5, budget: float = 3.0) -> Timing:
    """The fastest of `repeats` calls, or of as many as start within `budget` seconds.

    The caller warms up anything that compiles.
    """
    timings: list[Timing] = []
    while len(timings) < repeats and sum(timing.seconds for timing in timings) < budget:
        wall, processor = time.perf_counter(), time.process_time()
        function()
        seconds = time.perf_counter() - wall
        timings.append(Timing(seconds, (time.process_time() - processor) / seconds))
    return min(timings)


def peak_growth(function: Callable[[], object]) -> float:
    """How far resident memory rises during a call, in MB, sampled every millisecond.

    Run it in a fresh process: memory that earlier work has freed can be reused unseen.
    """
    process, done = psutil.Process(), threading.Event()
    samples = [process.memory_info().rss]

    def watch() -> None:
        while not done.wait(0.001):
            samples.append(process.memory_info().rss)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        result = function()
        samples.append(process.memory_info().rss)
        del result
    finally:
        done.set()
        watcher.join()
    return (max(samples) - samples[0]) / 1e6


def in_fresh_process(function: Callable[..., Result], *args: object) -> Result:
    with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
        return fresh.submit(function, *args).result()


def print_header(title: str, *columns: str) -> None:
    print(f"\n{title}\n")
    print_row(*columns)
    print_row(*["---"] * len(columns))


def print_row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
