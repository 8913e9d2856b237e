"""Score methods on each set of FOLDER/NAME/NAME_TRAIN.ts and NAME_TEST.ts.

The scores go to scores.csv in the output folder, and replace that file's rows for the same method
and set. The tables cover the whole file, so compare times only if one run made all its rows.
"""

import argparse
import sys
from pathlib import Path

import pandas as pd

from experiments.accuracy import report
from experiments.accuracy.methods import METHODS
from experiments.accuracy.sets import read_set, set_names


def main() -> None:
    parser = argparse.ArgumentParser("python -m experiments.accuracy", description=__doc__)
    add = parser.add_argument
    add("folder", type=Path)
    add("--sets", nargs="+")
    add("--methods", nargs="*", choices=METHODS, default=list(METHODS))
    add("-o", "--output", type=Path, default=Path("results/accuracy"))
    args = parser.parse_args()
    if not (names := set_names(args.folder)):
        parser.error(f"{args.folder} holds no NAME/NAME_TRAIN.ts")
    args.output.mkdir(parents=True, exist_ok=True)
    path, index = args.output / "scores.csv", ["method", "set"]
    rows = pd.read_csv(path).to_dict("records") if path.exists() else []

    for method in args.methods:
        METHODS[method].warm_up()
    for name in args.sets or names:
        print(name, file=sys.stderr)
        data = read_set(args.folder, name)
        for method in args.methods:
            rows.append({"method": method, "set": name, **METHODS[method].scores(*data)})
        results = pd.DataFrame(rows).drop_duplicates(index, keep="last").set_index(index)
        results.to_csv(path, float_format="%.4f")

    report.print_tables(results, names)
    if {("MiniRocket", name) for name in names} <= set(results.index):
        report.save_figure(results, names, args.output / "accuracy.png")


if __name__ == "__main__":
    main()
