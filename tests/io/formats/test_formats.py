"""Workbooks, Parquet, data frames, JSON Lines, arrays and folders."""

import datetime as dt
import os
import subprocess
import sys

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest

from mask_torch.io.base import libraries
from mask_torch.io.frames import from_frame
from tests.io.helpers import labels, read, read_text, values, write_all

COLUMNS = {
    "id": ["007", "b", "007"],
    "time": [dt.datetime(2024, 2, 1), dt.datetime(2024, 1, 1), dt.datetime(2024, 1, 2)],
    "label": [1, 2, 1],
    "x": [2.5, None, 1.0],
}
ROWS = [list(COLUMNS), *zip(*COLUMNS.values(), strict=True)]


def assert_is_the_example(data):
    assert (data.ids, labels(data), values(data)) == (["007", "b"], ["1", "2"], [[1, 2.5], [None]])


def workbook(folder, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(folder / "book.xlsx")
    return folder / "book.xlsx"


def test_a_workbook_with_a_title_a_margin_and_a_sheet_of_notes(tmp_path):
    rows = [[], ["Results 2024"], [], *([None, *row] for row in ROWS)]
    data = read(workbook(tmp_path, notes=[["Measured in", 2024]], data=rows))
    assert_is_the_example(data)
    assert "'notes'" in data.warnings[0]


def test_a_workbook_with_dashes_for_units_numbers_as_text_and_an_error(tmp_path):
    rows = [["id", "t1", "t2"], [None, "-", "-"], ["a", "0,5", "8,125"], ["b", 1, "#DIV/0!"]]
    data = read(workbook(tmp_path, data=rows))
    assert values(data) == [[0.5, 8.125], [1]]
    assert "row 4, column 3: an error" in data.warnings[0]


def test_several_tables_in_a_workbook(tmp_path):
    path = workbook(tmp_path, good=ROWS, bad=[["Title"], *ROWS, ["b", ROWS[1][1], 2, "high"]])
    with pytest.raises(ValueError, match=r"sheet 'bad': row 6.*'good', 'bad'.* --sheet"):
        read(path)
    assert_is_the_example(read(path, sheet="good"))
    with pytest.raises(ValueError, match="row 6, column 'x': 'high' is not a number"):
        read(path, sheet="bad")


@pytest.mark.parametrize(
    "convert",
    [
        lambda frame: frame,
        lambda frame: frame.set_index(["id", "time"]),
        lambda frame: frame.set_index("id", drop=False),
        lambda frame: frame.set_index("time").rename_axis(None),
        lambda frame: frame.set_axis([5, 5, 3]),
        lambda frame: frame.convert_dtypes(),
        lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
        lambda frame: frame.astype({"id": "category", "label": "category", "time": "category"}),
        lambda frame: frame.astype(object),
        lambda frame: frame.assign(time=frame.time.dt.tz_localize("Asia/Tokyo")),
        lambda frame: frame.assign(time=frame.time - frame.time.min()),
        lambda frame: frame.assign(time=frame.time.dt.to_period("D")),
        lambda frame: frame.assign(time=frame.time.dt.date),
    ],
)
def test_pandas_frames(convert):
    frame = convert(pd.DataFrame(COLUMNS))
    before = frame.copy()
    data = from_frame(frame)
    assert_is_the_example(data)
    data.sequences[0][:] = 0
    pd.testing.assert_frame_equal(frame, before)


def test_polars_frames():
    frame = pl.DataFrame(COLUMNS)
    assert_is_the_example(from_frame(frame))
    assert_is_the_example(from_frame(frame.cast({"id": pl.Categorical, "time": pl.Date}).lazy()))
    assert_is_the_example(from_frame(frame.rename({"id": "who"}), id="who"))
    with pytest.raises(ValueError, match="pandas or Polars DataFrame, not list"):
        from_frame([1, 2])


def test_frames_whose_cells_hold_lists(tmp_path):
    columns = {"id": ["a", "b"], "x": [[1.0, 2.0], [3.0]], "y": [[4, 5], [6]]}
    pd.DataFrame(columns).to_parquet(tmp_path / "lists.parquet")
    frames = (pd.DataFrame(columns), pl.DataFrame(columns))
    for data in (read(tmp_path / "lists.parquet"), *map(from_frame, frames)):
        assert (data.channels, values(data)) == (["x", "y"], [[[1, 2], [4, 5]], [[3], [6]]])


def test_an_absent_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(libraries, "find_spec", lambda module: None)
    for extra in ("xlsx", "parquet"):
        with pytest.raises(ValueError, match=rf"the extra \[{extra}\]: pip install"):
            read_text(tmp_path, "x", f"data.{extra}")


@pytest.mark.parametrize(
    ("name", "text", "options"),
    [
        ("a.jsonl", "[[1,4],[2,5]]\n\n[[3,6]]\n", {}),
        ("a.jsonl", "[[1,2],[4,5]]\n[[3],[6]]\n", {"channels_first": True}),
        ("a.jsonl", '{"series":[[1,4],[2,5]]}\n{"series":[[3,6]]}', {}),
        ("a.jsonl", '{"x":[2,1],"t":[9,8],"y":[5,4]}\n{"y":[6],"x":[3],"t":[0]}', {}),
        ("a.jsonl", '{"x":[1,2],"z":[0],"y":[4,5]}\n{"x":[3],"y":[6]}', {"ignore": "z"}),
        ("a.jsonl", '{"id":1,"x":1,"y":4}\n{"id":2,"x":3,"y":6}\n{"id":1,"x":2,"y":5}', {}),
        ("a.json", '[\n {"x":[1,2],"y":[4,5]},\n {"x":[3],"y":[6]}\n]', {}),
        ("a.json", '{"x":[1,2],"y":[4,5]}\n{"x":[3],"y":[6]}', {}),
    ],
)
def test_forms_of_json(tmp_path, name, text, options):
    assert values(read_text(tmp_path, text, name, **options)) == [[[1, 2], [4, 5]], [[3], [6]]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[1]\n[2,\n", "line 2, character 4: not valid JSON"),
        ("[1]\n5\n", "line 2: expected an object or a list"),
        ('[1]\n[2,"x"]\n', "line 2.*'x' is not a number"),
        ("[[1,2],[3]]\n[[1]]", "line 1.*inner lists differ"),
        ('{"x":[1,2],"y":[1]}', "line 1: the lists differ in length"),
        ('{"x":[1]}\n{"id":"b"}', "line 2, column 'x': expected a list"),
        ('{"x":[1],"x":[2]}', "line 1.*same key twice"),
        ("[[1,2]]\n[[1,2,3]]", r"\(1, 3\).*--channels-first"),
        ("[1]\n" + "[" * 100_000, "line 2: not valid JSON"),
    ],
    ids=lambda value: value[:20],
)
def test_faults_in_json(tmp_path, text, message):
    with pytest.raises(ValueError, match=message):
        read_text(tmp_path, text, "a.jsonl")


def test_npy_axes(tmp_path):
    path = tmp_path / "a.npy"
    np.save(path, np.arange(12, dtype=">i2").reshape(2, 2, 3))
    assert "--channels-first" in read(path).warnings[0]
    assert values(read(path, channels_first=True))[1] == [[6, 7, 8], [9, 10, 11]]
    np.save(path, [[1, 2], [3, np.nan]])
    assert values(read(path)) == [[1, 2], [3]]
    assert values(read(path, layout="columns")) == [[1, 3], [2]]


def test_npz_with_labels_ids_lengths_and_channel_names(tmp_path):
    path = tmp_path / "a.npz"
    arrays = {"y": [1, 2], "ids": [b"a", b"b"], "lengths": [2, 1], "channels": ["v"], "rate": 5}
    np.savez(path, X=[[1, 2], [3, 9]], **arrays)
    data = read(path)
    assert (data.ids, labels(data), values(data)) == (["a", "b"], ["1", "2"], [[1, 2], [3]])
    assert (data.channels, "'rate'" in data.warnings[0]) == (["v"], True)
    np.savez(path, X_train=np.ones((2, 3)), y_train=[4, 5], X_test=np.ones((1, 3)))
    with pytest.raises(ValueError, match="--sheet"):
        read(path)
    assert labels(read(path, sheet="X_train", label="y_train")) == ["4", "5"]


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (self.path,)


@pytest.mark.parametrize(("save", "name"), [(np.save, "a.npy"), (np.savez, "a.npz")])
def test_pickles_are_not_loaded(tmp_path, save, name):
    save(tmp_path / name, np.array([Trap(str(tmp_path / "sprung"))]))
    with pytest.raises(ValueError, match="holds Python objects"):
        read(tmp_path / name)
    assert not (tmp_path / "sprung").exists()


def test_a_folder(tmp_path):
    files = {
        "walk/take10.csv": "time,y,x\n1,6,5\n",
        "walk/take2.CSV": "time;x;y\n2;3,5;4\n1;1;2\n",
        "007/a.txt": "# x y\n7 8\n9 10\n",
        "walk/.hidden.csv": "junk",
        "README.txt": "About this data",
    }
    write_all(tmp_path, files)
    data = read(tmp_path)
    assert data.ids == ["007/a.txt", "walk/take2.CSV", "walk/take10.csv"]
    assert (labels(data), data.channels) == (["007", "walk", "walk"], ["x", "y"])
    assert values(data) == [[[7, 9], [8, 10]], [[1, 3.5], [2, 4]], [[5], [6]]]
    assert len(data.warnings) == 1
    assert "README.txt" in data.warnings[0]
    assert read(tmp_path / "walk").labels is None


def test_a_folder_of_bare_numbers(tmp_path):
    write_all(tmp_path, {"a.csv": "1,2\nnan,nan\n3,4\n", "b.csv": "5,6\n"})
    np.save(tmp_path / "c.npy", [[7, 8]])
    assert values(read(tmp_path)) == [[[1, None, 3], [2, None, 4]], [[5], [6]], [[7], [8]]]


def test_files_must_share_their_channels(tmp_path):
    write_all(tmp_path, {"a.csv": "t,x\n1,2\n", "b.csv": "t,z\n1,2\n"})
    with pytest.raises(ValueError, match=r"b.csv has the channels 'z' but .*a.csv has 'x'"):
        read([tmp_path / "a.csv", tmp_path / "b.csv"])


def test_channels_are_matched_by_name_in_any_letter_case(tmp_path):
    write_all(tmp_path, {"a.csv": "t,x,y\n0,1,2\n", "b.csv": "T,Y,X\n0,4,3\n"})
    data = read(tmp_path)
    assert (data.channels, values(data)) == (["x", "y"], [[[1], [2]], [[3], [4]]])


def test_paths_that_hold_no_sequences(tmp_path):
    with pytest.raises(ValueError, match="holds no file that ends in"):
        read(tmp_path)
    with pytest.raises(FileNotFoundError):
        read(tmp_path / "absent.csv")
    with pytest.raises(ValueError, match="unknown format"):
        read_text(tmp_path, "x", "data.xls")


@pytest.mark.slow
def test_reading_and_drawing_need_neither_torch_nor_numba():
    code = (
        "import sys, mask_torch.io.read, "
        "mask_torch.plots.pictures, mask_torch.plots.page.render;"
        "sys.exit('torch' in sys.modules or 'numba' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
