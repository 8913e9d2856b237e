"""Score every method on each set of FOLDER/NAME/NAME_TRAIN.ts and NAME_TEST.ts."""

import argparse
import csv
import sys
from functools import partial
from pathlib import Path

import numpy as np

from experiments.accuracy.cache import peer_scores
from experiments.accuracy.gak import check_against_tslearn
from experiments.accuracy.ours import KERNELS, kernel_matrix, own_scores, save_gallery
from experiments.accuracy.peers import PEERS, Sequences, gak_bandwidth, standardized
from experiments.accuracy.sets import read_set
from experiments.timing import best_time, print_header, print_row

SCORES = ("neighbour", "map2d", "ari", "test")
STRESS = ("AllGestureWiimoteX", "PLAID", "PenDigits")  # hours for the peers: see experiments.scale
TIMED = 128  # sequences of each set

Results = dict[str, dict[str, dict[str, float]]]  # by method, set and score


def main() -> None:
    parser = argparse.ArgumentParser("python -m experiments.accuracy", description=__doc__)
    add = parser.add_argument
    add("folder", type=Path)
    add("--sets", nargs="+", help=f"(default: all but {', '.join(STRESS)})")
    add("--methods", nargs="+", choices=[*KERNELS, *PEERS], default=[*KERNELS, *PEERS])
    add("--only", choices=("scores", "times"))
    add("-o", "--output", type=Path, default=Path("results/accuracy"), help="also holds the cache")
    args = parser.parse_args()
    found = sorted(path.parent.name for path in args.folder.glob("*/*_TRAIN.ts"))
    names = args.sets or [name for name in found if name not in STRESS]
    if not names:
        parser.error(f"{args.folder} holds no NAME/NAME_TRAIN.ts")
    sets = {name: read_set(args.folder, name) for name in names}
    args.output.mkdir(parents=True, exist_ok=True)
    if args.only != "times":
        report(score(sets, args.methods, args.output), args.output / "scores.csv")
    if args.only != "scores":
        time_methods([X for X, _, _ in sets.values()], args.methods)


def score(
    sets: dict[str, tuple[Sequences, np.ndarray, int]], methods: list[str], output: Path
) -> Results:
    results: Results = {method: {} for method in methods}
    maps = {}
    for name, data in sets.items():
        for method in methods:
            print(name, method, file=sys.stderr)
            if method in PEERS:
                results[method][name] = peer_scores(output / "cache", method, *data)
            else:
                results[method][name], points = own_scores(KERNELS[method], *data)
                if method == "default":
                    maps[name] = points, data[1]
    if maps:
        save_gallery(output / "gallery.png", maps)
    return results


def report(results: Results, path: Path) -> None:
    print_header("Means", "method", *SCORES)
    for method, sets in results.items():
        print_row(method, *(f"{np.mean([s[key] for s in sets.values()]):.3f}" for key in SCORES))
    for key in SCORES:
        print_header(key, "set", *results)
        for name in next(iter(results.values())):
            values = [round(sets[name][key], 3) for sets in results.values()]
            print_row(name, *(f"**{v:.3f}**" if v == max(values) else f"{v:.3f}" for v in values))
    with path.open("w", newline="") as stream:
        writer = csv.writer(stream, lineterminator="\n")
        writer.writerow(["set", "method", *SCORES])
        for method, sets in results.items():
            for name, scores in sets.items():
                writer.writerow([name, method, *(f"{scores[key]:.3f}" for key in SCORES)])


def time_methods(sets: list[Sequences], methods: list[str]) -> None:
    samples = [X[:: -(-len(X) // TIMED)] for X in sets]
    if "gak" in methods:
        for sample in samples:
            few = standardized([x[:40] for x in sample[:4]], [])[0]
            check_against_tslearn(few, gak_bandwidth(few))
    seconds = {}
    for method in methods:
        matrix = (
            PEERS[method].matrix if method in PEERS else partial(kernel_matrix, KERNELS[method])
        )
        seconds[method] = 0.0
        for sample in samples:
            matrix(sample[:4], [])  # compiles
            seconds[method] += best_time(partial(matrix, sample, []), 3, 1.0).seconds
    title = f"The matrix of up to {TIMED} sequences of each set, summed over the sets"
    print_header(title, "method", "seconds", f"relative to {methods[0]}")
    for method, total in seconds.items():
        print_row(method, f"{total:.2f}", f"{total / seconds[methods[0]]:.2f}")


if __name__ == "__main__":
    main()
