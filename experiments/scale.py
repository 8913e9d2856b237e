"""Many sequences, long sequences and a Dask cluster, on two cores."""

import argparse
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

import mask_torch as mt
from experiments.accuracy.sets import read_set
from experiments.timing import (
    in_fresh_process,
    peak_growth,
    print_header,
    print_row,
    random_sequences,
    use_threads,
)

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


def classify_job(count: int, steps: int) -> tuple[float, float]:
    """Seconds, and the MB beyond the input, to fit and predict."""
    use_threads(2)
    X = np.random.default_rng(0).normal(size=(count, steps, 1))
    model, labels = mt.RNTKClassifier(), np.arange(count) % 4
    model.fit(X[:200, :100], labels[:200])  # compiles
    start = time.perf_counter()
    memory = peak_growth(lambda: model.fit(X, labels).predict(X))
    return time.perf_counter() - start, memory


def growth(_: argparse.Namespace) -> None:
    columns = "seconds", "ratio", "MB beyond the input"
    print_header("RNTKClassifier(), fit and predict", "sequences x steps", *columns)
    for shapes in (
        [(n, 100) for n in (1000, 10_000, 100_000)],
        [(200, t) for t in (200, 2000, 20_000)],
    ):
        before = None
        for count, steps in shapes:
            seconds, memory = in_fresh_process(classify_job, count, steps)
            ratio, before = f"{seconds / before:.1f}" if before else "", seconds
            print_row(f"{count:,} x {steps:,}", f"{seconds:.2f}", ratio, f"{memory:.0f}")


def landmarks(args: argparse.Namespace) -> None:
    X, y, _ = read_set(args.data, "PenDigits")
    print_header("PenDigits, leave-one-out nearest neighbour", "kernel", "accuracy", "seconds")
    exact = mt.SequenceKernel(views=("level", "shape"), step_landmarks=None)
    for title, model in {
        "default": mt.RNTKNeighbors(1),
        "level and shape, exact": mt.RNTKNeighbors(1, kernel=exact, n_landmarks=None),
        "the same, `n_landmarks=256`": mt.RNTKNeighbors(1, kernel=exact, n_landmarks=256),
    }.items():
        model.fit(X[:300])  # compiles
        start = time.perf_counter()
        nearest = model.fit(X).kneighbors()[1][:, 0]
        print_row(title, f"{np.mean(y[nearest] == y):.4f}", f"{time.perf_counter() - start:.1f}")


def long(args: argparse.Namespace) -> None:
    X, y, n = read_set(args.data, "AsphaltObstacles")
    print_header("AsphaltObstacles, the published split", "kernel", "accuracy", "seconds")
    for title, kernel in {
        "default": mt.SequenceKernel(),
        "level and shape, exact": mt.SequenceKernel(views=("level", "shape"), step_landmarks=None),
        "`window=32`": mt.SequenceKernel(window=32),
    }.items():
        start = time.perf_counter()
        accuracy = mt.RNTKClassifier(kernel=kernel).fit(X[:n], y[:n]).score(X[n:], y[n:])
        print_row(title, f"{accuracy:.3f}", f"{time.perf_counter() - start:.1f}")


def dask(_: argparse.Namespace) -> None:
    from distributed import Client, LocalCluster

    X = random_sequences(800, 80, 120)
    exact = mt.SequenceKernel(views=("level", "shape"), step_landmarks=None)
    print_header(
        "The exact write_gram of 800 sequences of 80 to 120 steps", "on", "seconds", "speed"
    )
    with (
        tempfile.TemporaryDirectory() as folder,
        LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address="127.0.0.1:0") as cluster,
        Client(cluster) as client,
    ):
        path = Path(folder, "K.npy")
        for where in (None, client):
            mt.write_gram(X[:200], path, kernel=exact, client=where)  # compiles
        local = seconds_of(lambda: mt.write_gram(X, path, kernel=exact))
        remote = seconds_of(lambda: mt.write_gram(X, path, kernel=exact, client=client))
    print_row("two local threads", f"{local:.1f}", "1")
    print_row("two one-thread workers", f"{remote:.1f}", f"{local / remote:.2f}")


def main() -> None:
    jobs = {job.__name__: job for job in (growth, landmarks, long, dask)}
    parser = argparse.ArgumentParser("python -m experiments.scale", description=__doc__)
    parser.add_argument("jobs", nargs="+", choices=jobs)
    parser.add_argument("--data", type=Path, help="holds PenDigits/ and AsphaltObstacles/")
    args = parser.parse_args()
    if {"landmarks", "long"} & set(args.jobs) and args.data is None:
        parser.error("landmarks and long need --data")
    use_threads(2)
    for name in args.jobs:
        jobs[name](args)


if __name__ == "__main__":
    main()
