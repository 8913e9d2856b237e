"""Labelled sets in the layout of the UCR and UEA archives."""

from pathlib import Path

import numpy as np

from mask_torch import read_sequences


def read_set(folder: Path, name: str) -> tuple[list[np.ndarray], np.ndarray, int]:
    """The training and then the test sequences, their labels, and the number of the former."""
    train, test = (
        read_sequences(folder / name / f"{name}_{part}.ts") for part in ("TRAIN", "TEST")
    )
    if train.labels is None or test.labels is None:
        raise ValueError(f"{name} has no labels")
    labels = np.concatenate([train.labels, test.labels])
    return train.sequences + test.sequences, labels, len(train.sequences)
