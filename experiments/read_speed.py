"""Time `read_sequences` on large CSV files, as a ratio to pandas doing the same in the same run.

python -m experiments.read_speed [--rows 10000000] [--repeats 1]

It needs pyarrow, to write the files.
"""

import argparse
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow
from pyarrow.csv import WriteOptions, write_csv

from mask_torch.io.read import read_sequences

STEPS, VARIABLES = 100, ["force", "torque", "speed", "heat", "flow"]
Reader = Callable[[Path], object]
read_tall = partial(read_sequences, variable="kind", value="value")


def tall_table(rows: int) -> pd.DataFrame:
    """A row for each id, time and variable."""
    step, variable = np.divmod(np.arange(rows, dtype=np.int64), len(VARIABLES))
    sequence, step = np.divmod(step, STEPS)
    return pd.DataFrame(
        {
            "id": names(sequence),
            "time": step,
            "kind": pd.Categorical.from_codes(variable, VARIABLES),
            "value": np.random.default_rng(0).normal(size=rows).round(5),
        }
    )


def long_table(rows: int) -> pd.DataFrame:
    """A row for each id and time, with a label and three channels."""
    rng = np.random.default_rng(0)
    sequence, step = np.divmod(np.arange(rows, dtype=np.int64), STEPS)
    return pd.DataFrame(
        {
            "id": names(sequence),
            "time": step,
            "label": pd.Categorical.from_codes(sequence % 3, ["walk", "run", "sit"]),
            **{name: rng.normal(size=rows).round(5) for name in "xyz"},
        }
    )


def names(sequence: np.ndarray) -> pd.Categorical:
    return pd.Categorical.from_codes(sequence, [f"run{i:06}" for i in range(sequence[-1] + 1)])


def read_and_pivot(path: Path) -> pd.DataFrame:
    return pd.read_csv(path).pivot(index=["id", "time"], columns="kind", values="value")


def cases(rows: int) -> Iterator[tuple[str, pd.DataFrame, Reader, Reader]]:
    """A name, the table, the peer and our reader."""
    yield "tall", tall_table(rows), read_and_pivot, read_tall
    shuffled = tall_table(rows // 10).sample(frac=1, random_state=0)
    yield "tall, rows shuffled", shuffled, read_and_pivot, read_tall
    frame = long_table(rows // 10)
    yield "long", frame, pd.read_csv, read_sequences
    yield "long, rows shuffled", frame.sample(frac=1, random_state=0), pd.read_csv, read_sequences
    instants = np.datetime64("2024-01-01T00:00:00") + np.arange(len(frame), dtype=np.int64)
    stamped = frame.assign(time=instants.astype(str))
    yield "long, a distinct ISO time a row", stamped, pd.read_csv, read_sequences


def read_and_pivot_each(folder: Path) -> list[pd.DataFrame]:
    frames = map(pd.read_csv, sorted(folder.iterdir()))
    return [frame.pivot(index="time", columns="kind", values="value") for frame in frames]


def report(name: str, rows: int, path: Path, readers: list[Reader], repeats: int) -> None:
    peer, ours = np.min([[seconds(read, path) for read in readers] for _ in range(repeats)], axis=0)
    size = sum(file.stat().st_size for file in (path.iterdir() if path.is_dir() else [path])) / 1e6
    cells = f"{name} | {rows:,} | {size:.0f} | {peer:.2f} | {ours:.2f} | {ours / peer:.2f}"
    print(f"| {cells} |", flush=True)


def seconds(read: Reader, path: Path) -> float:
    start = time.process_time()
    read(path)
    return time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000, help="the others have a tenth")
    parser.add_argument("--repeats", type=int, default=1)
    args = parser.parse_args()
    print(f"pandas {pd.__version__}, CPU time, best of {args.repeats}\n")
    print("| table | rows | MB | pandas (s) | read_sequences (s) | ratio |\n|" + " --- |" * 6)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        for name, frame, *readers in cases(args.rows):
            # Several times quicker than `to_csv`, which would take most of the run.
            table = pyarrow.Table.from_pandas(frame, preserve_index=False, nthreads=1)
            write_csv(table, path, WriteOptions(quoting_style="none"))
            report(name, len(frame), path, readers, args.repeats)
        path.unlink()
        frame = tall_table(args.rows // 5)
        for own, rows in frame.groupby("id", observed=True):
            rows.drop(columns="id").to_csv(Path(folder, f"{own}.csv"), index=False)
        readers = [read_and_pivot_each, read_tall]
        report("tall, a file a sequence", len(frame), Path(folder), readers, args.repeats)


if __name__ == "__main__":
    main()
