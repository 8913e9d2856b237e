"""Recall and calibration for a class of 5%, on each set of FOLDER that is large enough.

FOLDER holds NAME/NAME_TRAIN.ts and NAME_TEST.ts. In each set, the commonest class is thinned to 10
training sequences beside 190 of the other classes. Up to 100 new sequences of each kind are tested.
The calibration error is the mean gap between probability and frequency, over five bins and all
sets, with the test sequences weighted so that the rare class has the stated share.
"""

import argparse
from pathlib import Path

import numpy as np

from experiments.accuracy.sets import read_set, set_names
from experiments.outliers.tasks import shortened
from experiments.timing import print_header, print_row
from mask_torch import RNTKClassifier

RARE, COMMON = 10, 190  # training sequences
FEWEST, MOST = 30, 100  # test sequences, of each kind
BINS = 5
SHARES = {None: RARE / (RARE + COMMON), "balanced": 0.5}  # that the probabilities should hold for


def outcomes(folder: Path, name: str) -> dict[str | None, tuple[np.ndarray, np.ndarray]]:
    """For each class_weight, the rare class's probability for its members and for the others.

    The set's commonest class is made rare, and all the rest are one class.
    """
    X, y, _ = read_set(folder, name)
    classes, sizes = np.unique(y, return_counts=True)
    member, rng = y == classes[sizes.argmax()], np.random.default_rng(0)
    rare, common = (rng.permutation(np.flatnonzero(kind)) for kind in (member, ~member))
    if min(len(rare) - RARE, len(common) - COMMON) < FEWEST:
        return {}
    X, train = shortened(X), np.r_[rare[:RARE], common[:COMMON]]
    test, found = np.r_[rare[RARE:][:MOST], common[COMMON:][:MOST]], {}
    for weight in SHARES:
        model = RNTKClassifier(class_weight=weight).fit([X[i] for i in train], member[train])
        chances = model.predict_proba([X[i] for i in test])[:, 1]
        found[weight] = chances[member[test]], chances[~member[test]]
    return found


def calibration_error(sets: list[tuple[np.ndarray, np.ndarray]], share: float) -> float:
    """The mean gap between probability and frequency, where that `share` of sequences is rare."""
    gaps = np.zeros(BINS)
    for rare, common in sets:
        for chances, truth, weight in ((rare, 1, share), (common, 0, 1 - share)):
            bins = np.minimum(chances * BINS, BINS - 1).astype(int)
            gaps += np.bincount(bins, chances - truth, BINS) * weight / len(chances)
    return float(abs(gaps).sum() / len(sets))


def main() -> None:
    parser = argparse.ArgumentParser("python -m experiments.rare_class", description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    names = set_names(folder, left_out=())
    results = [found for name in names if (found := outcomes(folder, name))]
    if not results:
        parser.error(f"{folder} holds no NAME/NAME_TRAIN.ts with enough sequences")
    scores = "recall", "recall of the rest", "balanced accuracy"
    errors = (f"calibration error at {share:.0%}" for share in SHARES.values())
    print_header(f"Means over {len(results)} sets", "class_weight", *scores, *errors)
    for weight in SHARES:
        sets = [found[weight] for found in results]
        recalls = np.mean([[np.mean(rare > 0.5), np.mean(rest <= 0.5)] for rare, rest in sets], 0)
        gaps = (calibration_error(sets, share) for share in SHARES.values())
        print_row(weight, *(f"{value:.3f}" for value in (*recalls, recalls.mean(), *gaps)))


if __name__ == "__main__":
    main()
