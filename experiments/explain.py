"""Whether `explain` points at a planted motif, and what it costs beside `predict`."""

import argparse
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter

from experiments.timing import best_time, print_header, print_row, random_sequences
from mask_torch import RNTKClassifier, RNTKOutliers, SequenceKernel

PATHS = {"exact": None, "features": 256}  # step landmarks
TRAINED, EXPLAINED = 60, 100  # sequences


class Problem(NamedTuple):
    """Class 1 has `motif` added to its first channel, and class 0 has `other`."""

    motif: np.ndarray
    other: np.ndarray | None = None
    memory: float = 0.0  # of the background, whose standard deviation is 1
    channels: int = 1
    lengths: tuple[int, int] = (80, 120)


def wave(steps: int, periods: float) -> np.ndarray:
    return 3 * np.sin(2 * np.pi * periods * (np.arange(steps) + 0.5) / steps)


PROBLEMS = {
    "a wave of 12 steps in white noise": Problem(wave(12, 1)),
    "a bump of 20 steps": Problem(wave(20, 0.5)),
    "a burst of 12 steps on a smooth background": Problem(wave(12, 3) / 3, memory=0.9),
    "a zigzag of 4 steps": Problem(wave(4, 2)),
    "a bump of 16 steps, against a dip": Problem(wave(16, 0.5), -wave(16, 0.5)),
    "a wave of 16 steps, against its mirror image": Problem(wave(16, 1), -wave(16, 1)),
    "a wave of 12 steps in one of 3 channels": Problem(wave(12, 1), channels=3),
    "a wave of 24 steps among 250 to 350": Problem(wave(24, 2), lengths=(250, 350)),
}


def planted(problem: Problem, labels: np.ndarray, seed: int) -> tuple[list[np.ndarray], np.ndarray]:
    """The sequences, and the first step of each one's motif."""
    noise = random_sequences(len(labels), *problem.lengths, problem.channels, seed)
    gain, size = np.sqrt(1 - problem.memory**2), len(problem.motif)
    X = [lfilter([gain], [1, -problem.memory], x, axis=0) for x in noise]
    starts = np.random.default_rng([seed, 1]).integers([len(x) - size + 1 for x in X])
    for x, label, start in zip(X, labels, starts, strict=True):
        if (motif := problem.motif if label else problem.other) is not None:
            x[start : start + size, 0] += motif
    return X, starts


def trained(problem: Problem, landmarks: int | None) -> RNTKClassifier:
    labels = np.arange(TRAINED) % 2
    model = RNTKClassifier(kernel=SequenceKernel(step_landmarks=landmarks))
    return model.fit(planted(problem, labels, 0)[0], labels)


def motifs() -> None:
    title = (
        f"Of {EXPLAINED} new sequences with the motif: largest share within it (or 3 steps of it)"
    )
    print_header(title, "motif", "by chance", *PATHS)
    for name, problem in PROBLEMS.items():
        (X, starts), size = planted(problem, np.ones(EXPLAINED), 1), len(problem.motif)
        cells = []
        for landmarks in PATHS.values():
            shares = trained(problem, landmarks).explain(X, target=1)
            peaks = np.array([np.argmax(own) for own in shares]) - starts
            within, near = (np.mean((peaks >= -gap) & (peaks < size + gap)) for gap in (0, 3))
            cells.append(f"{within:.0%} ({near:.0%})")
        print_row(name, f"{np.mean([size / len(x) for x in X]):.0%}", *cells)


def cost() -> None:
    cases = "a given class", "the predicted class", "an outlier score"
    print_header("The time of explain over that of predict", "path", *cases)
    problem = next(iter(PROBLEMS.values()))
    for path, landmarks in PATHS.items():
        model = trained(problem, landmarks)
        X = planted(problem, np.arange(1000 if landmarks else 100) % 2, 1)[0]
        detector = RNTKOutliers(kernel=model.kernel).fit(planted(problem, np.zeros(TRAINED), 0)[0])
        model.explain(X[:4])  # compiles
        pairs = [(model, 1), (model, None), (detector, None)]
        plain = {each: best_time(partial(each.predict, X), 3).seconds for each in (model, detector)}
        ratios = (best_time(partial(m.explain, X, t), 3).seconds / plain[m] for m, t in pairs)
        print_row(path, *(f"{ratio:.1f}" for ratio in ratios))


def main() -> None:
    parts = {"motifs": motifs, "cost": cost}
    parser = argparse.ArgumentParser("python -m experiments.explain", description=__doc__)
    parser.add_argument("--only", choices=parts)
    only = parser.parse_args().only
    for name in [only] if only else parts:
        parts[name]()


if __name__ == "__main__":
    main()
