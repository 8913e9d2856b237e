"""A file or a sheet for each channel, and a sheet for each sequence."""

import pandas as pd
import pytest

from tests.io.helpers import labels, read, values, write_all

VALUES = [[[1.5, 2.5], [10, 20]], [[3.5, 4.5], [30, 40]]]


@pytest.mark.parametrize(
    ("files", "options"),
    [
        ({"ch10.txt": "10 20\n30 40", "ch2.txt": "1.5 2.5\n3.5 4.5"}, {"label": ""}),
        ({"a.csv": "id,t0,t1\nA,1.5,2.5\nB,3.5,4.5", "b.csv": "id,t0,t1\nB,30,40\nA,10,20"}, {}),
        (
            {
                "a.csv": "id,time,value\nA,0,1.5\nA,1,2.5\nB,0,3.5\nB,1,4.5",
                "b.csv": "id,time,value\nB,1,40\nB,0,30\nA,0,10\nA,1,20",
            },
            {},
        ),
        (
            {"a.csv": "t,A,B\n0,1.5,3.5\n1,2.5,4.5", "b.csv": "t,B,A\n0,30,10\n1,40,20"},
            {"layout": "columns"},
        ),
        (
            {
                "1/x.txt": "1.5\n2.5",
                "1/y.txt": "10\n20",
                "2/x.txt": "3.5\n4.5",
                "2/y.txt": "30\n40",
            },
            {},
        ),
        (
            {
                "1_x.txt": "1.5\n2.5",
                "1_y.txt": "10\n20",
                "2_x.txt": "3.5\n4.5",
                "2_y.txt": "30\n40",
            },
            {"name_pattern": "{id}_{channel}"},
        ),
    ],
)
def test_a_file_a_channel(tmp_path, files, options):
    write_all(tmp_path, files)
    assert values(read(tmp_path, files="channels", **options)) == VALUES


def test_a_number_counts_the_columns_of_the_table_of_labels(tmp_path):
    write_all(tmp_path, {"a.txt": "1.5 2.5\n3.5 4.5", "b.txt": "10 20\n30 40", "p.txt": "3 9\n5 8"})
    data = read(tmp_path, files="channels", labels="p.txt", label="2")
    assert (values(data), labels(data)) == (VALUES, ["9", "8"])


def test_what_one_channel_lacks_is_missing(tmp_path):
    files = {"hr.csv": "id,time,v\nA,0,60\nA,2,61\nB,0,70", "bp.csv": "id,time,v\nA,1,120"}
    write_all(tmp_path, files)
    data = read(tmp_path, files="channels")
    assert data.channels == ["bp", "hr"]
    assert values(data) == [[[None, 120, None], [60, None, 61]], [[None], [70]]]
    assert "'bp' lacks 'B'" in data.warnings[0]


@pytest.mark.parametrize(
    ("other", "message"),
    [("0.5 1", "has 1 sequence but .* has 2"), ("0.5 1 2\n0.5 1 2", "differ in length")],
)
def test_channels_that_do_not_fit(tmp_path, other, message):
    write_all(tmp_path, {"a.txt": "1.5 2.5\n3.5 4.5", "b.txt": other})
    with pytest.raises(ValueError, match=message):
        read(tmp_path, files="channels")


def workbook(path, sheets, **options):
    with pd.ExcelWriter(path) as writer:
        for name, columns in sheets.items():
            pd.DataFrame(columns).to_excel(writer, sheet_name=name, **{"index": False} | options)
    return path


@pytest.mark.parametrize("options", [{}, {"index": True}, {"header": False}, {"startrow": 2}])
def test_a_sheet_a_sequence(tmp_path, options):
    sheets = {name: {"x": x, "y": y} for name, (x, y) in zip("ba", VALUES, strict=True)}
    data = read(workbook(tmp_path / "a.xlsx", {"Info": {"rate": [9, 8, 7]}} | sheets, **options))
    assert (data.ids, values(data)) == (["b", "a"], VALUES)


def test_sheets_that_share_ids_may_be_channels(tmp_path):
    sheets = {
        name: {"id": ["A", "B"], "t0": [s[j][0] for s in VALUES], "t1": [s[j][1] for s in VALUES]}
        for j, name in enumerate("xy")
    }
    path = workbook(tmp_path / "a.xlsx", sheets)
    with pytest.raises(ValueError, match="--files channels"):
        read(path)
    assert values(read(path, files="channels")) == VALUES
    assert read(path, files="sequences").ids == ["x:A", "x:B", "y:A", "y:B"]


def test_a_workbook_that_holds_its_own_labels(tmp_path):
    sheets = {name: {"x": x, "y": y} for name, (x, y) in zip("ab", VALUES, strict=True)}
    path = workbook(tmp_path / "a.xlsx", sheets | {"labels": {"id": ["b", "a"], "label": [1, 2]}})
    data = read(path, labels=path)
    assert (values(data), labels(data)) == (VALUES, ["2", "1"])
