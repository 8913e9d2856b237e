"""Change points on the Time Series Segmentation Benchmark, beside ClaSP.

    python -m experiments.segments FOLDER [--clasp]

FOLDER has NAME.txt.gz for each series, and truth.csv with the columns series, change_points, clasp
and clasp_count_given. The last two are ClaSP's published scores. --clasp also runs ClaSP, from the
package claspy. Times are CPU seconds on one thread, after a first call that compiles.
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from threadpoolctl import threadpool_limits

from mask_torch import RNTKSegmenter

Method = Callable[[np.ndarray, int], Any]  # from a series and its true count to change points


def covering(truth: Any, estimate: Any, size: int) -> float:
    """The mean, over steps, of the best intersection over union of the step's true segment."""
    ours, true = np.r_[0, np.sort(estimate), size], np.r_[0, truth, size]
    shared = (np.minimum(true[1:, None], ours[1:]) - np.maximum(true[:-1, None], ours[:-1])).clip(0)
    union = np.diff(true)[:, None] + np.diff(ours) - shared
    return float((shared / union).max(axis=1) @ np.diff(true) / size)


def clasp(x: np.ndarray, count: int) -> Any:
    from claspy.segmentation import BinaryClaSPSegmentation

    return BinaryClaSPSegmentation(n_jobs=1).fit_predict(x)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--clasp", action="store_true")
    args = parser.parse_args()
    methods: dict[str, Method] = {
        "ours": lambda x, count: RNTKSegmenter().fit(x).change_points_,
        "ours, count given": lambda x, count: RNTKSegmenter(count).fit(x).change_points_,
    } | ({"ClaSP": clasp} if args.clasp else {})
    truth = pd.read_csv(args.folder / "truth.csv", dtype={"change_points": str}).fillna("")
    torch.set_num_threads(1)
    threadpool_limits(1)
    rows: list[dict[str, Any]] = []
    for series in truth.sort_values("series").itertuples():
        x = np.loadtxt(args.folder / f"{series.series}.txt.gz")
        points = [int(point) for point in series.change_points.split()]
        row = {"ClaSP, published": series.clasp, "the same, count given": series.clasp_count_given}
        for name, method in methods.items():
            if not rows:
                method(x, 2)
            start = time.process_time()
            estimate = method(x, len(points) + 1)
            row[f"seconds: {name}"] = time.process_time() - start
            row[name] = covering(points, estimate, len(x))
        rows.append(row)
        scores = (f"{name} {row[name]:.3f} in {row[f'seconds: {name}']:.2f} s" for name in methods)
        print(series.series, *scores, sep="; ", flush=True)
    table = pd.DataFrame(rows)
    halves = {"all": table, "used for settings": table[::2], "held out": table[1::2]}
    print(pd.DataFrame({name: half.mean() for name, half in halves.items()}).round(3))
    for peer in {"ClaSP, published", "ClaSP"} & {*table}:
        lead = table["ours"] - table[peer]
        print(f"lead over {peer}: {lead.mean():.3f}, standard error {lead.sem():.3f}")


if __name__ == "__main__":
    main()
