"""The estimators of single steps, with their defaults, beside peers that work on windows.

    python -m experiments.steps FOLDER [--parts engines,activity,stream,growth] [--picture FILE]

FOLDER holds `engines/`, with C-MAPSS FD001, and `activity/`, with two recordings of ActRecTut as
CSV. Everything runs on one thread, and times are processor seconds.
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path
from timeit import repeat
from typing import Any

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.metrics import f1_score, root_mean_squared_error

from experiments.accuracy.peers import rocket, standardized
from experiments.timing import in_fresh_process, peak_growth, print_header, print_row, use_threads
from mask_torch import RNTKClassifier, RNTKStepClassifier, RNTKStepRegressor, SequenceData
from mask_torch.plots.recordings import save_recordings

PARTS = ("engines", "activity", "stream", "growth")
LIFE = 125  # cycles, at which the remaining life is capped
WINDOW, STRIDE = 64, 16  # MiniRocket is trained and scored on a window at every 16th step


def timed(function: Callable[..., Any], *args: Any) -> tuple[Any, float]:
    start = time.process_time()
    return function(*args), time.process_time() - start


def statistics(x: np.ndarray, widths: tuple[int, ...], centred: bool) -> np.ndarray:
    """Each channel's mean, deviation, least and greatest value over windows at every step."""
    windows = (pd.DataFrame(x).rolling(width, 1, centred) for width in widths)
    return np.hstack([c for w in windows for c in (w.mean(), w.std(ddof=0), w.min(), w.max())])


def engines(folder: Path) -> None:
    def read(part: str) -> list[np.ndarray]:
        rows = np.loadtxt(folder / "engines" / f"{part}_FD001.txt.gz")
        return [rows[rows[:, 0] == unit, 2:] for unit in np.unique(rows[:, 0])]

    def columns(x: np.ndarray) -> np.ndarray:
        return np.column_stack([statistics(x, (10, 30, 90), False), np.arange(len(x))])

    X, new = read("train"), read("test")
    y = [np.minimum(np.arange(len(x), dtype=float)[::-1], LIFE) for x in X]
    truth = np.minimum(np.loadtxt(folder / "engines" / "RUL_FD001.txt"), LIFE)
    model = RNTKStepRegressor(causal=True).fit(X, y)
    mean, std = (np.array([own[-1] for own in each]) for each in model.predict(new, True))
    boosting = HistGradientBoostingRegressor(random_state=0)
    boosting.fit(np.vstack([columns(x) for x in X]), np.concatenate(y))
    theirs = boosting.predict([columns(x)[-1] for x in new])
    print_header("Remaining life at each test engine's last cycle", "", "RMSE", "within 2 std")
    covered = np.mean(abs(mean - truth) <= 2 * std)
    print_row("mask-torch, causal", f"{root_mean_squared_error(truth, mean):.1f}", f"{covered:.0%}")
    print_row("boosting on window statistics", f"{root_mean_squared_error(truth, theirs):.1f}", "")


def people(folder: Path) -> list[tuple[np.ndarray, np.ndarray]]:
    tables = (pd.read_csv(folder / "activity" / f"subject{i}.csv.gz") for i in (1, 2))
    return [(table.iloc[:, 1:-1].to_numpy(), table.activity.to_numpy()) for table in tables]


