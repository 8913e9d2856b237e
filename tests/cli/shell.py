"""Run commands in a folder of small tables."""

import io
import shlex

import numpy as np
import pandas as pd

from mask_torch.cli import main

QUICK = "--no-multiscale"  # a kernel of one view, where the kernel is not what is tested


class Shell:
    def __init__(self, capsys):
        self.capsys, self.out, self.err = capsys, "", ""

    def __call__(self, line, status=0):
        found = main(shlex.split(line))
        self.out, self.err = self.capsys.readouterr()
        assert found == status, self.err
        return self

    def table(self):
        return read_table(io.StringIO(self.out))

    def error(self):
        return self.err.split("mask-torch: error: ")[1]


def read_table(source):
    return pd.read_csv(source, dtype={"id": str, "label": str, "group": str})


def write_long(path, sequences, **facts):
    """A row for each step. Each fact has one value a sequence."""
    frames = []
    for i, x in enumerate(sequences):
        channels = {f"x{j}": column for j, column in enumerate(np.reshape(x, (len(x), -1)).T)}
        own = {"id": f"s{i}", "time": np.arange(len(x))} | {n: v[i] for n, v in facts.items()}
        frames.append(pd.DataFrame(own | channels))
    pd.concat(frames).to_csv(path, index=False)
