"""What one cell of -9999 in the training data costs the other sequences.

python -m experiments.wild_value DATA/ucr
"""

import argparse
import warnings
from pathlib import Path

import numpy as np

from experiments.accuracy.scores import kmeans_ari
from experiments.accuracy.sets import Sequences, pooled, read_set, set_names
from experiments.timing import print_header, print_row
from mask_torch import RNTKClassifier, SequenceKernel

EVERY = 3  # of the sorted sets


def spoiled(X: Sequences, row: int) -> Sequences:
    wild = X[row].copy()
    wild[len(wild) // 2, 0] = -9999
    return [*X[:row], wild, *X[row + 1 :]]


def scores(X: Sequences, y: np.ndarray, n_train: int, wild: str | None) -> np.ndarray:
    """Test accuracy, and the ARI of all but the first sequence. None leaves the data clean."""
    train, (sample, labels) = X[:n_train], pooled(X, y)
    if wild is not None:
        train, sample = spoiled(train, 0), spoiled(sample, 0)
    kernel = SequenceKernel(wild=wild or "clip")
    test = RNTKClassifier(kernel=kernel).fit(train, y[:n_train]).score(X[n_train:], y[n_train:])
    return np.array([test, kmeans_ari(kernel.fit_transform(sample)[1:, 1:], labels[1:])])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    warnings.simplefilter("ignore")
    columns = (f"{score}, {wild}" for wild in ("clip", "keep") for score in ("test", "ari"))
    print_header("The change in each score", "set", *columns)
    changes = []
    for name in set_names(folder)[::EVERY]:
        data = read_set(folder, name)
        clean = scores(*data, None)
        changes.append(np.concatenate([scores(*data, wild) - clean for wild in ("clip", "keep")]))
        print_row(name, *(f"{change:+.3f}" for change in changes[-1]))
    for title, summary in (("mean", np.mean), ("worst", np.min)):
        print_row(title, *(f"{change:+.3f}" for change in summary(changes, axis=0)))


if __name__ == "__main__":
    main()
