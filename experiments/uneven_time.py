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
from experiments.accuracy.sets import Sequences, read_set, set_names
from experiments.rockets import MINI, waves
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


CASES = {
    "bursts": (in_bursts, in_bursts),
    "half the rate": (every(1), every(2)),
    "twice the rate": (every(1), every(0.5)),
}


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
    return rocket_predictions(MINI, interpolated(train), y, interpolated(new))


def splits(folder: Path, names: list[str]) -> Iterator[tuple[Sequences, np.ndarray, int]]:
    """As `read_set`, for a sample of each set that is of use here."""
    for name in names:
        X, y, size = read_set(folder, name)
        if SHORTEST <= np.median([len(x) for x in X]) <= LONGEST:
            order = np.random.default_rng(0).permutation(len(X))
            train, test = order[order < size][:MOST], order[order >= size][:MOST]
            yield [X[i] for i in (*train, *test)], y[np.r_[train, test]], len(train)


def accuracy(
    method: str, case: tuple[Thinning, Thinning], X: Sequences, y: np.ndarray, size: int
) -> float:
    train, new = thinned(X[:size], case[0], 0), thinned(X[size:], case[1], 1)
    return float(np.mean(predictions(method, train, y[:size], new) == y[size:]))


def print_accuracy(folder: Path, names: list[str]) -> None:
    sets = list(splits(folder, names))
    print_header(f"Mean accuracy on {len(sets)} sets", "steps", *METHODS, "difference")
    for name, case in CASES.items():
        scores = np.array([[accuracy(method, case, *own) for method in METHODS] for own in sets])
        gains = scores[:, 0] - scores[:, 2]
        difference = f"{gains.mean():+.3f} ± {gains.std() / np.sqrt(len(sets)):.3f}"
        print_row(name, *(f"{mean:.3f}" for mean in scores.mean(axis=0)), difference)


def print_speed() -> None:
    cases = {"even": every(1), "half lost at random": at_random(0.5), "bursts": in_bursts}
    print_header("Fit and predict: time with times, over that without", "shape", *cases)
    for count, steps in (2000, 300), (200, 3000):
        X, y = waves(count, steps, 0)
        ratios = []
        for thinning in cases.values():
            data = thinned(list(X.transpose(0, 2, 1)), thinning, 0)
            timings = [
                best_time(lambda: predictions(method, data, y, data), 3, 20)  # noqa: B023
                for method in METHODS[:2]
            ]
            with_times, without = (timing.seconds * timing.cores for timing in timings)
            ratios.append(f"{with_times / without:.2f}")
        print_row(f"{count:,} x {steps:,}", *ratios)


def main() -> None:
    parser = argparse.ArgumentParser("python -m experiments.uneven_time", description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", help="without it, measure the speed")
    parser.add_argument("--sets", nargs="+", metavar="NAME")
    args = parser.parse_args()
    if args.folder is None:
        print_speed()
    else:
        print_accuracy(args.folder, args.sets or set_names(args.folder))


if __name__ == "__main__":
    main()
