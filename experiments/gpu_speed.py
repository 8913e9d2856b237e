"""Check a GPU's values against the CPU's, and then time the kernel and the classifier on it.

    python -m experiments.gpu_speed [--device cuda] [--scale 0.1]

A wrong result is not timed. `--scale` multiplies the counts and the lengths.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from experiments.rockets import waves
from experiments.timing import gram_cells, print_header, print_row
from experiments.torch_minirocket import TorchMiniRocket
from mask_torch import RNTK, RNTKClassifier, SequenceKernel, StepFeatures
from mask_torch.kernel.backends import choose

GRAM, FEATURES, LANDMARKS = (4096, 100, 1), (16384, 100, 1), 1024
JOBS = (4000, 1000, 3), (100_000, 100, 1)
TOLERANCES = {"Gram matrix": 1e-5, "gradients": 1e-4, "features": 1e-3, "class scores": 1e-2}


def results(device: torch.device, backend: str, count: int, steps: int) -> dict[str, Tensor]:
    """Small jobs, in float64 on the CPU's own back end, and otherwise in float32."""
    X, y = waves(count, steps, 0)
    dtype = torch.float64 if backend == "auto" else torch.float32
    leaf, kernel = torch.tensor(X, device=device).to(dtype).requires_grad_(), RNTK(backend=backend)
    gram = kernel(leaf, lengths=steps - np.arange(count) % 3)
    with torch.no_grad():
        features = StepFeatures(kernel, leaf[:2] + 0.5)(leaf)
    views, landmarks = ("level", "dilated", "match"), min(64, steps)
    default = SequenceKernel(views=views, step_landmarks=landmarks, device=device, backend=backend)
    model = RNTKClassifier(kernel=default, alpha=1)
    scores = torch.as_tensor(model.fit(X, y).decision_function(X + 0.1))
    values = gram, torch.autograd.grad(gram.sum(), leaf)[0], features, scores
    return {
        name: value.detach().cpu().double() for name, value in zip(TOLERANCES, values, strict=True)
    }


def check(device: torch.device, backend: str, count: int, steps: int) -> None:
    print_header("Largest errors against the CPU, over the largest value", "result", "error")
    expected = results(torch.device("cpu"), "auto", count, steps)
    for name, value in results(device, backend, count, steps).items():
        error = float((value - expected[name]).abs().max() / expected[name].abs().max())
        print_row(name, f"{error:.1e}")
        if not error <= TOLERANCES[name]:
            raise SystemExit(f"the error of the {name} is above {TOLERANCES[name]:g}")


def seconds_of(job: Callable[[], Any], warm_up: Callable[[], Any]) -> tuple[float, Any]:
    """Both must wait for the device. The warm-up compiles."""
    warm_up()
    start, result = time.perf_counter(), job()
    return time.perf_counter() - start, result


def arithmetic_limit(device: torch.device, channels: int) -> float:
    """Cells a second if every float32 unit did one of a cell's operations in every cycle."""
    import triton

    card = triton.runtime.driver.active.utils.get_device_properties(device.index)
    units = 64 if torch.cuda.get_device_capability(device) <= (8, 0) else 128
    operations = 35 + 2 * channels  # floating-point instructions of a cell, compiled for sm_90
    return card["multiprocessor_count"] * units * card["sm_clock_rate"] * 1e3 / operations


def time_cells(
    device: torch.device, backend: str, sized: Callable[..., Any], landmarks: int
) -> None:
    kernel = RNTK(backend=backend)
    X, Y = (torch.randn(sized(shape), device=device) for shape in (GRAM, FEATURES))
    layer = StepFeatures.from_sequences(kernel, Y, landmarks)
    jobs = {
        "exact Gram matrix": (partial(kernel, X), gram_cells(list(X))),
        "step features": (partial(layer, Y), Y.shape[0] * Y.shape[1] * layer.out_features),
    }
    limit = arithmetic_limit(device, X.shape[2]) if device.type == "cuda" else np.nan
    print_header("Billion cells a second", "job", "measured", "arithmetic limit", "share of it")
    for name, (job, cells) in jobs.items():

        def waited(job: Callable[[], Tensor] = job) -> float:
            return job().sum().item()

        rate = cells / seconds_of(waited, waited)[0]
        print_row(name, f"{rate / 1e9:.3g}", f"{limit / 1e9:.3g}", f"{rate / limit:.2f}")


def time_classifiers(device: torch.device, backend: str, sized: Callable[..., Any]) -> None:
    makers: dict[str, Callable[[], Any]] = {
        "device": lambda: RNTKClassifier(kernel=SequenceKernel(device=device, backend=backend)),
        f"CPU, {torch.get_num_threads()} threads": RNTKClassifier,
        "torch MiniRocket, device": partial(TorchMiniRocket, device),
    }
    columns = "method", "seconds", "over the first", "accuracy", "agrees with the first"
    print_header("Fit, and predict as many", "sequences x steps x channels", *columns)
    for count, steps, channels in map(sized, JOBS):
        (X, y), (new, truth) = (waves(count, steps, seed, channels) for seed in (0, 1))

        def run(make: Any, rows: int | None, data: Any = (X, y, new)) -> np.ndarray:
            train, labels, test = (part[:rows] for part in data)
            return make().fit(train, labels).predict(test)

        warm = max(8, count // 50)
        runs = [seconds_of(partial(run, m, None), partial(run, m, warm)) for m in makers.values()]
        for name, (seconds, predicted) in zip(makers, runs, strict=True):
            shares = (f"{np.mean(predicted == other):.4f}" for other in (truth, runs[0][1]))
            shape = f"{count:,} x {steps:,} x {channels}"
            print_row(shape, name, f"{seconds:.3g}", f"{seconds / runs[0][0]:.2f}", *shares)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--backend", default="triton", choices=("triton", "torch"))
    parser.add_argument("--scale", type=float, default=1.0)
    args = parser.parse_args(arguments)
    if torch.device(args.device).type == "cuda" and not torch.cuda.is_available():
        parser.error("torch finds no CUDA device")
    device = torch.zeros(1, device=args.device).device
    try:
        choose(args.backend, device, RNTK().cell())
    except ValueError as error:
        parser.error(str(error))

    def sized(shape: tuple[int, int, int]) -> tuple[int, int, int]:
        count, steps, channels = shape
        return max(8, round(count * args.scale)), max(10, round(steps * args.scale)), channels

    print(torch.cuda.get_device_name(device) if device.type == "cuda" else f"{device}, not a GPU")
    check(device, args.backend, *sized((32, 100, 1))[:2])
    time_cells(device, args.backend, sized, max(8, round(LANDMARKS * args.scale)))
    time_classifiers(device, args.backend, sized)


if __name__ == "__main__":
    main()
