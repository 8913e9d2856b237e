"""The cost of training through the kernel, and of deep, erf and wide kernels.

    python -m experiments.gradient_speed [--parts gradient peers networks memory] [--scale 0.1]

Slow methods run on a share of the sequences, so compare cells a second. A cell is one pair of
steps, counted in one triangle of the matrix. The peers come with the extra "benchmark".
"""

import argparse
from collections.abc import Callable
from functools import partial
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


def rate(job: Callable[[Gram, list[Tensor]], Any], gram: Gram, X: list[Tensor]) -> float:
    """Million cells a second."""
    threads = torch.get_num_threads()
    job(gram, X[:2])  # compiles, and loads the libraries to be limited
    use_threads(threads)
    return gram_cells(X) / best_time(partial(job, gram, X), budget=2).seconds / 1e6


def rounded(figure: float) -> str:
    return f"{figure:,.0f}" if figure >= 100 else f"{figure:.3g}"


def compare(title: str, methods: list[tuple[str, Gram, list[Tensor]]]) -> None:
    print_header(
        f"{title}; rates in million cells a second; threads: {torch.get_num_threads()}",
        *("method", "sequences", "forward", "time a cell, to the first row"),
        *("forward and backward", "time a cell, to the first row", "in forward passes"),
    )
    rates = []
    for name, gram, X in methods:
        rates.append([rate(job, gram, X) for job in (forward, both_ways)])
        (first_one, first_both), (one, both) = rates[0], rates[-1]
        figures = [one, first_one / one, both, first_both / both, one / both]
        print_row(name, len(X), *map(rounded, figures))


def training_memory(count: float, settings: dict[str, Any], threads: int) -> float:
    use_threads(threads)
    X, kernel = batch(count), RNTK(**settings)
    both_ways(kernel, X[:2])
    return peak_growth(partial(both_ways, kernel, X))


def main() -> None:
    parts = ["gradient", "peers", "networks", "memory"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies every count")
    parser.add_argument("--threads", type=int, default=2)
    args = parser.parse_args()
    use_threads(args.threads)
    count = COUNT * args.scale

    ours: list[tuple[str, Gram, list[Tensor]]] = [("RNTK", RNTK(), batch(count))]
    others: list[tuple[str, Gram, list[Tensor]]] = []
    if "gradient" in args.parts:
        others += [
            ("RNTK, normalised, learnable", RNTK(normalize=True, learnable=True), batch(count)),
            ('checkpointed torch ops (backend="torch")', RNTK(backend="torch"), batch(count / 4)),
            ("autograd through the torch ops", plain_autograd, batch(count / 4)),
        ]
    if "peers" in args.parts:
        others += [
            (
                "pySigLib signature kernel, equal lengths",
                signature_kernel,
                batch(count / 2, 1, True),
            ),
            ("tslearn soft-DTW loss, equal lengths", soft_dtw, batch(count / 4, 1, True)),
        ]
    if others:
        compare("80 to 120 steps, one channel, float32", ours + others)

    if "networks" in args.parts:
        print_header(
            f"Networks and channels; rates in million cells a second; threads: {args.threads}",
            *("kernel", "sequences", "forward", "time a cell, to the first row"),
            "forward and backward",
        )
        rates = []
        for name, kernel, share, channels in [
            ("one layer, one channel", RNTK(), 1, 1),
            ("bidirectional", RNTK(bidirectional=True), 1, 1),
            ("2 layers", RNTK(n_layers=2), 1, 1),
            ("3 layers", RNTK(n_layers=3), 1, 1),
            ("erf", RNTK(activation="erf"), 1, 1),
            ("384 channels", RNTK(), 0.5, 384),
        ]:
            X = batch(count * share, channels)
            rates.append(rate(forward, kernel, X))
            fused = kernel.n_layers == 1 and kernel.activation == "relu"
            both = rate(both_ways, kernel, X if fused else batch(count / 8))
            figures = [rates[-1], rates[0] / rates[-1], both]
            print_row(name, len(X), *map(rounded, figures))

    if "memory" in args.parts:
        print_header("Peak memory of forward and backward", "kernel", "sequences", "MB")
        cases: list[tuple[str, float, dict[str, Any]]] = [
            ("one layer", 4 * count, {}),
            ("2 layers", count / 4, {"n_layers": 2}),
        ]
        for name, size, settings in cases:
            used = in_fresh_process(training_memory, size, settings, args.threads)
            print_row(name, round(size), f"{used:.0f}")


if __name__ == "__main__":
    main()
