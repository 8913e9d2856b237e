"""Groups, times, metadata and labels from columns, file names and a second table."""

import numpy as np
import pandas as pd
import pytest

from tests.io.helpers import labels, read, read_text, values, write_all

READINGS = "id,time,x\n007,0,1\n007,1,2\nb,0,3\n"


def test_facts_survive_joining_and_subsetting(tmp_path):
    files = {
        "a.csv": "id,who,age,time,phase,x\na,ann,30,5,up,2\na,ann,30,1,down,1\nb,bob,40,0,up,3\n",
        "b.csv": "id,who,age,time,phase,x\nc,ann,31,7,rest,4\n",
    }
    write_all(tmp_path, files)
    data = read([tmp_path / n for n in files], group="who", metadata="age", step_labels="phase")
    data = data.take([2, 0])
    assert (data.ids, values(data), data.groups.tolist()) == (
        ["c", "a"],
        [[4], [1, 2]],
        ["ann"] * 2,
    )
    assert data.metadata["age"].tolist() == ["31", "30"]
    assert [times.tolist() for times in data.times] == [[7], [1, 5]]
    assert [each.tolist() for each in data.step_labels] == [["rest"], ["down", "up"]]
    assert data.take(np.array([False, True])).sources == [str(tmp_path / "a.csv")]
    assert data.take([]).ids == []


@pytest.mark.parametrize(
    "text",
    [
        "id,label\nb,run\n007,walk\n",
        "label;ID\nrun;b\nwalk;007\n",
        "recording name,gait\nb,run\n007,walk\n",
        "b,run\n007,walk\n",
        "b run\n007 walk\n",
        "Outcomes,\n\nid,label\nB,run\n7,walk\n",
        ",id,label\n0,b,run\n1,007,walk\n",
        "id,label\nb,run\n007,walk\nb,run\n",
        "walk\nrun\n",
        "gait\nwalk\nrun\n",
    ],
)
def test_forms_of_a_table_of_labels(tmp_path, text):
    (tmp_path / "y.txt").write_text(text)
    data = read_text(tmp_path, READINGS, labels=tmp_path / "y.txt")
    assert (labels(data), data.warnings, data.metadata) == (["walk", "run"], [], {})


@pytest.mark.parametrize("name", ["y.xlsx", "y.parquet", "y.csv.gz"])
def test_other_columns_become_the_group_and_metadata(tmp_path, name):
    frame = pd.DataFrame({"id": ["b", "007"], "died": [1, 0], "ward": ["p", "q"], "age": [7, 8]})
    write = {"y.xlsx": frame.to_excel, "y.parquet": frame.to_parquet}.get(name, frame.to_csv)
    write(tmp_path / name, index=False)
    with pytest.raises(ValueError, match=r"'died', 'ward', 'age' may be the label.*--label"):
        read_text(tmp_path, READINGS, labels=tmp_path / name)
    data = read_text(tmp_path, READINGS, labels=tmp_path / name, label="died", group="ward")
    assert (labels(data), data.groups.tolist()) == (["0", "1"], ["q", "p"])
    assert {name: column.tolist() for name, column in data.metadata.items()} == {"age": ["8", "7"]}


def test_ids_on_one_side_only_are_reported(tmp_path):
    (tmp_path / "y.csv").write_text("id,label\nb,run\nz,sit\n")
    data = read_text(tmp_path, READINGS, labels=tmp_path / "y.csv")
    assert labels(data) == ["", "run"]
    assert "no row for 1 sequence: '007'" in data.warnings[0]
    assert "1 id of it: 'z'" in data.warnings[1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,label\nb,run\nb,sit\n", "'b' has two rows that differ"),
        ("id,label\np,run\nq,sit\n", "none of its ids, such as 'p'"),
        ("1\n2\n1\n", "3 labels for 2 sequences"),
    ],
)
def test_labels_that_cannot_be_joined(tmp_path, text, message):
    (tmp_path / "y.csv").write_text(text)
    with pytest.raises(ValueError, match=f"y.csv: .*{message}"):
        read_text(tmp_path, READINGS, labels=tmp_path / "y.csv")


@pytest.mark.parametrize("form", ["{}", "{}.csv", "set/{}.csv", "set\\{}", "/old/place/{}.csv"])
def test_a_table_in_the_folder_names_its_files(tmp_path, form):
    table = f"file,label\n{form.format(502)},b\n{form.format(501)},a\n"
    write_all(tmp_path, {"set/501.csv": "1\n2\n", "set/502.csv": "3\n", "y.csv": table})
    assert labels(read(tmp_path, labels="y.csv")) == ["a", "b"]


def test_labels_of_groups_reach_their_sequences(tmp_path):
    files = {"ann_1.csv": "1\n", "ann_2.csv": "2\n", "bob_1.csv": "3\n"}
    write_all(tmp_path, files | {"y.csv": "subject,label\nbob,ill\nann,well\n"})
    data = read(tmp_path, labels="y.csv", name_pattern="{group}_{take}")
    assert labels(data) == ["well", "well", "ill"]


@pytest.mark.parametrize(
    ("name", "pattern"),
    [
        ("sit_down_ann_03.csv", "{label}_{group}_{take}"),
        ("sit_down_ann_03.csv", "{label}_{group}_{take}.csv"),
        ("sit_down/ann/03.csv", "{label}/{group}/{take}"),
        ("ann/raw/sit_down03.csv", "{group}/*/{label}{take:2d}"),
        ("x-ann-sit_down (03).txt", "{}-{group}-{label} ({take:d})"),
    ],
)
def test_name_patterns(tmp_path, name, pattern):
    write_all(tmp_path, {name: "x\n1\n2\n"})
    for path in (tmp_path, tmp_path / name):
        data = read(path, name_pattern=pattern)
        assert (*data.labels, *data.groups, *data.metadata["take"]) == ("sit_down", "ann", "03")
    assert read(tmp_path, name_pattern=pattern, group="take").groups.tolist() == ["03"]


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ("{label}_{group}", "a.csv: its name does not fit"),
        ("{label", "stray brace"),
        ("{label}{group}", "nothing separates"),
        ("label", "has no field"),
    ],
)
def test_bad_name_patterns(tmp_path, pattern, message):
    with pytest.raises(ValueError, match=message):
        read_text(tmp_path, "x\n1\n", "a.csv", name_pattern=pattern)


def test_numbers_in_a_table_of_labels_do_not_match_made_up_ids(tmp_path):
    files = {"p.txt": "1.5 2.5\n3.5 4.5", "t.txt": "5.5 6.5\n7.5 8.5", "y.txt": "3 0\n20 1"}
    write_all(tmp_path, files)
    assert labels(read(tmp_path, files="channels", labels="y.txt", label="1")) == ["3", "20"]


def test_ids_that_cannot_be_used_are_reported(tmp_path):
    write_all(tmp_path, {"y.csv": "# Exported: 2024-05-20\nid,label\nb,run\na,walk"})
    data = read_text(tmp_path, "t0,t1\n1.5,2\n3.5,4", labels=tmp_path / "y.csv")
    assert labels(data) == ["run", "walk"]
    assert "is matched by row, not by 'id'" in data.warnings[0]
