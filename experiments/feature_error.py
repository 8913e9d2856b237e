"""How the error of `StepFeatures` falls with the number of landmark steps, M.

    python -m experiments.feature_error FOLDER [--sets NAME...]

FOLDER holds sets of the UCR and UEA archives as NAME/NAME_TRAIN.ts and NAME/NAME_TEST.ts. The
pieces come from the training sequences, and the error is measured on the test sequences.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from experiments.accuracy.sets import read_set
from experiments.timing import print_header, print_row
from mask_torch import RNTK, StepFeatures

SETS = "ECG200", "GunPoint", "PickupGestureWiimoteZ", "JapaneseVowels", "BasicMotions"
LANDMARKS = 64, 128, 256, 512, 1024, 2048
NETWORKS: list[dict[str, Any]] = [
    {},
    {"sigma_w": 1.0},
    {"sigma_w": 0.0},
    {"kind": "nngp"},
    {"n_layers": 2},
    {"activation": "erf"},
]
MEASURED, SEEDS = 40, 3


def standardized_set(folder: Path, name: str) -> tuple[list[Tensor], np.ndarray, int]:
    """`read_set`, with each step's values and changes standardised over the training steps."""
    sequences, labels, n_train = read_set(folder, name)
    sequences = [np.hstack([x, np.diff(x, axis=0, prepend=x[:1])]) for x in sequences]
    steps = np.concatenate(sequences[:n_train])
    mean, deviation = steps.mean(axis=0), steps.std(axis=0)
    return [torch.tensor((x - mean) / deviation).float() for x in sequences], labels, n_train


def centred(gram: Tensor) -> Tensor:
    return gram - gram.mean(0) - gram.mean(1, keepdim=True) + gram.mean()


def errors(kernel: RNTK, train: list[Tensor], test: list[Tensor]) -> np.ndarray:
    """Relative Frobenius errors (2, len(LANDMARKS)): of the Gram matrix, plain and centred."""
    exact = kernel(test).double()
    found = np.empty((SEEDS, 2, len(LANDMARKS)))
    for seed, column in np.ndindex(SEEDS, len(LANDMARKS)):
        layer = StepFeatures.from_sequences(kernel, train, LANDMARKS[column], random_state=seed)
        features = layer(test).double()
        error = features @ features.T - exact
        found[seed, 0, column] = error.norm() / exact.norm()
        found[seed, 1, column] = centred(error).norm() / centred(exact).norm()
    return found.mean(axis=0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sets", nargs="+", default=SETS)
    args = parser.parse_args()
    splits = []
    for name in args.sets:
        sequences, _, n_train = standardized_set(args.folder, name)
        chosen = n_train + np.random.default_rng(0).permutation(len(sequences) - n_train)
        splits.append((sequences[:n_train], [sequences[i] for i in chosen[:MEASURED]]))

    title = "Mean error of the normalised Gram matrix in %, and in brackets after centring"
    print_header(title, "network", *(f"M = {count:,}" for count in LANDMARKS))
    for settings in NETWORKS:
        kernel = RNTK(normalize=True, **settings)
        means = 100 * np.mean([errors(kernel, *split) for split in splits], axis=0)
        name = ", ".join(f"`{key}={value!r}`" for key, value in settings.items())
        print_row(name or "default", *(f"{plain:.2f} ({both:.1f})" for plain, both in means.T))


if __name__ == "__main__":
    main()
