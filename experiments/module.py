"""`MultiViewKernel` in a model: its backward pass, many channels, and a trained encoder.

    python -m experiments.module [--parts backward channels size encoder]

The encoder's sequences come with the aeon package, and its picture goes to results/encoder.png.
"""

import argparse
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure
from torch import Tensor, nn

import mask_torch as mt
from experiments.rockets import waves
from experiments.timing import best_time, print_header, print_row, use_threads

SETS, CHANNELS, NOISE = ("GunPoint", "ItalyPowerDemand"), 16, 4.0
TRAINING, TESTING, EPOCHS, SEEDS = 100, 100, 150, 3


def seconds(job: Callable[[], object]) -> float:
    job()
    return best_time(job).seconds


def time_backward() -> None:
    columns = "forward, s", "with gradients in the input", "and in the parameters"
    print_header(
        "Forward and backward, in forward passes", "sequences x steps x channels", *columns
    )
    for shape in (256, 100, 3), (2048, 100, 3), (128, 1000, 1):
        X = torch.tensor(waves(shape[0], shape[1], 0, shape[2])[0], dtype=torch.float32)
        fixed, learnable = (
            mt.MultiViewKernel.from_sequences(X, learnable=f) for f in (False, True)
        )

        def both(kernel: mt.MultiViewKernel, X: Tensor = X) -> None:
            kernel.features(X.clone().requires_grad_())[:, ::2].sum().backward()

        forward = seconds(partial(fixed.features, X))
        ratios = (
            f"{seconds(partial(both, kernel)) / forward:.1f}" for kernel in (fixed, learnable)
        )
        print_row(" x ".join(f"{size:,}" for size in shape), f"{forward:.3f}", *ratios)


def time_channels() -> None:
    print_header("Fit and predict of 100 x 100", "channels", "seconds", "over the first")
    times = []
    for channels in (100, 1000):
        X, y = waves(100, 100, 0, channels)
        times.append(seconds(lambda X=X, y=y: mt.RNTKClassifier().fit(X, y).predict(X)))  # type: ignore[misc]
        print_row(f"{channels:,}", f"{times[-1]:.2f}", f"{times[-1] / times[0]:.1f}")


def measure_sizes() -> None:
    print_header("Saved models, MB", "model", "data", "file")
    for kind, shape in (mt.RNTKClassifier, (50, 150, 1)), (mt.RNTKRegressor, (1100, 100, 4)):
        X, y = waves(shape[0], shape[1], 0, shape[2])
        with tempfile.TemporaryDirectory() as folder:
            mt.save(kind().fit(X, y), path := Path(folder) / "model")
            sizes = (f"{size / 1e6:.2f}" for size in (X.nbytes, path.stat().st_size))
            print_row(f"{kind.__name__}, {' x '.join(map(str, shape))}", *sizes)


def mixed(name: str, seed: int) -> tuple[Tensor, np.ndarray, np.ndarray]:
    """A real signal and louder random walks in rotated channels; the labels; and the signal."""
    from aeon.datasets import load_classification

    (signals, labels), rng = load_classification(name), np.random.default_rng(seed)
    chosen = rng.permutation(len(labels))[: TRAINING + TESTING]
    sources = rng.normal(size=(len(chosen), signals.shape[2], CHANNELS)).cumsum(axis=1)
    sources *= NOISE / sources.std()
    sources[:, :, 0] = signals[chosen, 0] / signals.std()
    rotation = np.linalg.qr(rng.normal(size=(CHANNELS, CHANNELS)))[0]
    codes = np.unique(labels, return_inverse=True)[1][chosen]
    return torch.tensor(sources @ rotation, dtype=torch.float32), codes, sources[:, :, 0]


def trained_encoder(X: Tensor, y: np.ndarray, epochs: int) -> nn.Module:
    """A linear map to one channel that lowers the leave-one-out error of ridge on the kernel."""
    steps = X.flatten(0, 1)
    variances, axes = torch.linalg.eigh(steps.T.cov())
    whitening, mixing = (
        nn.Linear(CHANNELS, CHANNELS, bias=False),
        nn.Linear(CHANNELS, 1, bias=False),
    )
    whitening.weight = nn.Parameter((axes / variances.sqrt()).T, requires_grad=False)
    nn.utils.parametrizations.weight_norm(mixing).parametrizations.weight.original0.data.fill_(1)  # type: ignore[union-attr]
    encoder, targets = nn.Sequential(whitening, mixing), torch.tensor(2.0 * y - 1).float()
    optimizer = torch.optim.Adam(mixing.parameters(), lr=0.05)
    for epoch in range(epochs):
        if epoch % 15 == 0:  # the landmarks follow what the encoder has become
            kernel = mt.MultiViewKernel.from_sequences(encoder(X), step_landmarks=64)
        inverse = torch.linalg.inv(kernel(encoder(X)) + 0.3 * torch.eye(len(X)))
        optimizer.zero_grad()
        (inverse @ targets / inverse.diagonal()).square().mean().backward()
        optimizer.step()
    return encoder


def save_picture(channels: Tensor, signal: np.ndarray, encoded: Tensor, path: Path) -> None:
    """One test sequence. The encoder's output has no sign or scale, so it gets the signal's."""
    figure = Figure(figsize=(8, 3.2), layout="constrained")
    left, right = figure.subplots(1, 2, subplot_kw={"xlabel": "step"})
    left.plot(channels, linewidth=0.7)
    left.set_title(f"the {CHANNELS} channels of a test sequence")
    output = encoded[:, 0].numpy()
    right.plot(signal, "k--", label="hidden signal")
    right.plot(np.polyval(np.polyfit(output, signal, 1), output), label="trained encoder")
    right.set_title("what the encoder makes of them")
    right.legend()
    path.parent.mkdir(exist_ok=True)
    figure.savefig(path, dpi=100)


def train_encoders() -> None:
    columns = "fixed kernel", "untrained encoder", "trained encoder"
    print_header(f"Test accuracy, mean of {SEEDS} seeds", "signal", *columns)
    for name in SETS:
        scores = []
        for seed in range(SEEDS):
            torch.manual_seed(seed)
            X, y, signals = mixed(name, seed)
            train, test = slice(TRAINING), slice(TRAINING, None)
            encoders = (
                nn.Identity(),
                trained_encoder(X[train], y[train], 0),
                trained_encoder(X[train], y[train], EPOCHS),
            )
            inputs = [encoder(X).detach() for encoder in encoders]
            if name == SETS[0] and not seed:
                save_picture(X[-1], signals[-1], inputs[-1][-1], Path("results/encoder.png"))
            for steps in inputs:
                scores.append(
                    mt.RNTKClassifier().fit(steps[train], y[train]).score(steps[test], y[test])
                )
        print_row(name, *(f"{score:.3f}" for score in np.reshape(scores, (SEEDS, -1)).mean(axis=0)))


def main() -> None:
    parts = {
        "backward": time_backward,
        "channels": time_channels,
        "size": measure_sizes,
        "encoder": train_encoders,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=list(parts), default=list(parts))
    args = parser.parse_args()
    use_threads(2)
    for part in args.parts:
        parts[part]()


if __name__ == "__main__":
    main()
