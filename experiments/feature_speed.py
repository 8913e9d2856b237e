"""The speed of `StepFeatures`: its cell loop, a training step, and its growth with the input.

    python -m experiments.feature_speed [--parts loop training growth]

Everything runs in float32 on one thread, and is measured in processor time.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from experiments.timing import print_header, print_row, use_threads
from mask_torch import RNTK, StepFeatures
from mask_torch.kernel import backends

LANDMARKS, STEPS = 512, 100
# A name, the kernel's settings, and the channels.
NETWORKS: list[tuple[str, dict[str, Any], int]] = [
    ("one ReLU layer", {}, 3),
    ("8 channels", {}, 8),
    ("8 channels, `sigma_w=0`", {"sigma_w": 0}, 8),
    ("64 channels", {}, 64),
    ("NNGP", {"kind": "nngp"}, 3),
    ("both directions", {"bidirectional": True}, 3),
    ("2 layers", {"n_layers": 2}, 3),
    ("erf (float64)", {"activation": "erf"}, 3),
]


def least_seconds(*jobs: Callable[[], object], rounds: int = 5) -> list[float]:
    """The jobs take turns, to share any noise. The first round compiles."""
    seconds = torch.empty(rounds, len(jobs), dtype=torch.float64)
    for turn in seconds:
        for number, job in enumerate(jobs):
            start = time.process_time()
            job()
            turn[number] = time.process_time() - start
    return seconds.amin(0).tolist()


def loop_row(kernel: RNTK, X: Tensor) -> list[str]:
    """Both loops run the same cells: X against 16 pieces of 32 steps, or sequences as long."""
    layer = StepFeatures(kernel, torch.randn(LANDMARKS // 32, 32, X.shape[2]))
    x = kernel.encode(X, norms=False).steps.features
    y = layer.landmarks(x.values.dtype).steps
    cells = partial(backends.cell_sums, x, y, cell=kernel.cell(), requested="numba")
    by_step, exact, whole = least_seconds(
        partial(cells, "steps"), partial(cells, "cross"), partial(layer, X)
    )
    millions = len(x.values) * LANDMARKS / 1e6
    rates = [f"{millions / seconds:,.0f}" for seconds in (by_step, exact, whole)]
    return [*rates, f"{1 - by_step / whole:.0%}"]


def training_row(kernel: RNTK, X: Tensor) -> list[str]:
    fixed, learnable = (
        StepFeatures.from_sequences(kernel, X, LANDMARKS, learnable=flag) for flag in (False, True)
    )
    leaf = X.clone().requires_grad_()
    forward, *both = least_seconds(
        partial(fixed, X),
        lambda: fixed(leaf).sum().backward(),
        lambda: learnable(leaf).sum().backward(),
        rounds=3,
    )
    return [f"{1e3 * forward:.0f}", *(f"{seconds / forward:.1f}" for seconds in both)]


def main() -> None:
    parts = ["loop", "training", "growth"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    args = parser.parse_args()
    use_threads(1)
    torch.manual_seed(0)
    sizes = f"sequences of {STEPS} steps, M = {LANDMARKS}, 3 channels unless stated"

    if "loop" in args.parts:
        columns = "landmark loop", "exact loop", "whole layer", "outside the loop"
        print_header(f"Million cells a second: 256 {sizes}", "network", *columns)
        for name, settings, channels in NETWORKS:
            print_row(name, *loop_row(RNTK(**settings), torch.randn(256, STEPS, channels)))

    if "training" in args.parts:
        title = f"Forward and backward, in forward passes: 512 {sizes}"
        print_header(title, "network", "forward, ms", "fixed pieces", "learnable pieces")
        for name, settings, channels in NETWORKS:
            print_row(name, *training_row(RNTK(**settings), torch.randn(512, STEPS, channels)))

    if "growth" in args.parts:
        shapes = [(400, STEPS), (4000, STEPS), (400, 10 * STEPS), (1, 4000 * STEPS)]
        inputs = [torch.randn(*shape, 3) for shape in shapes]
        layer = StepFeatures.from_sequences(RNTK(), inputs[0], LANDMARKS)
        seconds = least_seconds(*(partial(layer, X) for X in inputs), rounds=3)
        print_header("Growth of the forward pass", "sequences", "steps", "ms", "to the first row")
        for (count, steps), taken in zip(shapes, seconds, strict=True):
            print_row(f"{count:,}", f"{steps:,}", f"{1e3 * taken:.0f}", f"{taken / seconds[0]:.1f}")


if __name__ == "__main__":
    main()
