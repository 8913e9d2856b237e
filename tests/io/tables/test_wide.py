import pytest

from tests.io.helpers import labels, read_text, values

RAGGED = [[0.5, -1, 2], [4.5, 3]]
AB, UV = ["a", "b"], ["u", "v"]
UNNAMED = ["data:1", "data:2"]


@pytest.mark.parametrize(
    ("name", "text", "ids", "expected_labels"),
    [
        ("data.csv", "id,label,t0,t1,t2\na,u,0.5,-1,2\nb,v,4.5,3,\n", AB, UV),
        ("data.csv", "id,label,t0,t1,t2\na,u,0.5,-1,2\n,,,,\nb,v,4.5,3\n", AB, UV),
        ("data.csv", "id,label,0,1,2\na,u,0.5,-1,2\nb,v,4.5,3,NaN\n", AB, UV),
        ("data.csv", "Title\nid;0,5;1,0;1,5;Class\na;0,5;-1;2;u\nb;4,5;3;;v\n", AB, UV),
        ("data.csv", "id,label,values\na,u,0.5,-1,2\nb,v,4.5,3\n", AB, UV),
        ("data.csv", "id,v10,v1,v2\na,2,0.5,-1\nb,,4.5,3\n", AB, None),
        ("data.csv", "id,jan,feb,mar\na,0.5,-1,2\nb,4.5,3,\n", AB, None),
        ("data.csv", "country,2019,2020,2021\na,0.5,-1,2\nb,4.5,3,\n", AB, None),
        ("data.csv", "shop,2024-03-01,2024-01-01,2024-02-01\na,2,0.5,-1\nb,,4.5,3\n", AB, None),
        ("data.csv", "id,2023Q4,2024Q2,2024Q1\na,0.5,2,-1\nb,4.5,,3\n", AB, None),
        ("data.csv", "id,Q4 2023,Q1 2024,Q2 2024\na,0.5,-1,2\nb,4.5,3,\n", AB, None),
        ("data.csv", "id,2023-W52,2024-W01,2024-W02\na,0.5,-1,2\nb,4.5,3,\n", AB, None),
        ("data.csv", "id,item_id,d_1,d_2,d_3\na,p,0.5,-1,2\nb,q,4.5,3,\n", AB, None),
        ("data.csv", ",0,1,2\n0,0.5,-1,2\n1,4.5,3,\n", ["0", "1"], None),
        ("data.csv", "0,1,2\n0.5,-1,2\n4.5,3,\n", UNNAMED, None),
        ("data.csv", "V1,V2,V3,class\n0.5,-1,2,01\n4.5,3,,1.0\n", UNNAMED, ["01", "1.0"]),
        ("data.csv", "subject,t1,t2,t3\na,0.5,-1,2\na,4.5,3,\n", ["a", "a"], None),
        ("data.csv", "0.5,-1,2\n4.5,3\n", UNNAMED, None),
        ("data.csv", "a,u,0.5,-1,2\nb,v,4.5,3\n", AB, UV),
        ("data.csv", "run,0.5,-1,2\nrun,4.5,3\n", UNNAMED, ["run", "run"]),
        ("data.csv", "1,0.5,-1,2\n1,4.5,3\n", UNNAMED, ["1", "1"]),
        ("data.tsv", "-1\t0.5\t-1\t2\n1\t4.5\t3\tNaN\n", UNNAMED, ["-1", "1"]),
        (
            "data.txt",
            "  1.0e+00  5e-1 -1 2\r\n  2.0e+00  4.5  3\r\n",
            UNNAMED,
            ["1.0e+00", "2.0e+00"],
        ),
        ("data", "1,0.5,-1,2\n2,4.5,3\n", UNNAMED, ["1", "2"]),
    ],
)
def test_forms_of_a_wide_table(tmp_path, name, text, ids, expected_labels):
    data = read_text(tmp_path, text, name)
    assert (data.ids, labels(data), values(data)) == (ids, expected_labels, RAGGED)
    assert not data.named_channels


def test_a_gap_is_missing_and_not_padding(tmp_path):
    data = read_text(tmp_path, "id,t0,t1,t2,t3\na,,1,,2\nb,3,,,\n")
    assert values(data) == [[None, 1, None, 2], [3]]


