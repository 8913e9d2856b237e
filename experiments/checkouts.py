"""This checkout beside another, such as an earlier release, on two cores.

    git worktree add ../earlier 5bc4b23
    python -m experiments.checkouts ../earlier DATA/ucr [--count 1000000]

Each job runs in a process of its own, which imports `mask_torch` from one checkout or the other.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from experiments.timing import print_header, print_row

HERE = Path(__file__).parents[1]

_PROGRAM = """
import resource, sys
import mask_torch as mt
from experiments.scale import waves
from experiments.timing import best_time, random_sequences, use_threads
use_threads(2)
exact = {{"views": ("level", "shape"), "step_landmarks": None}}
kernel = mt.SequenceKernel(**exact if "views" in mt.SequenceKernel().get_params() else {{}})
X = {data}
job = lambda X: {job}
job(X[:100])
print(best_time(lambda: job(X), budget=6).seconds, resource.getrusage(0).ru_maxrss * 1024 / 1e9)
"""
_MEDIUM = "random_sequences(400, 80, 120)"
_JOBS = {
    "`RNTK`, 400 sequences of about 100 steps": (_MEDIUM, "mt.RNTK()(X)"),
    "exact level and shape: PCA of those": (_MEDIUM, "mt.RNTKPCA(kernel=kernel).fit_transform(X)"),
    "exact level and shape: classifier, 1,000 of 7 to 29 steps": (
        "random_sequences(1000, 7, 29, 12)",
        "mt.RNTKClassifier(kernel=kernel).fit(X, [len(x) % 3 for x in X]).predict(X)",
    ),
}


def run(checkout: Path, *arguments: str) -> tuple[float, str]:
    """The seconds of a whole Python process, and its output."""
    start, paths = time.perf_counter(), {"PYTHONPATH": str(checkout)}
    with tempfile.TemporaryDirectory() as folder:
        done = subprocess.run(
            [sys.executable, *arguments],
            cwd=folder,
            env=os.environ | paths,
            check=True,
            capture_output=True,
            text=True,
        )
    return time.perf_counter() - start, done.stdout


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path)
    parser.add_argument("data", type=Path, help="holds GunPoint/")
    parser.add_argument("--count", type=int, default=1_000_000)
    args = parser.parse_args()
    checkouts = HERE, args.other.resolve()
    columns = "seconds", "the other's", "ratio", "peak GB", "the other's"
    print_header("This checkout beside the other", "job", *columns)

    files = map(str, sorted(args.data.resolve().glob("GunPoint/*.ts")))
    embed = "-c", "from mask_torch.cli import main; main()", "embed", *files
    for title, flags in [
        ("`mask-torch embed` of GunPoint, a whole process", []),
        ("the same with `--no-certify`", ["--no-certify"]),
    ]:
        rounds = [[run(checkout, *embed, *flags)[0] for checkout in checkouts] for _ in range(3)]
        ours, theirs = map(min, zip(*rounds, strict=True))
        print_row(title, *(f"{v:.2f}" for v in (ours, theirs, ours / theirs)), "", "")

    many = f"waves({args.count})[0]", "mt.RNTKPCA().fit_transform(X)"
    for title, (data, job) in (
        _JOBS | {f"`RNTKPCA()`, {args.count:,} of 16 to 32 steps": many}
    ).items():
        program = _PROGRAM.format(data=data, job=job)
        (ours, peak), (theirs, their_peak) = (
            map(float, run(checkout, "-c", program)[1].split()) for checkout in checkouts
        )
        print_row(title, *(f"{v:.2f}" for v in (ours, theirs, ours / theirs, peak, their_peak)))


if __name__ == "__main__":
    main()
