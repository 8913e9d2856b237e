"""The columns that follow the results, and what a command imports on its way."""

import csv
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from mask_torch.cli import main
from mask_torch.cli.outputs import write_table
from mask_torch.sequences.data import SequenceData

EMBED = "embed log.csv --method pca --no-certify --no-multiscale -o out.csv"


@pytest.fixture(autouse=True)
def log(tmp_path, monkeypatch):
    """Three machines, with a reading a day for ten days."""
    monkeypatch.chdir(tmp_path)
    days = np.tile(pd.date_range("2024-03-01", periods=10), 3)
    values = np.random.default_rng(0).normal(size=30)
    table = pd.DataFrame({"id": np.repeat(["a", "=b", "c"], 10), "date": days, "x": values})
    table.to_csv("log.csv", index=False)


def rows():
    with open("out.csv", encoding="utf-8", newline="") as stream:
        return list(csv.DictReader(stream))


def test_whole_sequences_get_no_further_columns():
    assert main(EMBED.split()) == 0
    assert list(rows()[0]) == ["id", "dim1", "dim2"]


def test_the_columns_of_a_table_of_labels_reach_the_results(tmp_path):
    (tmp_path / "y.csv").write_text("id,label,site\nc,u,007\na,v,North\n=b,u,South")
    assert main(f"{EMBED} --labels y.csv".split()) == 0
    assert [row["site"] for row in rows()] == ["North", "South", "007"]


def test_pieces_say_where_they_were_cut():
    assert main(f"{EMBED} --cut 4 --stride 3".split()) == 0
    assert list(rows()[0]) == ["id", "dim1", "dim2", "group", "start", "end"]
    assert [(row["group"], row["start"], row["end"]) for row in rows()[2:4]] == [
        ("a", "2024-03-07", "2024-03-10"),
        ("'=b", "2024-03-01", "2024-03-04"),
    ]


@pytest.mark.parametrize(
    ("times", "start", "end"),
    [(np.arange(2), "0", "1"), (np.array([500, 90_000], "timedelta64[ms]"), "0.5", "90")],
)
def test_even_one_piece_has_its_times(times, start, end):
    piece = SequenceData([np.ones((2, 1))], ["a@0"], None, ["x"], groups=["a"], times=[times])
    write_table("out.csv", piece, {"cluster": [0]}, all_facts=True)
    assert rows() == [{"id": "a@0", "cluster": "0", "group": "a", "start": start, "end": end}]


@pytest.mark.slow
def test_embed_imports_only_what_it_uses():
    code = f"""
import sys
from mask_torch.cli import main

def run(options, status, *unused):
    assert main("{EMBED} ".split() + options.split()) == status
    assert not (found := [name for name in unused if name in sys.modules]), (options, found)

run("--channels absent", 2, "torch", "sklearn", "numba")
run("--backend torch", 0, "matplotlib", "plotly", "mask_torch.storage.models")
run("--backend torch --plot map.html", 0, "matplotlib.axes", "openTSNE", "transformers")
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
