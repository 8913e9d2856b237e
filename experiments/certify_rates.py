"""How often `certify` passes the right kernel and fails each wrong one, and how long it takes.

python -m experiments.certify_rates [FILE...] [--paper] [--seeds 200]
python -m experiments.certify_rates [FILE...] --architectures
python -m experiments.certify_rates --time

Without files the sequences are the paper's synthetic ones. A seed draws the crops and the
networks, and all kernels are judged on that seed's draws, as separate calls would judge them.
"""

import argparse
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import product
from statistics import median
from typing import Any

import numpy as np
from tqdm import tqdm

from experiments.wrong_kernels import neighbours, wrong_kernels
from mask_torch import RNTK, make_ode_sequences, read_sequences
from validation import certify
from validation.certificate import Trial

VERDICTS = ("pass", "inconclusive", "fail")


def verdicts(build: Any, sequences: Sequence[Any], seeds: int) -> dict[str, dict[bool, Counter]]:
    """Counts of each verdict, by the kernel's name and then by `normalize`."""
    counts: dict[str, dict[bool, Counter]] = defaultdict(lambda: defaultdict(Counter))
    for seed in tqdm(range(seeds), disable=None):
        trial = Trial(build(), sequences, seed)
        for normalize in (False, True):
            right = build(normalize=normalize)
            for name, kernel in {"right": right, **wrong_kernels(right)}.items():
                counts[name][normalize][trial.judge(kernel).verdict] += 1
    return counts


def print_rates(counts: dict[str, dict[bool, Counter]]) -> None:
    print(f"Seeds that give {' / '.join(VERDICTS)}\n")
    print("| kernel | raw | normalised |\n| --- | --- | --- |")
    for name, row in counts.items():
        cells = [
            " / ".join(str(row[normalize][verdict]) for verdict in VERDICTS)
            if normalize in row
            else "same as right"
            for normalize in (False, True)
        ]
        print(f"| {name} | {' | '.join(cells)} |")


def print_architectures(sequences: Sequence[Any]) -> None:
    """Every combination of options, each on a seed of its own, and its five neighbours."""
    grid: dict[str, tuple[Any, ...]] = {
        "n_layers": (1, 2),
        "bidirectional": (False, True),
        "activation": ("relu", "erf"),
        "readout": ("mean", "sum", "last"),
        "kind": ("ntk", "nngp"),
    }
    columns = [*grid, "raw", "normalised", "neighbours that fail"]
    print(f"| {' | '.join(columns)} |\n" + "| --- " * len(columns) + "|")
    for seed, choices in enumerate(product(*grid.values())):
        settings = dict(zip(grid, choices, strict=True))
        kernel = RNTK(**settings)
        trial = Trial(kernel, sequences, seed)
        found = [trial.judge(k).verdict for k in (kernel, RNTK(**settings, normalize=True))]
        failed = [trial.judge(wrong).verdict == "fail" for wrong in neighbours(kernel).values()]
        cells = [*map(str, choices), *found, f"{sum(failed)} of {len(failed)}"]
        print(f"| {' | '.join(cells)} |", flush=True)


def print_times(sequences: Sequence[Any], seeds: int) -> None:
    print("| kernel | first call, s | median, s | slowest, s |\n" + "| --- " * 4 + "|")
    for name, kernel in {"default": RNTK(), "paper": RNTK.paper()}.items():
        times = []
        for seed in range(seeds + 1):
            start = time.perf_counter()
            certify(kernel, sequences, seed)
            times.append(time.perf_counter() - start)
        print(f"| {name} | {times[0]:.2f} | {median(times[1:]):.2f} | {max(times[1:]):.2f} |")


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*")
    parser.add_argument("--paper", action="store_true", help="the paper's settings")
    parser.add_argument("--time", action="store_true", help="time the right kernel instead")
    parser.add_argument("--architectures", action="store_true", help="all options instead")
    parser.add_argument("--seeds", type=int, help="default: 200, or 20 with --time")
    args = parser.parse_args(argv)
    sequences: list[np.ndarray] = [
        steps for file in args.files for steps in read_sequences(file).sequences
    ] or make_ode_sequences(random_state=0)[0]
    sequences = [steps.astype(np.float32) for steps in sequences]
    if args.time:
        print_times(sequences, args.seeds or 20)
    elif args.architectures:
        print_architectures(sequences)
    else:
        print_rates(verdicts(RNTK.paper if args.paper else RNTK, sequences, args.seeds or 200))


if __name__ == "__main__":
    main()
