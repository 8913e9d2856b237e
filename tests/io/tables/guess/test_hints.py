"""A hint is tested by doing what it says: the options of its clause give the right reading."""

import argparse
import re
import shlex

import pytest

from mask_torch.cli.inputs import add_input_options, read_quietly
from tests.io.helpers import labels, values, write_all
from tests.io.test_cases import CASES, FOLDER, is_right

OPTION = r"""--[a-z-]+[ =](?:'[^']*'|""|-?[\d.e+]*\d|long|wide|keep|channels|dmy)"""
BOTH = [[[1.5, 2.5], [10, 20]], [[3.5, 4.5], [30, 40]]]


def attempt(path, words):
    """The data or None, and all that the reader said."""
    parser = argparse.ArgumentParser()
    add_input_options(parser)
    try:
        data = read_quietly(parser.parse_args([str(path), *words]))
    except ValueError as error:
        return None, str(error)
    return data, "; ".join(data.warnings)


def follow(path, *causes):
    """For each cause in turn, add the options of the clause that names it."""
    words = []
    for cause in causes:
        said = attempt(path, words)[1].replace(str(path), "")
        clauses = re.split(r"; |\. |,? or (?=--|'|use )|, and if", said)
        named = [clause for clause in clauses if cause in clause]
        assert named, said
        words += shlex.split(" ".join(re.findall(OPTION, named[0])))
    data, said = attempt(path, words)
    assert data is not None, (words, said)
    return data


@pytest.mark.parametrize(
    ("name", "causes"),
    [
        ("tall_kind_value.csv", ["which variable"]),
        ("tall_numbered_variables.csv", ["one variable at one step"]),
        ("tall_staggered_times.csv", ["which variable"]),
        ("tall_file_per_stay", ["which variable"]),
        ("wide_row_per_variable.csv", ["which variable"]),
        ("lines_end_in_semicolon.txt", ["name them"]),
        ("file_per_axis", ["If 'y.txt' holds the labels", "holds one channel"]),
        ("labels_in_second_table", ["If 'labels.csv' holds the labels"]),
        ("date_in_five_columns_newest_first.txt", ["missing value"]),
        ("local_clock_falls_back.csv", []),
        ("clock_with_dots.csv", ["stands for a missing one"]),
        ("class_then_subject_folders", ["choose with"]),
        ("temperature_named_T.csv", []),
        ("recording_no_header.csv", ["if so"]),
        ("undeclared_minus_9999.csv", ["stands for a missing one"]),
    ],
)
def test_the_public_layouts(name, causes):
    assert is_right(follow(FOLDER / name, *causes), CASES[name])


def tall(header, row="{id},{time},{name},{value}"):
    rows = [
        row.format(id=own, time=t, name=name, code=211 + j, value=BOTH[i][j][t])
        for i, own in enumerate("AB")
        for t in range(2)
        for j, name in enumerate(["hr", "bp"])
    ]
    return "\n".join([header, *rows])


