import gzip
import io
import shutil
import zipfile

import numpy as np
import pandas as pd
import pytest

from mask_torch.io.base import limits
from mask_torch.io.parts import sources
from tests.io.helpers import read, read_text, values, write_all


@pytest.mark.parametrize("suffix", [".csv", ".ts", ".jsonl", ".npy", ".xlsx", ".parquet"])
def test_a_huge_file_is_refused_unread(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(limits, "MAX_BYTES", 100)
    with pytest.raises(ValueError, match="the limit for one file"):
        read_text(tmp_path, b"\xff" * 101, f"data{suffix}")


@pytest.mark.parametrize("suffix", [".xlsx", ".npz"])
def test_the_limit_applies_to_what_an_archive_unpacks_to(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(limits, "MAX_BYTES", 10_000)
    with zipfile.ZipFile(tmp_path / f"a{suffix}", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("x.npy", bytes(10_001))
    with pytest.raises(ValueError, match="the limit for one file"):
        read(tmp_path / f"a{suffix}")


def test_an_array_header_that_promises_terabytes(tmp_path):
    header = io.BytesIO()
    shape = {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**6)}
    np.lib.format.write_array_header_1_0(header, shape)
    with pytest.raises(ValueError, match="cut short"):
        read_text(tmp_path, header.getvalue(), "a.npy")


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.ts", "@data\n" + "1," * 1_000 + "1", "1,001 steps, and the limit is"),
        ("a.ts", "@data\n" + "1:" * 20_000 + "1", "20,001 channels, and the limit is"),
        ("a.csv", "0.5," * 100_000 + "1", "100,001 cells, and the limit is"),
        ("a.csv", "x\n" + "1\n" * 1_001, "1,001 steps, and the limit is"),
        ("a.jsonl", "[[" + "1.0," * 20_000 + "1.0]]", "20,001 channels, and the limit is"),
    ],
    ids=lambda value: value[:12],
)
def test_length_and_channel_limits(tmp_path, monkeypatch, name, text, message):
    monkeypatch.setattr(limits, "MAX_STEPS", 1_000)
    with pytest.raises(ValueError, match=message):
        read_text(tmp_path, text, name)


def test_an_endless_line(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_LINE", 50)
    with pytest.raises(ValueError, match="a line exceeds the limit"):
        read_text(tmp_path, "1," * 30)


def test_lines_are_counted_before_any_is_parsed(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_ROWS", 100)
    with pytest.raises(ValueError, match="more lines than the limit"):
        read_text(tmp_path, gzip.compress(b"x\n" + b"oops\n" * 100), "a.csv.gz")


@pytest.mark.parametrize("write", ["to_parquet", "to_feather"])
def test_rows_are_counted_before_any_is_read(tmp_path, monkeypatch, write):
    pytest.importorskip("pyarrow")
    monkeypatch.setattr(limits, "MAX_ROWS", 100)
    getattr(pd.DataFrame({"x": np.zeros(101)}), write)(path := tmp_path / f"a.{write[3:]}")
    with pytest.raises(ValueError, match="more rows than the limit"):
        read(path)


def test_a_dataset_that_only_declares_its_steps(tmp_path):
    with pytest.importorskip("h5py").File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("x", (400_000_000,), "f8")
    with pytest.raises(ValueError, match="400,000,000 steps, and the limit is"):
        read(tmp_path / "a.h5")


@pytest.mark.parametrize("kind", ["zip", "gztar"])
def test_large_members_are_read_as_they_unpack(tmp_path, monkeypatch, kind):
    monkeypatch.setattr(sources, "_HELD", 1)
    write_all(tmp_path / "in", {"a.csv": "x\n1\n2", "b.csv": "x\n3\n4\n5"})
    data = read(shutil.make_archive(tmp_path / "a", kind, tmp_path / "in"))
    assert values(data) == [[1, 2], [3, 4, 5]]
