"""The Gram matrix beside DTW and other sequence kernels: speed, first call and memory.

    python -m experiments.speed [--parts long short start memory] [--peers aeon ...] [--scale 0.1]

Slow methods run on a share of the sequences, so compare cells a second. A cell is one pair of
steps, counted in one triangle of the matrix. The peers come with the extra "benchmark".
"""

import argparse
import os
import time
from collections.abc import Callable
from functools import partial
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import torch

from experiments.timing import (
    best_time,
    gram_cells,
    in_fresh_process,
    peak_growth,
    print_header,
    print_row,
    random_sequences,
    use_threads,
)
from mask_torch import RNTK

Sequences = list[np.ndarray]
Job = Callable[[], object]

# Sequences, shortest, longest, channels.
SHAPES = {"long": (512, 80, 120, 1), "short": (640, 7, 29, 12)}


class Method(NamedTuple):
    title: str
    prepare: Callable[[Sequences, int], Job]  # converts the input, outside the timing
    share: float = 1.0
    equal_lengths: bool = False


def rntk(X: Sequences, threads: int, dtype: str = "float32", backend: str = "auto") -> Job:
    return partial(RNTK(backend=backend), [x.astype(dtype) for x in X])


def aeon(X: Sequences, threads: int) -> Job:
    from aeon.distances import dtw_pairwise_distance

    return partial(dtw_pairwise_distance, [np.ascontiguousarray(x.T) for x in X], n_jobs=threads)


def dtaidistance(X: Sequences, threads: int) -> Job:
    from dtaidistance import dtw, dtw_ndim

    if X[0].shape[1] == 1:
        return partial(dtw.distance_matrix_fast, [x.ravel() for x in X])
    return partial(dtw_ndim.distance_matrix_fast, X)


def tslearn(X: Sequences, threads: int) -> Job:
    from tslearn.metrics import cdist_gak
    from tslearn.utils import to_time_series_dataset

    return partial(cdist_gak, to_time_series_dataset(X), sigma=10.0, n_jobs=threads)


def pysiglib(X: Sequences, threads: int) -> Job:
    from pysiglib import sig_kernel_gram

    paths = np.stack(X).astype(np.float32) / 10  # or its values overflow
    gram = partial(sig_kernel_gram, paths, paths, dyadic_order=0, n_jobs=threads)
    # Its speed depends on this setting, so it gets the best of three.
    jobs = [partial(gram, max_batch=size) for size in (16, 32, 64)]
    return min(jobs, key=partial(best_time, repeats=1))


OURS = [
    Method("RNTK, float32", rntk),
    Method("RNTK, float64", partial(rntk, dtype="float64")),
    Method("RNTK in torch ops, float32", partial(rntk, backend="torch"), 1 / 4),
]
PEERS = {
    "aeon": Method("aeon DTW", aeon),
    "dtaidistance": Method("dtaidistance DTW", dtaidistance),
    "pysiglib": Method("pySigLib signature kernel, equal lengths", pysiglib, 1 / 2, True),
    "tslearn": Method("tslearn GAK", tslearn, 1 / 4),
}


def compare(shape: str, methods: list[Method], scale: float, threads: int) -> None:
    count, shortest, longest, channels = SHAPES[shape]
    print_header(
        f"{shortest} to {longest} steps, channels: {channels}, threads: {threads}",
        *(
            "method",
            "sequences",
            "seconds",
            "million cells a second",
            "time a cell, to RNTK",
            "cores",
        ),
    )
    rates = []
    for method in methods:
        middle = (shortest + longest) // 2
        low, high = (middle, middle) if method.equal_lengths else (shortest, longest)
        X = random_sequences(max(2, round(count * scale * method.share)), low, high, channels)
        method.prepare(X[:4], threads)()  # compiles, and loads the libraries to be limited
        use_threads(threads)
        seconds, cores = best_time(method.prepare(X, threads), repeats=9)
        rates.append(gram_cells(X) / seconds / 1e6)
        ratio = f"{rates[0] / rates[-1]:.1f}"
        print_row(
            method.title, len(X), f"{seconds:.3f}", f"{rates[-1]:,.1f}", ratio, f"{cores:.1f}"
        )


def first_call(cache: str) -> float:
    os.environ["NUMBA_CACHE_DIR"] = cache  # Numba is first imported by the call
    job, start = rntk(random_sequences(4, 5, 9), 1), time.perf_counter()
    job()
    return time.perf_counter() - start


def working_memory(shape: tuple[int, ...], dtype: str, backend: str, threads: int) -> float:
    use_threads(threads)
    X = random_sequences(*shape)
    rntk(X[:4], threads, dtype, backend)()
    output = len(X) ** 2 * np.dtype(dtype).itemsize / 1e6
    with torch.no_grad():
        return peak_growth(rntk(X, threads, dtype, backend)) - output


def main() -> None:
    parts = [*SHAPES, "start", "memory"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--peers", nargs="*", choices=list(PEERS), default=list(PEERS))
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies every count")
    parser.add_argument("--threads", type=int, default=2)
    args = parser.parse_args()

    for shape in SHAPES:
        if shape in args.parts:
            compare(shape, OURS + [PEERS[name] for name in args.peers], args.scale, args.threads)
    if "start" in args.parts:
        print_header("First call in a process", "Numba's cache", "seconds")
        with TemporaryDirectory() as cache:
            for state in ("empty", "filled"):
                print_row(state, f"{in_fresh_process(first_call, cache):.1f}")
    if "memory" in args.parts:
        print_header(
            "Peak memory beyond input and output", "sequences", "steps", "dtype", "back end", "MB"
        )
        for (count, *rest), dtype, backend in [
            (SHAPES["long"], "float32", "auto"),
            (SHAPES["long"], "float64", "auto"),
            ((128, 80, 120, 1), "float32", "torch"),
            ((4096, 7, 29, 12), "float32", "auto"),
        ]:
            count = max(2, round(count * args.scale))
            used = in_fresh_process(working_memory, (count, *rest), dtype, backend, args.threads)
            print_row(count, f"{rest[0]} to {rest[1]}", dtype, backend, f"{used:.0f}")


if __name__ == "__main__":
    main()
