"""Accuracy and speed of the Triton back end, beside eager and compiled torch ops on one device.

python -m experiments.gpu_speed [--count 4096] [--steps 80 120] [--device cuda]
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from unittest.mock import patch

import numpy as np
import torch
from torch import Tensor

from mask_torch import RNTK
from mask_torch.kernel import recursion
from mask_torch.kernel.backends import choose, torch_ops
from mask_torch.kernel.settings import Cell

CELL = Cell(n_layers=1, erf=False, ntk=True, last=False)
SAMPLE = 32  # sequences that are checked against float64
VALUE_TOLERANCE, GRADIENT_TOLERANCE = 1e-5, 1e-4


def row(x: Tensor, y: Tensor, r: Tensor, u: Tensor, total: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """All the work on one row of cells, for `torch.compile` to fuse."""
    r, u, _, _ = recursion.advance(x, y, [(r, u)], CELL)[0]
    total = total + (x[0] * y[0] * (1 - r + u)).sum(-1)
    return *recursion.shifted([(r, u)])[0], total


def compiled_gram() -> Callable[..., Tensor]:
    """The torch-ops back end with its own tiles, and a compiled row."""
    step = torch.compile(row, dynamic=True)

    def cell_sums(x: Tensor, y: Tensor, cell: Cell, checkpoint: bool) -> Tensor:
        r, u = x.new_zeros(2, *torch.broadcast_shapes(x.shape[2:], y.shape[1:]))
        total = r.new_zeros(r.shape[:-1], dtype=torch.float64)
        for features in x:
            r, u, total = step(features, y, r, u, total)
        return total

    def gram(X: Tensor, lengths: np.ndarray) -> Tensor:
        with patch.object(torch_ops, "cell_sums", cell_sums):
            return RNTK(backend="torch")(X, lengths=lengths)

    return gram


METHODS: dict[str, Callable[[], Callable[..., Tensor]]] = {
    "triton": partial(RNTK, backend="triton"),
    "eager": partial(RNTK, backend="torch"),
    "compiled": compiled_gram,
}


def gradient(gram: Callable[..., Tensor], X: Tensor, lengths: np.ndarray) -> Tensor:
    X = X.detach().requires_grad_()
    return torch.autograd.grad(gram(X, lengths=lengths).sum(), X)[0]


def check_accuracy(grams: dict[str, Callable[..., Tensor]], X: Tensor, lengths: np.ndarray) -> None:
    """Against the torch ops in float64. A wrong kernel is not timed."""
    reference = RNTK(backend="torch")
    expected = reference(X.double(), lengths=lengths)
    norms = expected.diagonal().sqrt()
    for name, gram in grams.items():
        difference = (gram(X, lengths=lengths) - expected) / norms / norms[:, None]
        require(f"{name} values", difference.abs().max().item(), VALUE_TOLERANCE)
    expected = gradient(reference, X.double(), lengths)
    difference = (gradient(grams["triton"], X, lengths) - expected) / expected.abs().max()
    require("triton gradients", difference.abs().max().item(), GRADIENT_TOLERANCE)


def require(what: str, error: float, tolerance: float) -> None:
    print(f"error of {what}: {error:.1e}", flush=True)
    if not error <= tolerance:
        raise SystemExit(f"that is above {tolerance:g}")


def best_seconds(call: Callable[[], Tensor], repeats: int) -> float:
    """After one call that compiles. Reading an entry waits for the device."""
    times = []
    for _ in range(1 + repeats):
        start = time.perf_counter()
        call().flatten()[0].item()
        times.append(time.perf_counter() - start)
    return min(times[1:])


def arithmetic_limit(device: torch.device, channels: int) -> float:
    """Cells a second if every float32 unit did one of a cell's operations in every cycle."""
    import triton

    card = triton.runtime.driver.active.utils.get_device_properties(device.index)
    units = 64 if torch.cuda.get_device_capability(device) <= (8, 0) else 128
    operations = 35 + 2 * channels  # floating-point instructions of a cell, compiled for sm_90
    return card["multiprocessor_count"] * units * card["sm_clock_rate"] * 1e3 / operations


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--count", type=int, default=4096)
    parser.add_argument("--steps", type=int, nargs=2, default=[80, 120])
    parser.add_argument("--channels", type=int, default=1)
    parser.add_argument("--repeats", type=int, default=2)
    peers = ["eager", "compiled"]
    parser.add_argument("--peers", nargs="+", choices=peers, default=peers)
    args = parser.parse_args(arguments)
    if torch.device(args.device).type == "cuda" and not torch.cuda.is_available():
        parser.error("torch finds no CUDA device")
    try:
        choose("triton", torch.device(args.device), CELL)
    except ValueError as error:
        parser.error(str(error))

    random = np.random.default_rng(0)
    lengths = random.integers(args.steps[0], args.steps[1], size=args.count, endpoint=True)
    values = random.normal(size=(args.count, lengths.max(), args.channels))
    X = torch.tensor(values, dtype=torch.float32, device=args.device)
    grams = {name: METHODS[name]() for name in ["triton", *args.peers]}
    print(torch.cuda.get_device_name(X.device) if X.is_cuda else "Triton's interpreter, on the CPU")
    check_accuracy(grams, X[:SAMPLE], lengths[:SAMPLE])
    torch.compiler.reset()  # so that the compiled peer is tuned for the timed sizes

    cells = (lengths.sum() ** 2 + (lengths**2).sum()) / 2  # of the pairs i <= j
    calls = {name: partial(gram, X, lengths=lengths) for name, gram in grams.items()}
    calls["triton, with gradients"] = partial(gradient, grams["triton"], X, lengths)
    print("\n| method | seconds | billion cells a second | time over Triton's |")
    print("| --- " * 4 + "|")
    seconds = {}
    for name, call in calls.items():
        took = seconds[name] = best_seconds(call, args.repeats)
        rate, ratio = cells / took / 1e9, took / seconds["triton"]
        print(f"| {name} | {took:.3f} | {rate:.3g} | {ratio:.2f} |", flush=True)
    if X.is_cuda:
        limit = arithmetic_limit(X.device, args.channels)
        took = cells / limit
        ratio = took / seconds["triton"]
        print(f"| arithmetic limit | {took:.3f} | {limit / 1e9:.3g} | {ratio:.2f} |")


if __name__ == "__main__":
    main()
