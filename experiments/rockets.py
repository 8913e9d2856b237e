"""The default classifier beside aeon's MiniRocket and MultiRocket-Hydra, on two cores.

    python -m experiments.rockets [--scale 0.1]

Each time is that of `fit`, and of `predict` on as many new sequences. Compiling is left out.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from typing import Any
from unittest.mock import patch

import numpy as np

from experiments.accuracy.peers import rocket
from experiments.timing import best_time, print_header, print_row, use_threads
from mask_torch import RNTKClassifier
from mask_torch.kernel.backends.fused_cpu.landmarks import LandmarkLoop

SHAPES = (4000, 100), (200, 2000), (400, 100)
MINI, HYDRA = "MiniRocketClassifier", "MultiRocketHydraClassifier"
OURS = partial(RNTKClassifier, channels_first=True)


def waves(count: int, steps: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Noisy sines (count, 1, steps) at any phase, and which of four frequencies each has."""
    rng = np.random.default_rng(seed)
    labels, phases = np.arange(count) % 4, rng.uniform(0, 7, (count, 1))
    values = np.sin(0.1 * (labels[:, None] + 1) * np.arange(steps) + phases)
    return (values + rng.normal(0, 0.5, values.shape))[:, None], labels


def fit_and_predict(make: Callable[[], Any], count: int, steps: int) -> Callable[[], object]:
    (X, y), (new, _) = waves(count, steps, 0), waves(count, steps, 1)
    return lambda: make().fit(X, y).predict(new)


def cell_loop(count: int, steps: int) -> tuple[float, float]:
    """On one thread: the loop's cells a second, and the share of the time outside it."""
    sums, cells, seconds = LandmarkLoop.sums, [], []

    def timed(loop: LandmarkLoop, x: np.ndarray, counts: np.ndarray) -> Any:
        start, found = time.perf_counter(), sums(loop, x, counts)
        seconds.append(time.perf_counter() - start)
        cells.append(len(x) * found[0].shape[-1])
        return found

    use_threads(1)
    with patch.object(LandmarkLoop, "sums", timed):
        total = best_time(fit_and_predict(OURS, count, steps), 1)
    return sum(cells) / sum(seconds), 1 - sum(seconds) / total.seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies every count")
    scale = parser.parse_args().scale
    shapes = [(round(count * scale), steps) for count, steps in SHAPES]
    makers = [OURS, partial(rocket, MINI), partial(rocket, HYDRA)]
    use_threads(2)
    for make in makers:
        fit_and_predict(make, 100, 200)()
    use_threads(2)

    columns = "mask-torch", "MiniRocket", "ratio", "MultiRocket-Hydra", "ratio"
    print_header("Seconds, and ours over theirs", "sequences x steps", *columns)
    X, y = waves(400, 100, 0)
    rows = {f"{n:,} x {t:,}": [fit_and_predict(make, n, t) for make in makers] for n, t in shapes}
    rows["predict of 1 x 100"] = [partial(make().fit(X, y).predict, X[:1]) for make in makers]
    for title, jobs in rows.items():
        ours, *theirs = (best_time(job, repeats=50, budget=4).seconds for job in jobs)
        cells = (cell for peer in theirs for cell in (f"{peer:.3g}", f"{ours / peer:.2f}"))
        print_row(title, f"{ours:.3g}", *cells)

    print_header("One thread", "sequences x steps", "million cells a second", "outside the loop")
    for count, steps in shapes:
        rate, outside = cell_loop(count, steps)
        print_row(f"{count:,} x {steps:,}", f"{rate / 1e6:,.0f}", f"{outside:.0%}")


if __name__ == "__main__":
    main()
