import pandas as pd
import pytest

from mask_torch import from_frame
from mask_torch.cli import main
from tests.io.helpers import labels, read, read_text, write_all

TEXTS = ["1, 2 or 3 stars?", "None", 'a "fine"\nday', ""]


@pytest.mark.parametrize("sep", ",;\t|")
@pytest.mark.parametrize("top", ["", "\ufeffReviews\n\n"])
@pytest.mark.parametrize("encoder", [None, "text"])
def test_text_is_read_as_written(tmp_path, sep, top, encoder):
    texts = TEXTS if encoder else TEXTS[:3]
    frame = pd.DataFrame({"Text": texts, "label": list("xyxy")[: len(texts)]})
    data = read_text(tmp_path, top + frame.to_csv(sep=sep), encoder=encoder)
    assert (data.sequences, labels(data)) == (texts, frame.label.tolist())
    assert not data.warnings
    assert from_frame(frame, encoder=encoder).sequences == texts


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("id,label,sequence\n1,x,GLFD\n2,y,NA\n", {}),
        ("id,label,sequence,length\n1,x,GLFD,4\n2,y,NA,2\n", {}),
        ("sequence;label\nGLFD;x\nNA;y\n", {}),
        ("label,epitope\nx,GLFD\ny,NA\n", {"encoder": "symbols"}),
        ("label,a,b\nx,GLFD,C\ny,NA,D\n", {"channels": "a"}),
        ("name,peptide,mass,label\np,GLFD,1.5,x\nq,NA,2,y\n", {"encoder": "symbols"}),
        ("x\tGLFD\ny\tNA\n", {"encoder": "text", "header": 0, "label": "1"}),
    ],
)
def test_a_column_of_strings_is_found(tmp_path, text, options):
    data = read_text(tmp_path, text, **options)
    assert (data.sequences, labels(data)) == (["GLFD", "NA"], ["x", "y"])


def test_quotation_marks_in_tab_separated_text_are_kept(tmp_path):
    data = read_text(tmp_path, 'sentence\tlabel\n"Oh" no\t0\n"and\t1\n', "a.tsv")
    assert data.sequences == ['"Oh" no', '"and']


def test_a_long_text_is_kept(tmp_path):
    data = read_text(tmp_path, f"text,label\n{'word ' * 40_000}end,x\nb,y\n", encoder="text")
    assert len(data.sequences[0]) == 200_003


def test_text_files_are_one_text_each_in_a_folder_and_one_a_line_alone(tmp_path):
    write_all(tmp_path, {"pos/1.txt": "good, 10\r\nfilm\n", "neg/1.txt": "bad\n"})
    data = read(tmp_path, encoder="text")
    assert (data.sequences, labels(data)) == (["bad", "good, 10\nfilm"], ["neg", "pos"])
    assert read(tmp_path / "pos/1.txt", encoder="text").sequences == ["good, 10", "film"]


@pytest.mark.parametrize("name", ["event", "activity"])
def test_events_are_sorted_by_time(tmp_path, name):
    data = read_text(tmp_path, f"user,time,{name}\na,2,log out\nb,1,buy\na,1,log in\n")
    assert [s.tolist() for s in data.sequences] == [[["log in"], ["log out"]], [["buy"]]]
    assert data.ids == ["a", "b"]


def test_events_beside_numbers_must_be_asked_for(tmp_path, capsys):
    text = "id;time;cost;page;event\na;2;1,5;None;404\na;1;2;home;200\nb;1;3;;200\n"
    data = read_text(tmp_path, text, encoder="symbols")
    assert data.sequences[0].tolist() == [[2.0, "home", "200"], [1.5, "None", "404"]]
    assert data.sequences[1].tolist() == [[3.0, "", "200"]]
    main(["info", str(tmp_path / "data.csv"), "--encoder", "symbols"])
    assert "'home'" in capsys.readouterr().out
    with pytest.raises(ValueError, match="--encoder symbols"):
        read_text(tmp_path, text)


def test_a_wide_table_of_states_and_lists_of_tokens(tmp_path):
    wide = read_text(tmp_path, "id,t1,t2\na,job,school\nb,job,\n", encoder="symbols")
    lists = '{"id": "a", "tokens": ["job", "school"]}\n{"id": "b", "tokens": ["job"]}\n'
    for data in (wide, read_text(tmp_path, lists, "a.jsonl")):
        assert [s.tolist() for s in data.sequences] == [[["job"], ["school"]], [["job"]]]


def test_a_column_called_sequence_may_still_hold_ids(tmp_path):
    data = read_text(tmp_path, "sequence,time,x\na,1,5\na,2,6\nb,1,7\n")
    assert data.ids == ["a", "b"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("label,text\nx,good\ny,bad, very\n", "line 3: the row has more than 2 cells"),
        ('label,text\nx,"good\ny,bad\n', "line 2: a cell opens with a quotation mark"),
        ("label,title,blurb\nx,a,b\n", "one column of text with --channels: 'title', 'blurb'"),
        ("ham,see you\nspam,win now\n", "no line names its columns"),
    ],
)
def test_an_ambiguous_table_is_refused(tmp_path, text, message):
    with pytest.raises(ValueError, match=message):
        read_text(tmp_path, text, encoder="text")
