"""Score RNTKOutliers and its peers on each set of FOLDER/NAME/NAME_TRAIN.ts and NAME_TEST.ts."""

import argparse
import sys
import warnings
from pathlib import Path

import pandas as pd
from sklearn.metrics import roc_auc_score

from experiments.accuracy.sets import read_set, set_names
from experiments.outliers.peers import peer_aucs
from experiments.outliers.tasks import Task, tasks
from experiments.timing import print_header, print_row
from mask_torch import RNTKOutliers, SequenceKernel

PATHS: dict[str, int | str] = {"default": "auto", "features": 256}  # step landmarks


def own_auc(task: Task, landmarks: int | str) -> float:
    model = RNTKOutliers(kernel=SequenceKernel(step_landmarks=landmarks))
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # of wild values
        model.fit(task.fitted)
        scores = model.score_samples(task.scored) if task.scored else model.scores_
    return roc_auc_score(task.strange, -scores)


def report(results: pd.DataFrame) -> None:
    """Each peer is given the setting that scores best here, which flatters it."""
    for kind, rows in results.groupby("reference"):
        sets = rows.pivot_table("auc", "set", ["method", "setting"])
        own = sets["RNTKOutliers", "default"]
        title = f"Mean AUC {kind} a reference, on {len(sets)} sets"
        print_header(title, "method", "AUC", "the default's lead", "sets won, lost")
        best = [sets.mean()[[peer]].idxmax() for peer in ("MiniRocket", "DTW")]
        for method in [*(("RNTKOutliers", path) for path in PATHS), *best]:
            lead = (own - sets[method]).round(9)
            margin, wins = f"{lead.mean():.3f} ± {lead.sem():.3f}", (lead > 0).sum()
            auc = f"{sets[method].mean():.3f}"
            print_row(", ".join(method), auc, margin, f"{wins}, {(lead < 0).sum()}")


def main() -> None:
    parser = argparse.ArgumentParser("python -m experiments.outliers", description=__doc__)
    add = parser.add_argument
    add("folder", type=Path)
    add("--sets", nargs="+", help="(default: all)")
    add("-o", "--output", type=Path, default=Path("results/outliers"), help="also holds the cache")
    args = parser.parse_args()
    names = args.sets or set_names(args.folder, left_out=())
    if not names:
        parser.error(f"{args.folder} holds no NAME/NAME_TRAIN.ts")
    rows = []
    for name in names:
        print(name, file=sys.stderr)
        for kind, task in tasks(*read_set(args.folder, name)[:2]):
            aucs = {("RNTKOutliers", path): own_auc(task, count) for path, count in PATHS.items()}
            aucs |= peer_aucs(task, args.output / "cache")
            rows += [(name, kind, *method, auc) for method, auc in aucs.items()]
    results = pd.DataFrame(rows, columns=["set", "reference", "method", "setting", "auc"])
    results.to_csv(args.output / "scores.csv", index=False)
    report(results)


if __name__ == "__main__":
    main()
