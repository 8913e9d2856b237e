"""Accuracy and speed where steps are missing or come at another rate, beside interpolating first.

FOLDER holds NAME/NAME_TRAIN.ts and NAME_TEST.ts. Each sequence loses about two thirds of its steps
in bursts, and keeps the time of the others. For the other rates, models are trained on whole
sequences and tested on every second step, or with a step added midway between each two. The peers
get every sequence interpolated at the original times. Each set gives at most 200 training and 200
test sequences, and those whose median length is under 40 or over 500 steps are left out.
"""

import argparse
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from experiments.accuracy.peers import rocket_predictions
from experiments.accuracy.sets import Sequences, held_out, read_set, set_names
from experiments.rockets import waves
from experiments.timing import best_time, print_header, print_row
from mask_torch import RNTKClassifier, SequenceData

MOST, SHORTEST, LONGEST = 200, 40, 500
KEPT, BURSTS = 1 / 3, 6  # of the steps; and gaps in a sequence, about
METHODS = "with times", "order alone", "interpolated", "MiniRocket, interpolated"

Thinning = Callable[[int, np.random.Generator], np.ndarray]  # from a length to the times to read


def in_bursts(steps: int, rng: np.random.Generator) -> np.ndarray:
    """Runs of kept and of lost steps in turn, with geometric lengths. Both ends are kept."""
    means = np.tile([KEPT, 1 - KEPT], 8 * BURSTS) * steps / BURSTS
    ends = rng.geometric(1 / means.clip(1)).cumsum()
    kept = np.searchsorted(ends, np.arange(steps), side="right") % 2 == 0
    kept[-1] = True
    return np.flatnonzero(kept)


def at_random(lost: float) -> Thinning:
    return lambda steps, rng: np.sort(rng.permutation(steps)[: max(2, round(steps * (1 - lost)))])


def every(gap: float) -> Thinning:
    return lambda steps, _: np.arange(0, steps - 0.75, gap)


CASES = (  # how the training sequences are read, and by name how the test sequences are
    (in_bursts, {"lost in bursts": in_bursts}),
    (every(1), {"at half the rate": every(2), "at twice the rate": every(0.5)}),
)


def read_at(x: np.ndarray, times: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    return np.column_stack([np.interp(wanted, times, column) for column in x.T])


def thinned(X: Sequences, thinning: Thinning, seed: int) -> SequenceData:
    rng = np.random.default_rng(seed)
    times = [thinning(len(x), rng) for x in X]
    values = [read_at(x, np.arange(len(x)), own) for x, own in zip(X, times, strict=True)]
    return SequenceData(values, times=times)


def interpolated(data: SequenceData) -> Sequences:
    pairs = zip(data.sequences, data.times or [], strict=True)
    return [read_at(x, times, np.arange(times[0], times[-1] + 0.5)) for x, times in pairs]


def predictions(method: str, train: SequenceData, y: np.ndarray, new: SequenceData) -> np.ndarray:
    if method == "with times":
        return RNTKClassifier().fit(train, y).predict(new)
    if method == "order alone":
        return RNTKClassifier().fit(train.sequences, y).predict(new.sequences)
    if method == "interpolated":
        return RNTKClassifier().fit(interpolated(train), y).predict(interpolated(new))
    return rocket_predictions("MiniRocketClassifier", interpolated(train), y, interpolated(new))


def splits(folder: Path, names: list[str]) -> Iterator[tuple[Sequences, np.ndarray, int]]:
    """As `read_set`, for a sample of each set that is of use here."""
    for name in names:
        X, y, size = read_set(folder, name)
        if SHORTEST <= np.median([len(x) for x in X]) <= LONGEST:
            order = np.random.default_rng(0).permutation(len(X))
            train, test = order[order < size][:MOST], order[order >= size][:MOST]
            yield [X[i] for i in (*train, *test)], y[np.r_[train, test]], len(train)


def accuracies(method: str, X: Sequences, y: np.ndarray, size: int) -> list[float]:
    """One for each kind of test sequences in `CASES`."""
    scores: list[float] = []
    for training, tests in CASES:
        parts = [thinned(X[size:], thinning, 1) for thinning in tests.values()]
        times = [own for part in parts for own in part.times or []]
        new = SequenceData([x for part in parts for x in part], times=times)
        predicted = predictions(method, thinned(X[:size], training, 0), y[:size], new)
        scores += (predicted.reshape(len(tests), -1) == y[size:]).mean(axis=1).tolist()
    return scores


def print_accuracy(folder: Path, names: list[str]) -> None:
    sets = splits(folder, names)
    scores = np.array([[accuracies(method, *own) for method in METHODS] for own in sets])
    print_header(f"Mean accuracy on {len(scores)} sets", "steps", *METHODS, "gain on interpolating")
    for name, own in zip([name for _, tests in CASES for name in tests], scores.T, strict=True):
        gains = own[0] - own[2]
        gain = f"{gains.mean():+.3f} ± {gains.std() / np.sqrt(len(gains)):.3f}"
        print_row(name, *(f"{mean:.3f}" for mean in own.mean(axis=1)), gain)


def print_speed() -> None:
    cases = {"even": every(1), "half lost at random": at_random(0.5), "bursts": in_bursts}
    print_header("Fit and predict: time with times, over that without", "shape", *cases)
    for count, steps in (1000, 300), (100, 3000):
        X, y = waves(count, steps, 0)
        ratios = []
        for thinning in cases.values():
            data = thinned(list(X), thinning, 0)
            timings = [
                best_time(lambda: predictions(method, data, y, data), 2, 60)  # noqa: B023
                for method in METHODS[:2]
            ]
            with_times, without = (timing.seconds * timing.cores for timing in timings)
            ratios.append(f"{with_times / without:.2f}")
        print_row(f"{count:,} x {steps:,}", *ratios)


def main() -> None:
    parser = argparse.ArgumentParser("python -m experiments.uneven_time", description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", help="without it, measure the speed")
    parser.add_argument("--all", action="store_true", help="not only the sets that are held out")
    args = parser.parse_args()
    if args.folder is None:
        print_speed()
    else:
        names = set_names(args.folder)
        print_accuracy(args.folder, names if args.all else held_out(names))


if __name__ == "__main__":
    main()
