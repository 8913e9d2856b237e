"""The cost of training through the kernel: each architecture, the peers, and the memory.

    python -m experiments.gradient_speed [--parts networks peers memory] [--scale 0.1]

Slow methods run on a share of the sequences, so compare cells a second. A cell is one pair of
steps, counted in one triangle of the matrix. The peers come with the extra "benchmark".
"""

import argparse
import sys
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor

from experiments.timing import (
    best_time,
    gram_cells,
    in_fresh_process,
    peak_growth,
    print_header,
    print_row,
    random_sequences,
    use_threads,
)
from mask_torch import RNTK

Gram = Callable[[list[Tensor]], Tensor]

COUNT, STEPS = 128, (80, 120)
# A name, the kernel's settings, and the channels.
NETWORKS: list[tuple[str, dict[str, Any], int]] = [
    ("one ReLU layer", {}, 1),
    ("normalised, learnable", {"normalize": True, "learnable": True}, 1),
    ("NNGP", {"kind": "nngp"}, 1),
    ("both directions", {"bidirectional": True}, 1),
    ("2 layers", {"n_layers": 2}, 1),
    ("3 layers", {"n_layers": 3}, 1),
    ("erf", {"activation": "erf"}, 1),
    (
        "erf, 3 layers, both directions",
        {"activation": "erf", "n_layers": 3, "bidirectional": True},
        1,
    ),
    ("last step", {"readout": "last"}, 1),
    ("12 channels", {}, 12),
    ("64 channels", {}, 64),
    ("384 channels", {}, 384),
]


def batch(count: float, channels: int = 1, equal_lengths: bool = False) -> list[Tensor]:
    steps = [sum(STEPS) // 2] * 2 if equal_lengths else STEPS
    X = random_sequences(max(2, round(count)), steps[0], steps[1], channels)
    return [torch.tensor(x, dtype=torch.float32, requires_grad=True) for x in X]


def forward(gram: Gram, X: list[Tensor]) -> Tensor:
    with torch.no_grad():
        return gram(X)


def both_ways(gram: Gram, X: list[Tensor]) -> tuple[Tensor, ...]:
    return torch.autograd.grad(gram(X).sum(), X)


def plain_autograd(X: list[Tensor]) -> Tensor:
    """Under `torch.func` the kernel is plain torch ops, and autograd stores every cell."""
    kernel = RNTK(backend="torch")
    return torch.func.vjp(kernel, X)[0] if torch.is_grad_enabled() else kernel(X)


def soft_dtw(X: list[Tensor]) -> Tensor:
    from tslearn.metrics import SoftDTWLossPyTorch

    paths, (rows, columns) = torch.stack(X), torch.tril_indices(len(X), len(X))
    return SoftDTWLossPyTorch(gamma=1.0)(paths[rows], paths[columns])


def signature_kernel(X: list[Tensor]) -> Tensor:
    from pysiglib.torch_api import sig_kernel_gram

    paths = torch.stack(X) / 10  # or its values overflow
    threads = torch.get_num_threads()
    return sig_kernel_gram(paths, paths, dyadic_order=0, n_jobs=threads, max_batch=32)


def rates(gram: Gram, X: list[Tensor], processor: bool) -> list[float]:
    """Million cells a second, forward and both ways. The two take turns, to share any noise."""
    threads = torch.get_num_threads()
    both_ways(gram, X[:2])  # compiles, and loads the libraries to be limited
    use_threads(threads)
    seconds: list[list[float]] = []
    while len(seconds) < 5 and sum(map(sum, seconds)) < 1.5:
        timings = [best_time(partial(job, gram, X), repeats=1) for job in (forward, both_ways)]
        seconds.append([t.seconds * (t.cores if processor else 1) for t in timings])
    return [gram_cells(X) / min(times) / 1e6 for times in zip(*seconds, strict=True)]


def rounded(figure: float) -> str:
    return f"{figure:,.0f}" if figure >= 100 else f"{figure:.3g}"


def compare(title: str, methods: list[tuple[str, Gram, list[Tensor]]], processor: bool) -> None:
    unit = "second of processor time" if processor else "second"
    print_header(
        f"{title}; rates in million cells a {unit}; threads: {torch.get_num_threads()}",
        *("method", "sequences", "forward", "forward and backward"),
        *("in forward passes", "time a cell, to the first row"),
    )
    first = 0.0
    for name, gram, X in methods:
        one, both = rates(gram, X, processor)
        first = first or both
        print_row(name, len(X), *map(rounded, [one, both, one / both, first / both]))


def training_memory(steps: int, settings: dict[str, Any], threads: int) -> float:
    use_threads(threads)
    X = [torch.tensor(x).float().requires_grad_() for x in random_sequences(4, steps, steps)]
    kernel = RNTK(**settings)
    both_ways(kernel, [x[:9] for x in X])
    return peak_growth(partial(both_ways, kernel, X))


def main() -> None:
    parts = ["networks", "peers", "memory"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies every size")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument(
        "--processor-time", action="store_true", help="in place of wall time, for a busy machine"
    )
    args = parser.parse_args()
    use_threads(args.threads)
    count = COUNT * args.scale

    methods: list[tuple[str, Gram, list[Tensor]]]
    if "networks" in args.parts:
        methods = [
            (name, RNTK(**settings), batch(count / (1 + (channels > 100)), channels))
            for name, settings, channels in NETWORKS
        ]
        compare("80 to 120 steps, float32, one channel unless stated", methods, args.processor_time)

    if "peers" in args.parts:
        methods = [
            ("RNTK", RNTK(), batch(count)),
            ('checkpointed torch ops (backend="torch")', RNTK(backend="torch"), batch(count / 4)),
            ("autograd through the torch ops", plain_autograd, batch(count / 4)),
        ]
        for package, name, gram, share in [
            ("pysiglib", "pySigLib signature kernel", signature_kernel, 2),
            ("tslearn", "tslearn soft-DTW loss", soft_dtw, 4),
        ]:
            if find_spec(package):
                methods.append((f"{name}, equal lengths", gram, batch(count / share, 1, True)))
            else:
                print(f"{package} is not installed, and is left out", file=sys.stderr)
        compare("80 to 120 steps, float32, one channel", methods, args.processor_time)

    if "memory" in args.parts:
        lengths = [round(steps * args.scale) for steps in (1000, 4000)]
        title = "Peak memory of forward and backward over 4 sequences, in MB"
        print_header(title, "kernel", *(f"{steps:,} steps" for steps in lengths))
        for name, settings, _ in (NETWORKS[0], NETWORKS[5]):
            used = [in_fresh_process(training_memory, n, settings, args.threads) for n in lengths]
            print_row(name, *(f"{size:.0f}" for size in used))


if __name__ == "__main__":
    main()
