"""A learnable `StepFeatures` layer beside a GRU with the same time budget, and fixed features.

    python -m experiments.feature_training FOLDER [--sets NAME...] [--seconds 3] [--seeds 3]

FOLDER is laid out as for `feature_error`. Every model sees the same input, ends in the same head,
and trains by the same schedule on one thread. No setting was tuned for any of them.
"""

import argparse
import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from sklearn.linear_model import RidgeClassifierCV
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from experiments.feature_error import standardized_set
from experiments.timing import print_header, print_row, use_threads
from mask_torch import RNTK, StepFeatures

SETS = (
    *("JapaneseVowels", "PickupGestureWiimoteZ", "GesturePebbleZ1", "ECG200"),
    *("GunPoint", "Libras", "RacketSports", "MedicalImages"),
)
LANDMARKS, HIDDEN, BATCH, RATE = 256, 64, 32, 0.01


class Data(NamedTuple):
    X: Tensor  # (N, T, m), padded
    lengths: Tensor
    y: Tensor
    train: Tensor  # rows
    test: Tensor


class MeanOfGRU(nn.Module):
    """Padding costs less than packing on a CPU, and no state sees what comes after it."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.gru, self.out_features = nn.GRU(channels, HIDDEN, batch_first=True), HIDDEN

    def forward(self, X: Tensor, lengths: Tensor) -> Tensor:
        states = self.gru(X[:, : lengths.max()])[0]
        weights = (torch.arange(states.shape[1]) < lengths[:, None]) / lengths[:, None]
        return (states * weights[..., None]).sum(1)


def trained_accuracy(
    features: Callable[[Tensor], Tensor], parameters: list[nn.Parameter], data: Data, seconds: float
) -> tuple[float, int]:
    """Test accuracy and the number of updates. `features` takes rows of the data."""
    first = features(data.train[:2])
    if parameters:
        torch.autograd.grad(first.sum(), parameters)  # compiles, outside the budget
    width = first.shape[1]
    norm = nn.BatchNorm1d(width)
    head = nn.Sequential(norm, nn.Linear(width, int(data.y.max()) + 1))
    optimizer = torch.optim.Adam([*parameters, *head.parameters()])
    start, updates = time.process_time(), 0
    while (spent := (time.process_time() - start) / seconds) < 1:
        optimizer.param_groups[0]["lr"] = RATE * (1 + math.cos(math.pi * spent)) / 2
        rows = data.train[torch.randperm(len(data.train))[:BATCH]]
        optimizer.zero_grad()
        nn.functional.cross_entropy(head(features(rows)), data.y[rows]).backward()
        optimizer.step()
        updates += 1
    with torch.no_grad():
        # After few updates the running statistics lag behind the features.
        norm.momentum = 1.0
        head(features(data.train))
        right = head.eval()(features(data.test)).argmax(1) == data.y[data.test]
    return right.float().mean().item(), updates


def compare(data: Data, seconds: float, seed: int) -> list[tuple[float, int]]:
    def layer(learnable: bool) -> StepFeatures:
        return StepFeatures.from_sequences(
            RNTK(normalize=True, learnable=learnable),
            data.X[data.train],
            LANDMARKS,
            lengths=data.lengths[data.train],
            learnable=learnable,
            random_state=seed,
        )

    def trained(body: nn.Module) -> tuple[float, int]:
        def features(rows: Tensor) -> Tensor:
            return body(data.X[rows], lengths=data.lengths[rows])

        return trained_accuracy(features, list(body.parameters()), data, seconds)

    torch.manual_seed(seed)
    fixed = layer(learnable=False)(data.X, lengths=data.lengths)
    ridge = RidgeClassifierCV(np.logspace(-6, 1, 15))
    ridge.fit(fixed[data.train].double(), data.y[data.train])
    return [
        trained(layer(learnable=True)),
        trained(MeanOfGRU(data.X.shape[2])),
        trained_accuracy(lambda rows: fixed[rows], [], data, seconds),
        (ridge.score(fixed[data.test].double(), data.y[data.test]), 0),
    ]


def load(folder: Path, name: str) -> Data:
    sequences, labels, n_train = standardized_set(folder, name)
    lengths, rows = torch.tensor([len(x) for x in sequences]), torch.arange(len(sequences))
    y = torch.from_numpy(np.unique(labels, return_inverse=True)[1])
    return Data(pad_sequence(sequences, True), lengths, y, rows[:n_train], rows[n_train:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sets", nargs="+", default=SETS)
    parser.add_argument("--seconds", type=float, default=3.0, help="of processor time, each model")
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    use_threads(1)
    print_header(
        f"Test accuracy after {args.seconds:g} s: mean and deviation over {args.seeds} seeds",
        *("set", "learnable layer", "GRU", "fixed layer", "fixed layer, ridge"),
        "updates: learnable, GRU",
    )
    means = []
    for name in args.sets:
        data = load(args.folder, name)
        runs = np.array([compare(data, args.seconds, seed) for seed in range(args.seeds)])
        scores = [f"{score.mean():.3f} ± {score.std():.3f}" for score in runs[..., 0].T]
        print_row(name, *scores, ", ".join(f"{n:.0f}" for n in runs[:, :2, 1].mean(axis=0)))
        means.append(runs[..., 0].mean(axis=0))
    print_row("mean", *(f"{mean:.3f}" for mean in np.mean(means, axis=0)), "")


if __name__ == "__main__":
    main()
