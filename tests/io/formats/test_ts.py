import numpy as np
import pytest

from tests.io.helpers import labels, read, read_text, values


def read_ts(folder, header, body, **options):
    text = "# comment\n% comment\n@problemName p\n" + header + "\n@data\n" + body
    return read_text(folder, text, "data.ts", **options)


def test_channels_labels_and_missing_values(tmp_path):
    body = "1,?,3:4,5,6:Up\n\n7,8,NaN:9,10,NaN:down\n"
    data = read_ts(tmp_path, "@univariate false\n@classLabel true Up down", body)
    assert values(data) == [[[1, None, 3], [4, 5, 6]], [[7, 8], [9, 10]]]
    assert (data.ids, labels(data)) == (["data:1", "data:2"], ["Up", "down"])
    assert (data.label_kind, data.named_channels, data.warnings) == ("class", False, [])


def test_targets_and_no_labels(tmp_path):
    data = read_ts(tmp_path, "@targetLabel true", "1,2:0.50\n3:-1\n")
    assert (labels(data), data.label_kind) == (["0.50", "-1"], "target")
    data = read_ts(tmp_path, "@classLabel false", "1,2:3,4\n")
    assert (data.labels, values(data)) == (None, [[[1, 2], [3, 4]]])


def test_time_stamps_sort_and_align_the_channels(tmp_path):
    day = "2024-01-01 10:0"
    body = f"({day}2:00,2),({day}1:00,1):({day}2:00,5),({day}3:00,6):a\n"
    data = read_ts(tmp_path, "@timeStamps true\n@classLabel true a", body)
    assert values(data) == [[[1, 2, None], [None, 5, 6]]]


def test_channels_can_be_chosen(tmp_path):
    data = read_ts(tmp_path, "@classLabel true a", "1:2:3:a\n", channels="3,channel1", label="")
    assert (values(data), data.labels) == ([[[3], [1]]], None)


@pytest.mark.parametrize(
    ("header", "body", "message"),
    [
        ("@classLabel true a", "1,2:a\n1,x:a\n", "line 7: 'x' is not a number"),
        ("@classLabel true a", "1,2:a\n1,2", "line 7: the label .* is missing"),
        ("@classLabel true a", "1:2:a\n1:a\n", "line 7: expected 2 channels, found 1"),
        ("@classLabel maybe", "", "line 4: @classLabel must be followed by true or false"),
        ("@timeStamps true", "(1,2),(2\n", r"line 6: expected \(time,value\)"),
        ("@timeStamps true", "(1,2),(1,3)\n", "line 6: .*twice.*--repeats"),
        ("@classLabel false", "", "holds no sequences"),
        ("@classLabel false", "?,?\n", "has no values"),
        ("1,2,3", "", "line 4: expected a header line"),
    ],
)
def test_faults(tmp_path, header, body, message):
    with pytest.raises(ValueError, match=f"data.ts: .*{message}"):
        read_ts(tmp_path, header, body)


def assert_agrees_with_aeon(path):
    sequences, targets = pytest.importorskip("aeon.datasets").load_from_ts_file(str(path))
    data = read(path)
    for ours, theirs in zip(data.sequences, sequences, strict=True):
        np.testing.assert_array_equal(ours, theirs.T[: len(ours)])
        assert np.isnan(theirs.T[len(ours) :]).all()
    if data.label_kind == "target":
        np.testing.assert_array_equal(data.labels.astype(float), targets)
    else:
        assert [label.lower() for label in data.labels] == list(targets)
    assert data.warnings == []


def test_a_set_that_aeon_ships(aeon_data):
    assert_agrees_with_aeon(aeon_data / "JapaneseVowels" / "JapaneseVowels_TRAIN.ts")


@pytest.mark.slow
def test_published_ts_files(published_data):
    paths = [path for path in published_data.rglob("*.ts") if "TimeStamps" not in path.name]
    assert len(paths) > 30
    for path in paths:
        assert_agrees_with_aeon(path)
    stamped = read(published_data / "formats" / "UnitTestTimeStamps_TRAIN.ts")
    assert [s.shape for s in stamped.sequences] == [(4, 1)] * 4
    assert (values(stamped)[-1][1:], labels(stamped)[-1]) == ([0, 1, 1], "2")


@pytest.mark.parametrize(
    "name", ["Coffee_TRAIN.txt", "GunPoint_TRAIN.tsv", "PickupGestureWiimoteZ_TRAIN.tsv"]
)
def test_published_ucr_files(published_data, name):
    path = published_data / "formats" / name
    table, data = np.loadtxt(path), read(path)
    assert values(data) == [row[~np.isnan(row)].tolist() for row in table[:, 1:]]
    np.testing.assert_array_equal(data.labels.astype(float), table[:, 0])


def test_time_stamps_are_kept(tmp_path):
    text = "@timeStamps true\n@data\n(5,1),(2,2):(3,4)\n(7,1):(7,2)\n"
    assert [own.tolist() for own in read_text(tmp_path, text, "a.ts").times] == [[2, 3, 5], [7]]
