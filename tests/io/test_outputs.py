import csv
import io
import os
import stat

import numpy as np
import pytest

from mask_torch.io.results import write_results
from mask_torch.storage.atomic import atomic_path, check_writable


@pytest.mark.parametrize("failure", [KeyboardInterrupt, OSError])
def test_a_failure_leaves_the_old_file_whole(tmp_path, failure):
    class Faulty:
        def __str__(self):
            raise failure

    path = tmp_path / "out.csv"
    path.write_text("old")
    with pytest.raises(failure):
        write_results(path, {"id": ["a"] * 10_000 + [Faulty()]})
    assert (path.read_text(), os.listdir(tmp_path)) == ("old", ["out.csv"])


def test_a_link_stays_and_its_target_keeps_its_permissions(tmp_path):
    target, link = tmp_path / "target.csv", tmp_path / "link.csv"
    target.write_text("old")
    target.chmod(0o640)
    link.symlink_to(target)
    with atomic_path(link) as draft:
        draft.write_text("new")
        assert (draft.suffix, target.read_text()) == (".csv", "old")
    assert (link.is_symlink(), target.read_text()) == (True, "new")
    assert stat.S_IMODE(target.stat().st_mode) == 0o640


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    write_results(pipe, {"id": ["a"]})
    assert (os.read(reader, 100), pipe.is_fifo()) == (b"id\na\n", True)
    os.close(reader)


@pytest.mark.parametrize(
    ("name", "message"),
    [("absent/a.csv", "no folder"), ("", "folder"), ("new/", "folder"), ("a" * 300, "too long")],
    ids=["absent", "folder", "slash", "long"],
)
def test_unwritable_paths_are_refused(tmp_path, name, message):
    with pytest.raises(ValueError, match=f"cannot write .*{message}"):
        check_writable(f"{tmp_path}/{name}")
    check_writable(tmp_path / "fine.csv")
    assert os.listdir(tmp_path) == []


def test_text_stays_text_and_numbers_stay_numbers(tmp_path):
    formulas = ["=1+1", "+a1", "-2+3", "@SUM(A1)", " =1", "\t=1", "\r=1"]
    plain = ["<script>", "$x^$", "007", "-1", "-1.5e3", "-", 'a,"b"\nc', "a\r=1", "é"]
    ids = np.array(formulas + plain)
    write_results(tmp_path / "a.csv", {"id": ids, "dim1": np.full(len(ids), -0.1, np.float32)})
    with open(tmp_path / "a.csv", encoding="utf-8", newline="") as stream:
        header, *rows = csv.reader(stream)
    assert header == ["id", "dim1"]
    assert rows == [[text, "-0.1"] for text in ["'" + text for text in formulas] + plain]


def test_standard_output(capsys):
    write_results(None, {"id": ["a", "b"], "cluster": np.array([0, 1])})
    assert capsys.readouterr().out == "id,cluster\na,0\nb,1\n"
    with pytest.raises(ValueError, match="differ in length"):
        write_results(None, {"id": ["a"], "cluster": []})


def test_standard_output_is_utf8_in_any_locale(monkeypatch):
    stream = io.TextIOWrapper(io.BytesIO(), encoding="ascii")
    monkeypatch.setattr("sys.stdout", stream)
    write_results(None, {"id": ["é"]})
    assert stream.buffer.getvalue() == "id\né\n".encode()
