"""Death in hospital from sparse records: `mask-torch evaluate` beside gradient boosting.

FOLDER holds set-a.tar.xz and Outcomes-a.txt of the PhysioNet/CinC Challenge 2012. Boosting gets
each variable's first, last, mean, least and greatest value, its deviation and its count, on the
folds that `evaluate` chose. Scores are means over the folds.
"""

import argparse
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import average_precision_score, roc_auc_score
from sklearn.model_selection import PredefinedSplit, cross_val_predict

from experiments.timing import print_header, print_row
from mask_torch import read_sequences
from mask_torch.cli import main as command

BOOSTING: dict[str, dict[str, Any]] = {
    "gradient boosting, scikit-learn's defaults": {},
    "gradient boosting, 300 small trees": {
        **{"max_iter": 300, "learning_rate": 0.03, "max_depth": 4, "max_features": 0.3},
        **{"min_samples_leaf": 30, "l2_regularization": 5},
    },
}


def summaries(record: np.ndarray) -> list[float]:
    row = []
    for column in record.T:
        if len(own := column[~np.isnan(column)]):
            row += [own[0], own[-1], own.mean(), own.min(), own.max(), own.std(), len(own)]
        else:
            row += [np.nan] * 6 + [0]
    return row


def main() -> None:
    parser = argparse.ArgumentParser("python -m experiments.clinical", description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    records, options = folder / "set-a.tar.xz", dict[str, Any](labels=folder / "Outcomes-a.txt")
    options |= {"label": "In-hospital_death", "variable": "Parameter", "repeats": "mean"}
    with TemporaryDirectory() as scratch:
        flags, start = [f"--{name}={value}" for name, value in options.items()], time.process_time()
        command(
            ["evaluate", str(records), *flags, "--no-progress", "-o", f"{scratch}/held-out.csv"]
        )
        seconds, table = time.process_time() - start, pd.read_csv(f"{scratch}/held-out.csv")
    y, folds = table["label"].to_numpy(), table["fold"].to_numpy()
    ours = np.where(table["prediction"] == 1, table["probability"], 1 - table["probability"])
    results = {"`mask-torch evaluate`": (ours, seconds)}
    for name, settings in BOOSTING.items():
        start, model = (
            time.process_time(),
            HistGradientBoostingClassifier(**settings, random_state=0),
        )
        X = np.array(list(map(summaries, read_sequences(records, **options))))
        chances = cross_val_predict(model, X, y, cv=PredefinedSplit(folds), method="predict_proba")
        results[name] = chances[:, 1], time.process_time() - start
    print_header(f"{len(y):,} stays", "method", "AUROC", "AUPRC", "processor seconds")
    for name, (chances, seconds) in results.items():
        scores = (
            np.mean([score(y[folds == k], chances[folds == k]) for k in set(folds)])
            for score in (roc_auc_score, average_precision_score)
        )
        print_row(name, *(f"{score:.4f}" for score in scores), f"{seconds:.0f}")


if __name__ == "__main__":
    main()