@pytest.mark.parametrize(
    "text", ["id,x_1,x_2,y_1,y_2\na,1,2,3,4\n", "id,x1,y1,x2,y2\na,1,3,2,4\n"], ids=str.split
)
def test_numbered_columns_of_several_channels(tmp_path, text):
    data = read_text(tmp_path, text)
    assert (data.channels, values(data)) == (["x", "y"], [[[1, 2], [3, 4]]])


def test_one_long_row_among_many_short_ones(tmp_path):
    rows = [f"s{i},{-i}.5" for i in range(400)] + ["long," + ",".join(["0.25"] * 1000)]
    for order in (rows, rows[::-1]):
        data = read_text(tmp_path, "\n".join(order))
        assert sorted(map(len, data.sequences)) == [1] * 400 + [1000]


@pytest.mark.parametrize(
    ("text", "message", "options", "expected"),
    [
        ("5,3,8\n6,1,9\n", "label, an id or the first", {"label": ""}, [[5, 3, 8], [6, 1, 9]]),
        ("5,3,8\n6,1,9\n", "--label 1", {"label": "1"}, [[3, 8], [1, 9]]),
        ("a,1,2,3\nb,9,4,7\n", "--header 0 or --header 1", {"header": 1}, [[9, 4, 7]]),
        ("a,1,2,3\nb,9,4,7\n", "line 1 may be data", {"header": 0}, [[1, 2, 3], [9, 4, 7]]),
        ("id,age,t1,t2,t3\na,40,1,2,3\n", "--ignore 'age'", {"ignore": "age"}, [[1, 2, 3]]),
        ("id,age,t1,t2,t3\na,40,1,2,3\n", "--channels", {"channels": "3-5"}, [[1, 2, 3]]),
        (
            "id,v1,v2,v3,v4\na,1,2,3,4\na,5,6,7,8\n",
            "--layout long",
            {"layout": "wide"},
            [[1, 2, 3, 4], [5, 6, 7, 8]],
        ),
        (
            "id,date,t1,t2\na,2024-01-01,1,2\nb,2024-01-01,3,4\n",
            "--layout wide",
            {"layout": "wide"},
            [[1, 2], [3, 4]],
        ),
    ],
)
def test_an_ambiguous_wide_table(tmp_path, text, message, options, expected):
    with pytest.raises(ValueError, match=message):
        read_text(tmp_path, text)
    assert values(read_text(tmp_path, text, **options)) == expected


def test_a_row_without_values_is_refused(tmp_path):
    with pytest.raises(ValueError, match="line 3: the sequence has no values"):
        read_text(tmp_path, "id,t0,t1\na,1,2\nb,,\n")


def test_a_totals_row_draws_a_warning(tmp_path):
    data = read_text(tmp_path, "id,t0,t1\na,1,2\nb,3,4\nTotal,4,6\n")
    assert "'Total' is read as a sequence" in data.warnings[0]


def test_labels_in_the_last_column_draw_a_warning(tmp_path):
    text = "0.1,0.2,1\n0.3,0.4,0\n" * 2
    assert "--label 3" in read_text(tmp_path, text).warnings[0]
    assert labels(read_text(tmp_path, text, label="3")) == ["1", "0", "1", "0"]


def test_labels_that_differ_in_case_stay_apart_with_a_warning(tmp_path):
    data = read_text(tmp_path, "id,label,t0,t1\na,walk,1,2\nb,Walk,3,4\n")
    assert labels(data) == ["walk", "Walk"]
    assert "'walk', 'Walk'" in data.warnings[0]


def test_labels_that_are_the_same_number_are_one_unless_they_may_be_codes(tmp_path):
    rows = [f"s{k},{label},1,2" for k, label in enumerate(["1.0", "1", "01", "1.1", "1.10"])]
    data = read_text(tmp_path, "\n".join(["id,label,t0,t1", *rows]))
    assert labels(data) == ["1", "1", "01", "1.1", "1.10"]


def test_a_column_a_sequence(tmp_path):
    text = ",north,south\n2024-01-03,3,\n2024-01-01,1,\n2024-01-02,2,5\n"
    assert "--layout" in read_text(tmp_path, text).warnings[0]
    data = read_text(tmp_path, text, layout="columns")
    assert (data.ids, values(data)) == (["north", "south"], [[1, 2, 3], [5]])


def test_spaces_after_separators_beside_quoted_lists(tmp_path):
    data = read_text(tmp_path, 'id, label, values\na, up,"[1.5,2.5]"\nb, down,"[5.5,4.5]"')
    assert (labels(data), values(data)) == (["up", "down"], [[1.5, 2.5], [5.5, 4.5]])
