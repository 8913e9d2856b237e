"""Time `read_sequences` on a long CSV file, as a ratio to `pandas.read_csv` alone.

python -m experiments.read_speed [--rows 5000000] [--repeats 1]

It needs pyarrow, to write the files.
"""

import argparse
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow
from pyarrow.csv import WriteOptions, write_csv

from mask_torch.io.read import read_sequences

STEPS = 100


def tables(rows: int) -> Iterator[tuple[str, pd.DataFrame]]:
    """Sequences of 100 steps and three channels, with text ids and labels."""
    rng = np.random.default_rng(0)
    sequence, step = np.divmod(np.arange(rows), STEPS)
    ids = [f"run{i:06}" for i in range(sequence[-1] + 1)]
    frame = pd.DataFrame(
        {
            "id": pd.Categorical.from_codes(sequence, ids),
            "time": step,
            "label": pd.Categorical.from_codes(sequence % 3, ["walk", "run", "sit"]),
            **{name: rng.normal(size=rows).round(5) for name in "xyz"},
        }
    )
    yield "rows in order", frame
    yield "rows shuffled", frame.sample(frac=1, random_state=0)
    instants = np.datetime64("2024-01-01T00:00:00") + np.arange(rows)
    yield "a distinct ISO time on every row", frame.assign(time=instants.astype(str))


def seconds(read: Callable[[Path], object], path: Path) -> float:
    start = time.process_time()
    read(path)
    return time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--repeats", type=int, default=1)
    args = parser.parse_args()
    print(f"{args.rows:,} rows, pandas {pd.__version__}, CPU time, best of {args.repeats}\n")
    print("| file | MB | read_csv (s) | read_sequences (s) | ratio |\n|" + " --- |" * 5)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "long.csv")
        for name, frame in tables(args.rows):
            # Several times quicker than `to_csv`, which would take most of the run.
            table = pyarrow.Table.from_pandas(frame, preserve_index=False, nthreads=1)
            write_csv(table, path, WriteOptions(quoting_style="none"))
            pairs = [
                (seconds(pd.read_csv, path), seconds(read_sequences, path))
                for _ in range(args.repeats)
            ]
            peer, ours = np.min(pairs, axis=0)
            size = path.stat().st_size / 1e6
            print(f"| {name} | {size:.0f} | {peer:.2f} | {ours:.2f} | {ours / peer:.2f} |")


if __name__ == "__main__":
    main()
