"""Programs, commands and unfinished work of release 0.1 go on as they did."""

import json
import shutil

import numpy as np
import pytest
from numpy.testing import assert_allclose

import mask_torch as mt
from mask_torch.cli import main
from mask_torch.storage.gram_draft import Draft
from tests.releases.record_0_1 import FOLDER, interface

with np.load(FOLDER / "results.npz") as stored:
    THEN = dict(stored)
X = THEN["X"]


def test_every_call_and_flag_is_still_there():
    then, now = json.loads((FOLDER / "interface.json").read_text()), interface()
    for name, parameters in then["calls"].items():
        required = {p[0] for p in parameters if p[2] is None}  # these may gain a default
        found = [[*p[:2], None] if p[0] in required else p for p in now["calls"][name]]
        in_order = [p for p in parameters if p[1] == "POSITIONAL_OR_KEYWORD"]
        assert found[: len(in_order)] == in_order, name
        assert [p for p in parameters if p not in found] == [], name
        assert all(p[2] is not None or "VAR" in p[1] for p in found if p not in parameters), name
    for flag, choices in then["flags"].items():
        assert set(choices) <= set(now["flags"][flag]), flag


@pytest.mark.parametrize("command", [False, True])
def test_an_unfinished_gram_job_resumes_with_the_kernel_it_began_with(
    command, tmp_path, monkeypatch
):
    shutil.copytree(FOLDER / "K.npy.partial", tmp_path / "K.npy.partial")
    written, write = [], Draft.write
    monkeypatch.setattr(Draft, "write", lambda *args: (written.append(args[1]), write(*args)))
    with pytest.raises(ValueError, match=r"sigma_w was 1\.3, not 1\.2"):
        mt.write_gram(X, tmp_path / "K.npy", kernel=mt.SequenceKernel(1.2))
    if command:
        np.save(tmp_path / "X.npy", X)
        assert main(["gram", str(tmp_path / "X.npy"), "-o", str(tmp_path / "K.npy")]) == 0
    else:
        mt.write_gram(X, tmp_path / "K.npy")
    assert written == [3, 4, 5]
    assert_allclose(np.load(tmp_path / "K.npy"), THEN["gram"], atol=1e-5)
