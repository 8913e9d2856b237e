"""Saved models and unfinished work of release 0.2 give what they gave."""

import shutil

import numpy as np
import pytest
from numpy.testing import assert_allclose

import mask_torch as mt
from mask_torch.storage.gram_draft import Draft
from tests.releases.record_0_2 import FOLDER, results

with np.load(FOLDER / "results.npz") as stored:
    THEN = dict(stored)


@pytest.mark.filterwarnings("ignore:.*wild value")
@pytest.mark.parametrize("name", sorted({key.split("/")[0] for key in THEN if "/" in key}))
def test_results_and_fitted_attributes(name):
    now = results(name, THEN)
    for key in (key for key in THEN if key.startswith(f"{name}/")):
        found, expected = now[key.split("/")[1]], THEN[key]
        assert_allclose(found, expected, atol=1e-4 * abs(expected).max(), err_msg=key)


def test_the_certificate_is_kept():
    kernel = mt.load(FOLDER / "kernel-certified.mask")
    assert kernel.certificate_.verdict == "pass"
    assert kernel.certificate_.approximation_error == kernel.approximation_error_ > 0


def test_an_unfinished_gram_job_resumes(tmp_path, monkeypatch):
    shutil.copytree(FOLDER / "K.npy.partial", tmp_path / "K.npy.partial")
    written, write = [], Draft.write
    monkeypatch.setattr(Draft, "write", lambda *args: (written.append(args[1]), write(*args)))
    assert_allclose(mt.write_gram(THEN["X"], tmp_path / "K.npy"), THEN["gram"], atol=1e-5)
    assert written == [3, 4, 5]


def test_an_unfinished_matrix_goes_on_ignoring_time(tmp_path):
    shutil.copytree(FOLDER / "K.npy.partial", tmp_path / "K.npy.partial")
    X = [x[~np.isnan(x).all(axis=-1)] for x in THEN["X"]]
    data = mt.SequenceData(X, times=[np.arange(len(x)) ** 2 for x in X])
    assert_allclose(mt.write_gram(data, tmp_path / "K.npy"), THEN["gram"], atol=1e-5)
