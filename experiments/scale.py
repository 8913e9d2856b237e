"""Many sequences, long sequences and a Dask cluster, on two cores."""

import argparse
import resource
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

import mask_torch as mt
from experiments.accuracy.scores import map_accuracy
from experiments.accuracy.sets import read_set
from experiments.timing import (
    in_fresh_process,
    print_header,
    print_row,
    random_sequences,
    use_threads,
)

LANDMARKS = 256
LONGEST = 32


def waves(count: int) -> tuple[list[np.ndarray], np.ndarray]:
    """Noisy sines of 16 to 32 steps, at any phase, and which of five frequencies each has."""
    rng = np.random.default_rng(0)
    labels, lengths = rng.integers(5, size=count), rng.integers(16, LONGEST + 1, count)
    values = rng.normal(0, 0.3, (count, LONGEST))
    values += np.sin(
        0.3 * (labels[:, None] + 1) * np.arange(LONGEST) + rng.uniform(0, 7, (count, 1))
    )
    return [row[:length] for row, length in zip(values, lengths, strict=True)], labels


def seconds_of(function: Callable[[], object]) -> float:
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def peak_gb() -> str:
    return f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9:.2f}"


def map_job(method: str, count: int) -> tuple[float, str]:
    use_threads(2)
    X, model = waves(count)[0], getattr(mt, method)(n_landmarks=LANDMARKS, random_state=0)
    model.fit(X[:50])  # compiles
    return seconds_of(lambda: model.fit_transform(X)), peak_gb()


def minirocket_job(count: int) -> tuple[float, str]:
    """On zero-padded sequences. Their features, 40 kB each, are dropped after each batch."""
    from aeon.transformations.collection.convolution_based import MiniRocket

    X = np.array([np.pad(x, (0, LONGEST - len(x))) for x in waves(count)[0]], np.float32)[:, None]
    model = MiniRocket(random_state=0, n_jobs=2).fit(X[:1000])
    model.transform(X[:10])
    batches = np.array_split(X, max(1, count // 5000))
    return sum(seconds_of(partial(model.transform, batch)) for batch in batches), peak_gb()


def many(args: argparse.Namespace) -> None:
    print_header("Sequences of 16 to 32 steps", "job", "sequences", "seconds", "peak GB")
    for count in (args.count // 10, args.count):
        seconds, peak = in_fresh_process(map_job, "RNTKPCA", count)
        print_row("RNTKPCA", f"{count:,}", f"{seconds:.1f}", peak)
    seconds, peak = in_fresh_process(minirocket_job, args.count // 10)
    print_row("MiniRocket's transform", f"{args.count // 10:,}", f"{seconds:.1f}", peak)


def tsne(args: argparse.Namespace) -> None:
    print_header("Sequences of 16 to 32 steps", "job", "sequences", "seconds", "peak GB")
    seconds, peak = in_fresh_process(map_job, "RNTKTSNE", args.count // 10)
    print_row("RNTKTSNE", f"{args.count // 10:,}", f"{seconds:.1f}", peak)


def pendigits(args: argparse.Namespace) -> None:
    X, y, _ = read_set(args.data, "PenDigits")
    print_header("PenDigits, leave-one-out nearest neighbour", "landmarks", "accuracy", "seconds")
    mt.RNTKNeighbors(1).fit(X[:50])
    for count in (None, LANDMARKS):
        start = time.perf_counter()
        nearest = mt.RNTKNeighbors(1, n_landmarks=count).fit(X).kneighbors()[1][:, 0]
        seconds = time.perf_counter() - start
        print_row(count or "exact", f"{np.mean(y[nearest] == y):.4f}", f"{seconds:.1f}")


def long(args: argparse.Namespace) -> None:
    print_header("Long sequences", "set", "job", "kernel", "accuracy", "seconds")
    kernels = {"default": mt.SequenceKernel(), "window=32": mt.SequenceKernel(window=32)}
    for name, job in [("AsphaltObstacles", classify), ("PLAID", classify), ("PLAID", embed)]:
        data = read_set(args.data, name)
        for label, kernel in kernels.items():
            start = time.perf_counter()
            accuracy = f"{job(kernel, *data):.3f}"
            print_row(name, job.__name__, label, accuracy, f"{time.perf_counter() - start:.0f}")


def classify(kernel: mt.SequenceKernel, X: list[np.ndarray], y: np.ndarray, n: int) -> float:
    return mt.RNTKClassifier(kernel=kernel).fit(X[:n], y[:n]).score(X[n:], y[n:])


def embed(kernel: mt.SequenceKernel, X: list[np.ndarray], y: np.ndarray, n: int) -> float:
    return map_accuracy(mt.RNTKTSNE(kernel=kernel, random_state=0).fit_transform(X), y)


def dask(_: argparse.Namespace) -> None:
    from distributed import Client, LocalCluster

    X = random_sequences(1600, 80, 120)
    print_header("write_gram of 1,600 sequences of 80 to 120 steps", "on", "seconds", "speed")
    with (
        tempfile.TemporaryDirectory() as folder,
        LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address="127.0.0.1:0") as cluster,
        Client(cluster) as client,
    ):
        path = Path(folder, "K.npy")
        for where in (None, client):
            mt.write_gram(X[:400], path, client=where)  # compiles
        local = seconds_of(lambda: mt.write_gram(X, path))
        remote = seconds_of(lambda: mt.write_gram(X, path, client=client))
    print_row("two local threads", f"{local:.1f}", "1")
    print_row("two one-thread workers", f"{remote:.1f}", f"{local / remote:.2f}")


def main() -> None:
    jobs = {job.__name__: job for job in (many, tsne, pendigits, long, dask)}
    parser = argparse.ArgumentParser("python -m experiments.scale", description=__doc__)
    parser.add_argument("jobs", nargs="+", choices=jobs)
    parser.add_argument("--data", type=Path, help="holds PenDigits/, PLAID/ and AsphaltObstacles/")
    parser.add_argument("--count", type=int, default=1_000_000)
    args = parser.parse_args()
    if {"pendigits", "long"} & set(args.jobs) and args.data is None:
        parser.error("pendigits and long need --data")
    use_threads(2)
    for name in args.jobs:
        jobs[name](args)


if __name__ == "__main__":
    main()
