"""Time and peak memory of the empirical NTK, beside ways that form the Jacobian.

python -m experiments.empirical_speed [--widths 1024 4096] [--jacrev-up-to 1024]
"""

import argparse
import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import numpy as np
import torch
from torch import Tensor
from torch.func import functional_call, jacrev

from validation import Architecture, ElmanNetwork, empirical_kernel

SEQUENCES, STEPS = 32, 30


def by_jacrev(network: ElmanNetwork, sequences: list[Tensor], together: bool) -> Tensor:
    """The usual recipe. It runs on the whole batch, or on one sequence at a time."""
    parameters = {name: value.detach() for name, value in network.named_parameters()}

    def jacobian(batch: list[Tensor]) -> dict[str, Tensor]:
        return jacrev(lambda p: functional_call(network, p, (batch,))[:, 0])(parameters)

    parts = [jacobian(sequences)] if together else [jacobian([steps]) for steps in sequences]
    blocks = (torch.cat([part[name] for part in parts]).flatten(1) for name in parameters)
    return torch.stack([block @ block.T for block in blocks]).sum(0)


METHODS: dict[str, Callable[[ElmanNetwork, list[Tensor]], Tensor]] = {
    "empirical_kernel": empirical_kernel,
    "jacrev, whole batch": partial(by_jacrev, together=True),
    "jacrev, one sequence at a time": partial(by_jacrev, together=False),
}


def measure(method: str, width: int, repeats: int) -> tuple[float, float, np.ndarray]:
    """The best time in seconds, the peak memory of the whole process in GB, and the kernel."""
    generator = torch.Generator().manual_seed(0)
    sequences = list(torch.randn(SEQUENCES, STEPS, 1, generator=generator))
    METHODS[method](ElmanNetwork(Architecture(), channels=1, width=8), sequences)
    network = ElmanNetwork(Architecture(), channels=1, width=width)
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        gram = METHODS[method](network, sequences)
        times.append(time.perf_counter() - start)
    unit = 1 if sys.platform == "darwin" else 1024
    return min(times), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9, gram.numpy()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--widths", type=int, nargs="+", default=[1024, 4096])
    parser.add_argument(
        "--jacrev-up-to", type=int, default=1024, help="at 4096 the Jacobian alone takes 2.1 GB"
    )
    parser.add_argument("--repeats", type=int, default=2)
    args = parser.parse_args()
    print("| width | method | seconds | ratio | peak GB | difference |\n" + "| --- " * 6 + "|")
    for width in args.widths:
        results = []
        for method in METHODS if width <= args.jacrev_up_to else ["empirical_kernel"]:
            with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
                results.append(fresh.submit(measure, method, width, args.repeats).result())
            (seconds, memory, gram), (fastest, _, reference) = results[-1], results[0]
            difference = np.abs(gram - reference).max() / reference.max()
            print(
                f"| {width:,} | {method} | {seconds:.2f} | {seconds / fastest:.1f} "
                f"| {memory:.2f} | {difference:.0e} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