@pytest.mark.parametrize(
    ("text", "causes"),
    [
        (tall("id,time,sensor,reading"), ["which variable"]),
        (tall("id,time,name,value"), ["which variable"]),
        (tall("id,time,category,value"), ["which variable"]),
        (tall("bed,time,what,amount"), ["which variable"]),
        (tall("id,time,sensor_id,value", "{id},{time},{code},{value}"), ["which variable"]),
        (tall("id,kind,value", "{id},{name},{value}"), ["which variable"]),
        (
            tall("id,time,param,value,unit", "{id},{time},{name},{value},{name}u"),
            ["which variable"],
        ),
        (
            tall("subject_id,stay_id,charttime,itemid,valuenum", "7,{id},{time}:00,{code},{value}"),
            ["together", "which variable"],
        ),
        (
            tall("trial_id,channel_id,sample_id,value", "{id},{code},{time},{value}"),
            ["one variable at one step"],
        ),
        (
            tall(
                "SUBJECT_ID,CHARTTIME,LABEL,VALUENUM,UOM", "{id},{time}:00,{name},{value},{name}u"
            ),
            ["which variable"],
        ),
        (tall(""), ["one variable at one step"]),
        ("id,axis,t0,t1\nA,x,1.5,2.5\nA,y,10,20\nB,x,3.5,4.5\nB,y,30,40", ["which variable"]),
        ("id,dim,0,1\nA,0,1.5,2.5\nA,1,10,20\nB,0,3.5,4.5\nB,1,30,40", ["which variable"]),
        (
            "Country,Series Name,2019 [YR2019],2020 [YR2020]\n"
            "A,x,1.5,2.5\nA,y,10,20\nB,x,3.5,4.5\nB,y,30,40",
            ["which variable"],
        ),
        (
            "id,date,slot,x,y\nA,2024-01-01,47,1.5,10\nA,2024-01-01,48,2.5,20\n"
            "B,2024-01-01,48,4.5,40\nB,2024-01-01,47,3.5,30",
            ["part of the time"],
        ),
        (
            "id,time,x,y\nA,2023-06-29 02:00,1.5,10\nA,2023-06-29 02:00,2.5,20\n"
            "B,2023-06-29 01:00,3.5,30\nB,2023-06-29 02:00,4.5,40",
            ["each row is a step"],
        ),
        (
            "id,time,x,y\nA,23:00,1.5,10\nA,23:00,2.5,20\nB,23:00,3.5,30\nB,00:00,4.5,40",
            ["clock starts again"],
        ),
        (
            "id,time,x,y\nA,2023-10-29 02:00,1.5,10\nA,2023-10-29 02:00,2.5,20\n"
            "B,2023-10-29 01:00,3.5,30\nB,2023-10-29 02:00,4.5,40",
            ["summer time ends"],
        ),
        ("id,day,x,y\nA,Sun,1.5,10\nA,Mon,2.5,20\nB,Fri,3.5,30\nB,Sat,4.5,40", ["keep the order"]),
        (
            "k,id,time,x,y\n1,A,0,1.5,10\n2,A,1,2.5,20\n3,B,0,3.5,30\n4,B,1,4.5,40",
            ["if it is none"],
        ),
        ("rig,time,x,y\nA,0,1.5,10\nA,1,2.5,20\nB,0,3.5,30\nB,1,4.5,40", ["tells sequences apart"]),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_tables(tmp_path, text, causes):
    write_all(tmp_path, {"a.csv": text})
    assert values(follow(tmp_path / "a.csv", *causes)) == BOTH


@pytest.mark.parametrize("name", ["t", "ms", "step", "T"])
def test_a_measurement_that_is_named_like_a_time(tmp_path, name):
    heat = [18.2, 19.1, 21.7, 22.0] if name == "T" else [20.8, 19.3, 19.5, 21.9]
    write_all(tmp_path, {"a.csv": "\n".join([f"id,{name},x", *(f"a,{t},1" for t in heat)])})
    assert values(follow(tmp_path / "a.csv", "measurement")) == [[heat, [1] * 4]]


@pytest.mark.parametrize("cell", ["offline", "ERR", "..", "-999.25", "-888", "9.96921e+36"])
def test_an_odd_cell_costs_no_channel(tmp_path, cell):
    write_all(tmp_path, {"a.csv": f"id,t,x,y\na,0,1.5,5\na,1,{cell},6\na,2,2.5,7\na,3,2,8"})
    assert "--ignore" not in attempt(tmp_path / "a.csv", [])[1]
    data = follow(tmp_path / "a.csv", "stands for a missing")
    assert values(data) == [[[1.5, None, 2.5, 2], [5, 6, 7, 8]]]


@pytest.mark.parametrize("cell", ["(1.5)", "<0.5", "2 kg", "\uff11\uff0e\uff15"])
def test_a_number_in_another_form_is_not_offered_as_missing(tmp_path, cell):
    (tmp_path / "a.csv").write_bytes(f"id,t,x\na,0,1.5\na,1,{cell}\na,2,2.5".encode())
    assert attempt(tmp_path / "a.csv", [])[1].endswith("without units or other marks")


def test_variables_that_look_alike(tmp_path):
    write_all(tmp_path, {"a.csv": "id,time,kind,value\na,0,HR,60\na,1,hr,61"})
    assert "'HR', 'hr'" in attempt(tmp_path / "a.csv", ["--variable", "kind"])[1]


@pytest.mark.parametrize(
    "table",
    [
        {"train_labels.csv": "sequence,state\nB,1\nA,0"},
        {"info.csv": "file,diagnosis\nB,1\nA,0"},
        {"REFERENCE.csv": "B,1\nA,0"},
        {"y_train.csv": "series_id,group_id,surface\nB,13,1\nA,31,0"},
    ],
)
def test_a_table_of_labels_among_the_data(tmp_path, table):
    write_all(tmp_path, {"A.csv": "x,y\n1.5,10\n2.5,20", "B.csv": "x,y\n3.5,30\n4.5,40"} | table)
    data = follow(tmp_path, "holds the labels, use")
    assert (values(data), labels(data)) == (BOTH, ["0", "1"])


@pytest.mark.parametrize(
    ("name", "cells"),
    [("day", [12, 9, 14, 11]), ("second", [9, 2, 7, 4]), ("cycle", [0.52, 0.48, 0.55, 0.5])],
)
def test_a_few_even_gaps_do_not_make_a_time_certain(tmp_path, name, cells):
    write_all(tmp_path, {"a.csv": "\n".join([f"id,{name},x", *(f"a,{c},1" for c in cells)])})
    data, said = attempt(tmp_path / "a.csv", [])
    data = data if "read as a channel" in said else follow(tmp_path / "a.csv", "measurement")
    assert values(data) == [[cells, [1] * 4]]


@pytest.mark.parametrize("name", ["time", "millis", "frame"])
def test_a_counter_that_restarts_does_not_become_a_channel(tmp_path, name):
    rows = [f"a,{t},{i}.5" for i, t in enumerate([1000, 2000, 3000, 4000, 150, 1150, 2150])]
    write_all(tmp_path, {"a.csv": "\n".join([f"id,{name},x", *rows])})
    assert values(follow(tmp_path / "a.csv", "order of recording")) == [[i + 0.5 for i in range(7)]]


def test_two_values_in_a_cell_are_not_offered_to_be_ignored(tmp_path):
    write_all(tmp_path, {"a.csv": "id,time,hr,bp\na,0,60,120/80\na,1,61,125/82"})
    assert attempt(tmp_path / "a.csv", [])[1].endswith("give each a column")


def test_ids_that_look_alike(tmp_path):
    write_all(tmp_path, {"a.csv": "id,time,x\nann,0,60\nAnn,1,61\nann,2,62"})
    assert "'ann', 'Ann'" in attempt(tmp_path / "a.csv", [])[1]


def test_a_folder_for_each_channel(tmp_path):
    files = {
        f"{axis}/{own}.csv": "v\n" + "\n".join(map(str, BOTH[i][j]))
        for i, own in enumerate("AB")
        for j, axis in enumerate("xy")
    }
    write_all(tmp_path, files)
    data = follow(tmp_path, "each holds one channel")
    assert (values(data), data.ids, labels(data)) == (BOTH, ["A", "B"], None)
