"""Whether probabilities, intervals and leave-one-out scores hold for new sequences and new groups.

python -m experiments.calibration [--seeds N] [FOLDER]    # of NAME/NAME_TRAIN.ts and NAME_TEST.ts
"""

import argparse
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from experiments.accuracy.sets import read_set, set_names
from mask_torch import RNTKClassifier, RNTKRegressor, SequenceData, cut

Sample = tuple[Any, np.ndarray]  # sequences, and an amount from about -1 to 1 for each
_BINS = 5


def waves(paces: np.ndarray, length: int, rng: np.random.Generator) -> np.ndarray:
    phases = rng.uniform(0, 2 * np.pi, (len(paces), 1))
    return np.sin(np.arange(length) * (1 + 0.3 * paces[:, None]) + phases)


def independent(count: int, rng: np.random.Generator) -> Sample:
    """Noisy waves, whose pace follows the amount roughly."""
    amounts = rng.uniform(-1, 1, count)
    X = waves(amounts + rng.normal(0, 0.4, count), 40, rng)
    return X + rng.normal(0, 0.5, X.shape), amounts


def copies(count: int, rng: np.random.Generator) -> Sample:
    X, amounts = independent(count // 4, rng)
    return X.repeat(4, axis=0), amounts.repeat(4)


def people(count: int, rng: np.random.Generator) -> Sample:
    """Each person has one amount, and a habit that all five of their sequences share."""
    habits, amounts = independent(count // 5, rng)
    X = habits.repeat(5, axis=0) + rng.normal(0, 0.2, (count, 40))
    return SequenceData(list(X), groups=np.arange(count) // 5), amounts.repeat(5)


def windows(count: int, rng: np.random.Generator) -> Sample:
    """Five overlapping windows of each recording, as a plain list."""
    amounts = rng.uniform(-1, 1, count // 5)
    recordings = waves(amounts + rng.normal(0, 0.4, len(amounts)), 56, rng)
    pieces = cut(list(recordings + rng.normal(0, 0.5, recordings.shape)), 40, 4)
    return pieces.sequences, amounts.repeat(5)


def noise(count: int, rng: np.random.Generator) -> Sample:
    """The pieces of recordings that say nothing of their amounts."""
    pieces = cut(list(rng.normal(size=(count // 5, 48))), 40, 2)
    return pieces, rng.uniform(-1, 1, count // 5).repeat(5)


KINDS: list[Callable[[int, np.random.Generator], Sample]] = [
    independent,
    copies,
    people,
    windows,
    noise,
]


def calibration_error(confidence: np.ndarray, right: np.ndarray) -> float:
    """The mean gap between confidence and accuracy, over bins of equal size."""
    bins = np.array_split(np.argsort(confidence, kind="stable"), _BINS)
    return float(np.mean([abs(np.mean(confidence[rows] - right[rows])) for rows in bins]))


def classified(X: Any, y: np.ndarray, new: Any, truth: np.ndarray) -> dict[str, float]:
    model = RNTKClassifier().fit(X, y)
    probabilities = model.predict_proba(new)
    right, confidence = model.classes_[probabilities.argmax(1)] == truth, probabilities.max(1)
    return {
        "loo_score_": model.loo_score_,
        "accuracy": right.mean(),
        "confidence": confidence.mean(),
        "calibration error": calibration_error(confidence, right),
    }


def regressed(X: Any, y: np.ndarray, new: Any, truth: np.ndarray) -> dict[str, float]:
    model = RNTKRegressor().fit(X, y)
    mean, deviation = model.predict(new, return_std=True)
    return {
        "R² loo_score_": model.loo_score_,
        "R²": 1 - np.mean((mean - truth) ** 2) / truth.var(),
        "95% coverage": np.mean(abs(mean - truth) < 1.96 * deviation),
    }


def show(name: str, runs: list[dict[str, float]]) -> None:
    cells = (f"{key} {np.mean([run[key] for run in runs]):.3f}" for key in runs[0])
    print(f"{name:12}", *cells, sep="  ", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help="also classify these sets")
    parser.add_argument("--seeds", type=int, default=10)
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    for kind in KINDS:
        runs = []
        for rng in map(np.random.default_rng, range(args.seeds)):
            (X, y), (new, truth) = kind(200, rng), kind(1000, rng)
            runs.append(classified(X, y > 0, new, truth > 0) | regressed(X, y, new, truth))
        show(kind.__name__, runs)
    if args.folder is not None:
        sets = [read_set(args.folder, name) for name in set_names(args.folder)]
        show(f"{len(sets)} sets", [classified(X[:n], y[:n], X[n:], y[n:]) for X, y, n in sets])


if __name__ == "__main__":
    main()
