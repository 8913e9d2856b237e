"""Whole processes on 50 short sequences, as ratios to `python -c "import torch"`.

python -m experiments.startup [--repeats 5] [--baseline CHECKOUT]

A first run has an empty Numba cache. Python's bytecode is cached, as it is after an installation.
`--baseline` names the checkout of another version, which is then timed too.
"""

import argparse
import os
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory, mkdtemp

from mask_torch import make_ode_sequences

IMPORT = "import torch"


def run(arguments: Sequence[str], checkout: Path, folder: str, cache: str) -> tuple[float, float]:
    """The wall time and the processor time of one Python process. Windows reports no latter."""
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
    environment |= {"PYTHONPATH": str(checkout), "NUMBA_CACHE_DIR": cache}
    environment["PYTHONPYCACHEPREFIX"] = os.path.join(folder, "bytecode")
    start, before = time.perf_counter(), sum(os.times()[2:4])
    command = [sys.executable, *arguments]
    subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True)
    return time.perf_counter() - start, sum(os.times()[2:4]) - before


def write_table(path: Path) -> None:
    sequences, labels = make_ode_sequences(25, random_state=0)
    rows = [
        f"s{i},{t},class {labels[i]},{value}"
        for i, steps in enumerate(sequences)
        for t, value in enumerate(steps.ravel())
    ]
    path.write_text("\n".join(["id,time,label,x", *rows]))


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=5, help="of each process (default: 5)")
    parser.add_argument("--baseline", type=Path, metavar="CHECKOUT")
    args = parser.parse_args(argv)
    checkouts = {"": Path(__file__).parents[1]}
    if args.baseline:
        checkouts[", baseline"] = args.baseline.resolve()
    times = defaultdict(list)
    with TemporaryDirectory() as folder:
        write_table(Path(folder, "data.csv"))
        embed = ["-m", "mask_torch", "embed", "data.csv", "-o", "map.csv"]
        jobs = {IMPORT: (["-c", IMPORT], checkouts[""], folder)}
        for name, checkout in checkouts.items():
            cache = mkdtemp(dir=folder)
            model = os.path.join(cache, "map.mask")
            apply = ["-m", "mask_torch", "apply", model, "data.csv", "-o", "map.csv"]
            for arguments in ([*embed, "--save", model], apply):
                run(arguments, checkout, folder, cache)
            jobs[f"embed{name}"] = embed, checkout, cache
            jobs[f"embed, first run{name}"] = embed, checkout, ""
            jobs[f"apply{name}"] = apply, checkout, cache
        for _ in range(args.repeats):  # in turn, so that a slow spell slows all alike
            for name, (arguments, checkout, cache) in jobs.items():
                times[name].append(run(arguments, checkout, folder, cache or mkdtemp(dir=folder)))
    medians = {name: [*map(median, zip(*each, strict=True))] for name, each in times.items()}
    print("| process | wall, s | ratio | processor, s | ratio |\n" + "| --- " * 5 + "|")
    for name, own in medians.items():
        pairs = zip(own, medians[IMPORT], strict=True)
        print(f"| {name} |", *(f"{t:.2f} | {t / (unit or 1):.2f} |" for t, unit in pairs))


if __name__ == "__main__":
    main()
