"""Every sequence of a file arrives as its format describes it, or the file is refused."""

import numpy as np
import pytest

from mask_torch.io.parts import alike
from tests.io.helpers import labels, read, read_text, values, write_all
from tests.io.test_cases import FOLDER

FILES = FOLDER / "containers"


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("badsum.tar", "no valid header at byte 2,048"),
        ("ext.h5", "'s3' is a link"),
        ("links.h5", "'run/2' is a link"),
        ("formula_wide.xlsx", "the formula in E2 was saved without its result"),
        ("id_and_three_channels.txt", "may be an id or a label.*--id 1"),
        ("resource_log.csv", "events in 'Activity', use --encoder symbols"),
    ],
)
def test_refusals(name, message):
    with pytest.raises(ValueError, match=message):
        read(FILES / name)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("symlink.tar", ["run", "run", "walk"]),
        ("infozip.zip", ["café", "tea"]),
        ("onehot_attr.h5", ["0", "1", "2"]),
        ("sparse_comment.arff", ["b", "a"]),
    ],
)
def test_labels(name, expected):
    assert labels(read(FILES / name)) == expected


@pytest.mark.parametrize(
    ("name", "options", "first"),
    [
        ("cf.h5", {}, [1, 2, 3]),
        ("sparse_comment.arff", {}, [1.5, 2.5, 3.5]),
        ("tensor.parquet", {}, [[0, 1, 2, 3, 4], [5, 6, 7, 8, 9]]),
        ("tensor.parquet", {"channels_first": True}, [[0, 1, 2, 3, 4], [5, 6, 7, 8, 9]]),
        ("formula_wide.xlsx", {"ignore": "t4"}, [1.5, 2.5, 3.5]),
    ],
)
def test_values(name, options, first):
    assert values(read(FILES / name, **options))[0] == first


def test_matlab_counts_cells_by_columns():
    data = read(FILES / "cell3x2_y.mat")
    assert [own[0] for own in values(data)] == [0, 100, 200, 10, 110, 210]


def test_a_declared_date_format():
    assert read(FILES / "date_mdy.arff").times[0][1] == np.datetime64("2024-02-01")


def test_pir_and_fastq(tmp_path):
    assert read(FILES / "pir.fasta").sequences == ["MKVLA", "MKVLG"]
    reads = read(FILES / "reads.fastq")
    assert (reads.ids[1], reads.sequences[1]) == ("read1", "CATCGTTACCACAAAGACCAGCGA")
    with pytest.raises(ValueError, match="no FASTQ file"):
        read_text(tmp_path, "@a\nACGT\n+\nII", "a.fq")


@pytest.mark.parametrize(
    ("name", "channels"),
    [("xes_log.csv", ["concept:name"]), ("resource_log.csv", ["Activity", "Resource"])],
)
def test_an_event_log_has_a_sequence_a_case(name, channels):
    data = read(FILES / name, encoder="symbols")
    assert (len(data.ids), data.channels, data.labels) == (4, channels, None)
    assert data.sequences[0][0, 0] == "open"


def test_metadata_must_be_in_one_of_the_two_tables(tmp_path):
    write_all(tmp_path, {"y.csv": "id,label,age\na,u,30\nb,v,40"})
    text, table = "id,time,site,x\na,0,p,1\na,1,p,2\nb,0,q,3", tmp_path / "y.csv"
    assert {*read_text(tmp_path, text, labels=table, metadata="site,age").metadata} == {
        "site",
        "age",
    }
    with pytest.raises(ValueError, match="--metadata: there is no 'Nonsense'"):
        read_text(tmp_path, text, labels=table, metadata="site,Nonsense")


@pytest.mark.parametrize(
    "text", ["id,time,unit,x\na,0,mV,1\na,1,mV,2", "id,label,t0,t1,unit\na,u,1,2,mV\nb,v,3,4,mV"]
)
def test_a_text_that_is_the_same_in_every_row_is_left_out(tmp_path, text):
    data = read_text(tmp_path, text)
    assert (values(data)[0], data.metadata["unit"][0]) == ([1, 2], "mV")
    assert "'unit' is left out" in data.warnings[0]


@pytest.mark.parametrize(
    ("header", "rows", "options"),
    [
        (
            "Time,Parameter,Value",
            "00:00,RecordID,{k}\n00:00,Age,3{k}\n25:10,V{v},1\n25:10,V{v},{k}",
            {"variable": "Parameter", "value": "Value", "repeats": "mean"},
        ),
        ("x,site,y", "1,s{k}x,2\n3,s{k}x,{k}", {}),
        ("id,time,label,x", "a,1,l{v},{k}\na,0,l{v},2\nb,0,l{v},5", {}),
        ("x,y", "1,2\n\n3,{k}", {}),
    ],
)
def test_files_read_together_as_they_do_singly(tmp_path, monkeypatch, header, rows, options):
    write_all(tmp_path, {f"{k}.csv": f"{header}\n{rows.format(k=k, v=k % 2)}\n" for k in range(16)})
    together = read(tmp_path, **options)
    monkeypatch.setattr(alike, "_FEWEST", 17)
    singly = read(tmp_path, **options)
    for name in ("ids", "labels", "channels", "sequences", "times", "metadata", "sources", "notes"):
        np.testing.assert_equal(getattr(together, name), getattr(singly, name))
    assert len(together.notes) == 2
    assert "RecordID" not in together.channels


def test_a_fault_among_many_files_is_located(tmp_path):
    write_all(
        tmp_path, {f"{k}.csv": f"time,x\n0,1\n1,{'oops' if k == 7 else k}" for k in range(16)}
    )
    with pytest.raises(ValueError, match=r"7\.csv: line 3, column 'x'"):
        read(tmp_path)
