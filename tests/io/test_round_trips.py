"""What is written comes back exactly, in every format."""

import json
import tempfile
import unicodedata
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from mask_torch.io.frames import from_frame
from tests.io.helpers import labels, read

TEXTS = st.sampled_from(["007", "1.0", "NA", "null", "=1+1", 'a"b', "a;b,c", "id"]) | st.text(
    st.characters(exclude_categories=("C", "Zl", "Zp")), min_size=1, max_size=6
).map(lambda text: unicodedata.normalize("NFC", text).strip() or "x")
NUMBERS = st.floats(allow_nan=False, allow_infinity=False)


@st.composite
def examples(draw, most_channels=3, numbers=NUMBERS):
    ids = draw(st.lists(TEXTS, min_size=2, max_size=5, unique=True))
    width = draw(st.integers(1, most_channels))
    lengths = [draw(st.integers(2 if i == 0 else 1, 6)) for i in range(len(ids))]
    sequences = [draw(arrays(float, (length, width), elements=numbers)) for length in lengths]
    return sequences, ids, [draw(TEXTS) for _ in ids]


def long_frame(sequences, ids, names):
    rows = [
        {"id": name, "time": t, "label": label} | dict(zip("xyz", step, strict=False))
        for sequence, name, label in zip(sequences, ids, names, strict=True)
        for t, step in enumerate(sequence.tolist())
    ]
    # Interleaved and backwards in time, but with the ids still first met in order.
    frame = pd.DataFrame(rows)
    back = frame.groupby("id").cumcount(ascending=False)
    return frame.iloc[np.argsort(back.to_numpy(), kind="stable")].reset_index(drop=True)


def wide_frame(sequences, ids, names):
    steps = pd.DataFrame([s[:, 0].tolist() for s in sequences]).add_prefix("t")
    return pd.concat([pd.DataFrame({"id": ids, "label": names}), steps], axis=1)


def padded(sequences):
    most = max(map(len, sequences))
    return np.stack(
        [np.pad(s, ((0, most - len(s)), (0, 0)), constant_values=np.nan) for s in sequences]
    )


def check(name, write, sequences, ids=None, names=None):
    with tempfile.TemporaryDirectory() as folder:
        write(Path(folder, name))
        compare(read(Path(folder, name)), sequences, ids, names)


def compare(data, sequences, ids, names):
    assert [s.tolist() for s in data.sequences] == [s.tolist() for s in sequences]
    assert all(s.dtype == np.float64 and s.flags.c_contiguous for s in data.sequences)
    assert ids is None or data.ids == ids
    assert labels(data) == names


TABLES = {
    "a.csv": lambda frame, path: frame.to_csv(path, index=False),
    "a.tsv": lambda frame, path: frame.to_csv(path, index=False, sep="\t"),
    "german.csv": lambda frame, path: frame.to_csv(
        path, index=False, sep=";", decimal=",", encoding="utf-8-sig", lineterminator="\r\n"
    ),
    "a.parquet": lambda frame, path: frame.to_parquet(path),
    "a.jsonl": lambda frame, path: path.write_text(
        "\n".join(map(json.dumps, frame.to_dict("records")))
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", TABLES)
@given(examples())
def test_long_tables(name, example):
    check(name, lambda path: TABLES[name](long_frame(*example), path), *example)


@pytest.mark.slow
@pytest.mark.parametrize("name", TABLES)
@given(examples(most_channels=1))
def test_wide_tables(name, example):
    check(name, lambda path: TABLES[name](wide_frame(*example), path), *example)


@pytest.mark.slow
@pytest.mark.parametrize("shape", [long_frame, wide_frame])
@given(examples(1, st.integers(-(10**9), 10**9).map(lambda n: n / 8)))  # Excel keeps 15 digits
def test_workbooks(shape, example):
    def write(path):
        with pd.ExcelWriter(path, engine="openpyxl") as writer:
            shape(*example).to_excel(writer, index=False)
            for row in writer.book.active:
                for cell in row:
                    cell.data_type = cell.data_type.replace("f", "s")  # "=1+1" typed as text

    check("a.xlsx", write, *example)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::UserWarning")
@given(examples())
def test_frames(example):
    frame = long_frame(*example)
    compare(from_frame(frame), *example)
    compare(from_frame(pl.DataFrame(frame.to_dict("list"))), *example)


@given(examples(), st.booleans())
def test_ts(example, stamps):
    def channel(values):
        return ",".join(f"({t},{v!r})" if stamps else repr(v) for t, v in enumerate(values))

    sequences = example[0]
    rows = [":".join([*map(channel, s.T.tolist()), f"0{i}"]) for i, s in enumerate(sequences)]
    text = "\n".join([f"@timeStamps {stamps}", "@classLabel true", "@data", *rows])
    names = [f"0{i}" for i in range(len(rows))]
    check("a.ts", lambda path: path.write_text(text), sequences, names=names)


@given(examples(most_channels=1), st.sampled_from(["\t", "  ", ","]))
def test_ucr_text(example, sep):
    table = padded(example[0])[:, :, 0].tolist()
    text = "\n".join(sep.join(map(repr, [-i, *row])) for i, row in enumerate(table))
    names = [str(-i) for i in range(len(table))]
    check("a.txt", lambda path: path.write_text(text), example[0], names=names)


@given(examples())
def test_json_with_a_sequence_a_line(example):
    records = [
        {"id": name, "label": label, "values": sequence.tolist()}
        for sequence, name, label in zip(*example, strict=True)
    ]
    check("a.jsonl", lambda path: path.write_text("\n".join(map(json.dumps, records))), *example)


@given(examples())
def test_arrays(example):
    sequences, ids, names = example
    check("a.npy", lambda path: np.save(path, padded(sequences)), sequences)
    check("a.npz", lambda path: np.savez(path, *sequences), sequences)
    check("a.npz", lambda path: np.savez(path, X=padded(sequences), ids=ids, y=names), *example)


@given(examples(), st.booleans())
def test_folders(example, header):
    sequences = example[0]

    def write(folder):
        for i, sequence in enumerate(sequences):
            (folder / f"0{i}").mkdir(parents=True)
            frame = pd.DataFrame(sequence, columns=list("xyz")[: sequence.shape[1]])
            frame.to_csv(folder / f"0{i}" / "a.csv", index=False, header=header)

    names = [f"0{i}" for i in range(len(sequences))]
    check("folder", write, sequences, [f"{name}/a.csv" for name in names], names)
