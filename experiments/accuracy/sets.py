"""Labelled sets in the layout of the UCR and UEA archives, and their parts in the benchmark."""

from pathlib import Path

import numpy as np

from mask_torch import read_sequences

Sequences = list[np.ndarray]

LEFT_OUT = ("AsphaltObstacles", "PenDigits")  # see experiments.scale
UNEQUAL = (
    "GestureMidAirD1",
    "GesturePebbleZ1",
    "JapaneseVowels",
    "PickupGestureWiimoteZ",
    "ShakeGestureWiimoteZ",
)
POOLED = 400


def set_names(folder: Path, left_out: tuple[str, ...] = LEFT_OUT) -> list[str]:
    found = sorted(path.parent.name for path in folder.glob("*/*_TRAIN.ts"))
    return [name for name in found if name not in left_out]


def held_out(names: list[str]) -> list[str]:
    """Every third of the sorted names. The default is tuned on the others."""
    return names[2::3]


def read_set(folder: Path, name: str) -> tuple[Sequences, np.ndarray, int]:
    """The training and then the test sequences, their labels, and the number of the former."""
    train, test = (
        read_sequences(folder / name / f"{name}_{part}.ts") for part in ("TRAIN", "TEST")
    )
    if train.labels is None or test.labels is None:
        raise ValueError(f"{name} has no labels")
    labels = np.concatenate([train.labels, test.labels])
    return train.sequences + test.sequences, labels, len(train.sequences)


def pooled(X: Sequences, y: np.ndarray) -> tuple[Sequences, np.ndarray]:
    """The sample on which the scores without labels are taken."""
    rows = np.random.default_rng(0).permutation(len(X))[:POOLED]
    return [X[row] for row in rows], y[rows]
