import signal
import subprocess
import sys
from collections import namedtuple

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mask_torch as mt
from mask_torch.compute import matrices
from mask_torch.storage.gram_draft import Draft
from mask_torch.views import fitting
from tests.estimators.helpers import waves

X = waves(100)[0]
KILLED = """
import os, signal, sys
from mask_torch import write_gram
from mask_torch.compute import matrices
from mask_torch.storage.gram_draft import Draft
from tests.estimators.helpers import waves

matrices._PIECE_CELLS, put, calls = 1, Draft._put, []

def put_until_killed(*args):
    calls.append(put(*args))
    if len(calls) == 5:  # three tiles, and the fourth without its mirror image
        os.kill(os.getpid(), signal.SIGKILL)

Draft._put = put_until_killed
write_gram(waves(100)[0], sys.argv[1])
"""


@pytest.fixture(autouse=True)
def small_tiles(monkeypatch):
    monkeypatch.setattr(matrices, "_PIECE_CELLS", 1)


def ctrl_c(*_):
    raise KeyboardInterrupt


def interrupt(path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Draft, "publish", ctrl_c)
        with pytest.raises(KeyboardInterrupt):
            mt.write_gram(X, path)


@pytest.mark.slow
@pytest.mark.parametrize("settings", [{}, {"output": "distance", "dtype": "float64"}])
def test_the_file_holds_the_matrix(settings, tmp_path):
    kernel = mt.SequenceKernel(**settings)
    written = mt.write_gram(X, tmp_path / "K.npy", kernel=kernel)
    expected = kernel.fit_transform(X)
    assert written.dtype == expected.dtype
    assert_allclose(np.load(tmp_path / "K.npy"), expected, atol=3e-6)
    assert_array_equal(written, written.T)
    assert [path.name for path in tmp_path.iterdir()] == ["K.npy"]


@pytest.mark.slow
def test_it_resumes_after_a_kill(tmp_path, monkeypatch, request):
    (path := tmp_path / "K.npy").write_text("old")
    killed = subprocess.run([sys.executable, "-c", KILLED, path], cwd=request.config.rootpath)
    assert killed.returncode == -signal.SIGKILL
    assert path.read_text() == "old"
    with pytest.raises(ValueError, match="pickle"):
        np.load(tmp_path / "K.npy.partial" / "values")

    written, write = [], Draft.write
    monkeypatch.setattr(Draft, "write", lambda *args: (written.append(args[1]), write(*args)))
    resumed = mt.write_gram(X, path)
    assert written[0] == 3
    assert_array_equal(resumed, mt.write_gram(X, tmp_path / "fresh.npy"))


def test_other_work_is_refused_and_kept(tmp_path, monkeypatch):
    interrupt(path := tmp_path / "K.npy", monkeypatch)
    with pytest.raises(ValueError, match=r"other data.*restart"):
        mt.write_gram([X[0] + 1e-9, *X[1:]], path)
    with pytest.raises(ValueError, match=r"sigma_w was 1\.3, not 1\.2"):
        mt.write_gram(X, path, kernel=mt.SequenceKernel(1.2))
    assert not path.exists()
    monkeypatch.setattr(Draft, "write", None)
    assert mt.write_gram(X, path, kernel=mt.SequenceKernel(n_jobs=1)).shape == (100, 100)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["values", "kernel", "plan.json", "finished"])
def test_damaged_work_is_refused_until_a_restart(name, tmp_path, monkeypatch):
    interrupt(path := tmp_path / "K.npy", monkeypatch)
    (tmp_path / "K.npy.partial" / name).write_bytes(b"short")
    with pytest.raises(ValueError, match="damaged"):
        mt.write_gram(X, path)
    assert mt.write_gram(X[:9], path, restart=True).shape == (9, 9)


def test_two_writers_and_a_full_disk(tmp_path, monkeypatch):
    with (
        Draft(path := tmp_path / "K.npy", 3, "float32"),
        pytest.raises(ValueError, match="another"),
    ):
        mt.write_gram(X, path)
    monkeypatch.setattr("shutil.disk_usage", lambda _: namedtuple("Usage", "free")(100))
    with pytest.raises(ValueError, match="of disk"):
        mt.write_gram(X, path)
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_a_later_default_does_not_reach_unfinished_work(tmp_path, monkeypatch):
    expected = mt.write_gram(X, tmp_path / "whole.npy")
    interrupt(path := tmp_path / "K.npy", monkeypatch)
    marks = tmp_path / "K.npy.partial" / "finished"
    marks.write_bytes(b"\1".ljust(marks.stat().st_size, b"\0"))
    monkeypatch.setattr(fitting, "SOFTENING", 0.5)
    assert_array_equal(mt.write_gram(X, path), expected)
    assert abs(mt.write_gram(X, tmp_path / "later.npy") - expected).max() > 0.01


def test_other_times_and_other_facts_are_other_data(tmp_path, monkeypatch):
    def data(power, age):
        times = [np.arange(len(x)) ** power for x in X[:4]]
        return mt.SequenceData(X[:4], times=times, metadata={"age": [1, 2, 3, age]})

    path, kernel = tmp_path / "K.npy", mt.SequenceKernel(facts="age", views="level")
    monkeypatch.setattr(Draft, "publish", ctrl_c)
    with pytest.raises(KeyboardInterrupt):
        mt.write_gram(data(1.2, 4), path, kernel=kernel)
    for other in (data(1.3, 4), data(1.2, 0)):
        with pytest.raises(ValueError, match="other data"):
            mt.write_gram(other, path, kernel=kernel)
