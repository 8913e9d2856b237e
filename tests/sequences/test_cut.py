import numpy as np
import pytest

from mask_torch import SequenceData, cut
from mask_torch.cli import main
from mask_torch.sequences.facts import facts
from mask_torch.sequences.recording import Recording


def recordings(*sizes, **fields):
    sequences = [np.arange(size, dtype=float)[:, None] for size in sizes]
    return SequenceData(sequences, list("abc"[: len(sizes)]), None, ["x"], **fields)


def test_pieces_keep_their_source_and_their_start():
    days = np.datetime64("2024-01-01") + np.arange(7)
    data = recordings(7, 3, times=[days, days[:3]], metadata={"site": np.array(["n", "s"])})
    data.labels = np.array(["up", "down"])
    pieces = cut(data, 3, 2)
    assert [s.ravel().tolist() for s in pieces.sequences] == [
        [0, 1, 2],
        [2, 3, 4],
        [4, 5, 6],
        [0, 1, 2],
    ]
    assert pieces.ids == ["a@0", "a@2", "a@4", "b@0"]
    assert pieces.groups.tolist() == list("aaab")
    assert pieces.labels.tolist() == ["up", "up", "up", "down"]
    assert pieces.metadata["site"].tolist() == list("nnns")
    assert (facts(pieces)["start"] == days[[0, 2, 4, 0]]).all()
    assert (data.ids, data.notes, data.groups) == (["a", "b"], [], None)


def test_one_persons_recordings_stay_in_one_group():
    pieces = cut(recordings(2, 2, 2, groups=np.array(["ann", "ann", ""])), 2)
    assert pieces.groups.tolist() == ["ann", "ann", "c"]
    assert pieces.metadata["source"].tolist() == list("abc")


def test_no_step_is_left_out_in_silence():
    with pytest.warns(UserWarning, match="2 steps at the end of 1 sequence; --keep-end"):
        assert cut(recordings(10), 4).ids == ["a@0", "a@4"]
    assert cut(recordings(10, 8), 4, keep_end=True).ids == ["a@0", "a@4", "a@6", "b@0", "b@4"]
    with pytest.warns(UserWarning, match="kept whole: 'a'"):
        assert [len(s) for s in cut(recordings(3, 4), 4).sequences] == [3, 4]


@pytest.mark.filterwarnings("ignore:left out, for having several")
@pytest.mark.parametrize(
    ("rule", "labels"), [("majority", "uuwv"), ("last", "uvvv"), ("pure", "uv")]
)
def test_label_rules(rule, labels):
    data = recordings(16, step_labels=[np.array(list("uuuuuuuvwwvvvvvv"))])
    assert cut(data, 4, label_rule=rule).labels.tolist() == list(labels)


def test_audio_and_letters():
    pieces = cut([Recording(np.zeros(16), 8)], 8, 4)
    assert [piece.rate for piece in pieces.sequences] == [8, 8, 8]
    assert facts(pieces)["start"].tolist() == [0, 0.5, 1]
    assert cut(["ACGTAC"], 3).sequences == ["ACG", "TAC"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([np.ones(5)], 0), "length of a piece must be a whole"),
        (([np.ones(5)], 2, 0.5), "stride must be a whole"),
        ((np.ones((5, 2)), 2), r"give \[x\]"),
        (([1.0, 2.0], 2), r"give \[x\]"),
        (([np.broadcast_to(0.0, (10**8, 1))], 2), "50,000,000 pieces, and the limit"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(ValueError, match=message):
        cut(*arguments)


@pytest.mark.parametrize("time", ["time", "z"])
def test_on_the_command_line_a_changing_label_marks_the_steps(tmp_path, capsys, time):
    rows = [f"{i if time == 'time' else i % 2},{i % 3}.5,{'uv'[i >= 4]}" for i in range(12)]
    (path := tmp_path / "day.csv").write_text("\n".join([f"{time},x,activity", *rows]))
    main(["info", str(path), "--cut", "4"])
    report = capsys.readouterr().out
    assert report.startswith("3 sequences of 4 steps")
    assert "warning" not in report
    assert [line.split()[:2] for line in report.splitlines()[-3:]] == [
        ["'day@0'", "'u'"],
        ["'day@4'", "'v'"],
        ["'day@8'", "'v'"],
    ]


def test_step_labels_do_not_lose_the_label_of_the_source():
    data = recordings(4, step_labels=[np.array(list("aabb"))])
    data.labels = np.array(["ill"])
    pieces = cut(data, 2)
    assert pieces.labels.tolist() == ["a", "b"]
    assert pieces.metadata["source_label"].tolist() == ["ill", "ill"]
