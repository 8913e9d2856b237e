"""The default classifier beside aeon's MiniRocket and MultiRocket-Hydra, on two cores.

    python -m experiments.rockets [--parts predict fit] [--scale 0.1]

Compiling is left out.
"""

import argparse
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from experiments.timing import best_time, print_header, print_row, use_threads
from mask_torch import RNTKClassifier

PREDICTED = (4000, 100, 1), (200, 2000, 1), (1000, 300, 12), (200, 200, 100)
FITTED = (4000, 100), (200, 2000), (400, 100)
PEERS = "MiniRocketClassifier", "MultiRocketHydraClassifier"


def waves(count: int, steps: int, seed: int, channels: int = 1) -> tuple[np.ndarray, np.ndarray]:
    """Noisy sines (count, steps, channels) at any phase, and which of four frequencies each has."""
    rng = np.random.default_rng(seed)
    labels, phases = np.arange(count) % 4, rng.uniform(0, 7, (count, 1, channels))
    values = np.sin(0.1 * (labels[:, None, None] + 1) * np.arange(steps)[:, None] + phases)
    return values + rng.normal(0, 0.5, values.shape), labels


def channels_first(X: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(X.swapaxes(1, 2))


def print_ratios(title: str, jobs: list[Callable[[], object]], rounds: int = 3) -> None:
    """The jobs take turns, so that they share any noise. The first is ours."""
    use_threads(2)
    turns = [[best_time(job, repeats=50, budget=1).seconds for job in jobs] for _ in range(rounds)]
    ours, *theirs = np.min(turns, axis=0)
    print_row(
        title, f"{ours:.3g}", *(c for peer in theirs for c in (f"{peer:.3g}", f"{ours / peer:.2f}"))
    )


def time_predictions(scale: float) -> None:
    from aeon.transformations.collection.convolution_based import MiniRocket

    columns = "our predict", "MiniRocket's transform", "ratio"
    print_header("Seconds", "sequences x steps x channels", *columns)
    for count, steps, channels in PREDICTED:
        X, y = waves(round(count * scale), steps, 0, channels)
        model, theirs = RNTKClassifier().fit(X, y), channels_first(X)
        peer = MiniRocket(n_jobs=2, random_state=0).fit(theirs)
        jobs: list[Any] = [partial(model.predict, X), partial(peer.transform, theirs)]
        print_ratios(f"{len(X):,} x {steps:,} x {channels}", jobs)


def time_fits(scale: float) -> None:
    from experiments.accuracy.peers import rocket

    def fit_and_predict(make: Any, X: np.ndarray, y: np.ndarray, new: np.ndarray) -> Any:
        return make().fit(X, y).predict(new)

    makers = [partial(RNTKClassifier, channels_first=True), *(partial(rocket, p) for p in PEERS)]
    columns = "mask-torch", "MiniRocket", "ratio", "MultiRocket-Hydra", "ratio"
    print_header("Seconds to fit, and to predict as many", "sequences x steps", *columns)
    X, y = waves(400, 100, 0)
    single = channels_first(X[:1])
    models = [make().fit(channels_first(X), y) for make in makers]
    print_ratios("predict of 1 x 100", [partial(model.predict, single) for model in models])
    for count, steps in FITTED:
        (X, y), (new, _) = (waves(round(count * scale), steps, seed) for seed in (0, 1))
        data = channels_first(X), y, channels_first(new)
        print_ratios(
            f"{len(X):,} x {steps:,}", [partial(fit_and_predict, m, *data) for m in makers], 1
        )


def main() -> None:
    parts = {"predict": time_predictions, "fit": time_fits}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=list(parts), default=list(parts))
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies every count")
    args = parser.parse_args()
    for part in args.parts:
        parts[part](args.scale)


if __name__ == "__main__":
    main()