def activity(folder: Path, picture: Path | None) -> None:
    def windows(x: np.ndarray) -> np.ndarray:
        padded = np.pad(x, ((WINDOW // 2, WINDOW // 2 - 1), (0, 0)), "edge")
        return np.ascontiguousarray(sliding_window_view(padded, WINDOW, axis=0)[::STRIDE])

    def add(name: str, truth: np.ndarray, predicted: np.ndarray, seconds: float) -> None:
        scores = np.mean(truth == predicted), f1_score(truth, predicted, average="macro"), seconds
        rows.setdefault(name, []).append(scores)

    both, rows = people(folder), dict[str, list[Any]]()
    for (x, y), (new, truth) in (both, both[::-1]):
        for causal in (False, True):
            model = RNTKStepClassifier(causal=causal).fit([x], [y])
            (predicted,), seconds = timed(model.predict, [new])
            add("mask-torch" + ", causal" * causal, truth, predicted, seconds)
            if picture is not None and not causal and x is both[0][0]:
                data = SequenceData([new], ["A person whom the model has not seen"])
                save_recordings(picture, data, predicted=[predicted], truth=[truth])
        boosting = HistGradientBoostingClassifier(random_state=0)
        boosting.fit(statistics(x, (64, 256), True)[::4], y[::4])
        columns, reading = timed(statistics, new, (64, 256), True)
        predicted, seconds = timed(boosting.predict, columns)
        add("boosting on window statistics", truth, predicted, reading + seconds)
        (train,), (test,) = standardized([x], [new])
        mini = rocket("MiniRocketClassifier").fit(windows(train), y[::STRIDE])
        mini.predict(windows(test[:99]))
        predicted, seconds = timed(mini.predict, windows(test))
        add("MiniRocket on windows", truth[::STRIDE], predicted, seconds * STRIDE)
    title = "Activity of a new person, both ways"
    print_header(title, "", "accuracy", "macro F1", "seconds to predict every step")
    for name, scores in rows.items():
        accuracy, f1, seconds = np.mean(scores, axis=0)
        print_row(name, f"{accuracy:.3f}", f"{f1:.3f}", f"{seconds:.2g}")


def paces(steps: int) -> tuple[np.ndarray, np.ndarray]:
    """Three noisy channels of a wave that has one of four paces for 500 steps at a time."""
    rng = np.random.default_rng(0)
    labels = rng.integers(4, size=steps // 500).repeat(500)
    phase = np.cumsum(0.2 + 0.05 * labels)[:, None] + np.arange(3)
    return np.sin(phase) + rng.normal(0, 0.5, phase.shape), labels


def stream(folder: Path) -> None:
    def fastest(function: Callable[[], object]) -> float:
        return min(repeat(function, number=10, repeat=10, timer=time.process_time)) / 10

    X = np.random.default_rng(0).normal(size=(400, 100, 1))
    whole = RNTKClassifier().fit(X, np.arange(400) % 4)
    columns = "channels", "spans", "update, ms", "`RNTKClassifier.predict` of 100 steps", "ratio"
    print_header("One step of a stream", *columns)
    for x, y in (paces(10_000), people(folder)[0]):
        model = RNTKStepClassifier(causal=True).fit([x], [y])
        live, steps = model.stream(), iter(x)
        jobs = (lambda: live.update(next(steps)), lambda: whole.predict(X[:1]))  # noqa: B023
        ours, theirs = np.min([[fastest(job) for job in jobs] for _ in range(5)], axis=0) * 1e3
        print_row(x.shape[1], model.spans_, f"{ours:.2f}", f"{theirs:.2f}", f"{ours / theirs:.2f}")


def fit_and_predict(steps: int) -> list[str]:
    use_threads(1)
    x, y = paces(steps)
    model = RNTKStepClassifier().fit([x[: 500 * 9 : 20]], [y[: 500 * 9 : 20]])  # compiles
    megabytes, fitting = timed(peak_growth, lambda: model.fit([x], [y]))
    seconds = timed(model.predict, [x])[1]
    return [str(model.spans_), f"{fitting:.1f}", f"{megabytes:,.0f}", f"{seconds:.2f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--parts", default=",".join(PARTS))
    parser.add_argument("--picture", type=Path, help="where to draw a labelled recording")
    args = parser.parse_args()
    use_threads(1)
    if "engines" in args.parts:
        engines(args.folder)
    if "activity" in args.parts:
        activity(args.folder, args.picture)
    if "stream" in args.parts:
        stream(args.folder)
    if "growth" in args.parts:
        print_header("One recording", "steps", "spans", "fit, s", "fit, MB", "predict, s")
        for steps in (10**5, 10**6, 10**7):
            print_row(f"{steps:,}", *in_fresh_process(fit_and_predict, steps))


if __name__ == "__main__":
    main()
