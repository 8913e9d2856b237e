"""Saved models and unfinished work of formats 2 and 3 give what they gave."""

import shutil

import numpy as np
import pytest
from numpy.testing import assert_allclose

import mask_torch as mt
from mask_torch.storage.gram_draft import Draft
from tests.releases.record_0_3 import FOLDER, results

FOLDERS = {release: FOLDER.with_name(release) for release in ("0.2", "0.3")}
THEN = {}
for release, folder in FOLDERS.items():
    with np.load(folder / "results.npz") as stored:
        THEN[release] = dict(stored)
MODELS = [
    (release, path.stem) for release in FOLDERS for path in sorted(FOLDERS[release].glob("*.mask"))
]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*(wild value|unlike the training)")
@pytest.mark.parametrize(("release", "name"), MODELS)
def test_results_and_fitted_attributes(release, name):
    then = THEN[release]
    now, keys = results(name, then, FOLDERS[release]), [k for k in then if k.startswith(f"{name}/")]
    assert keys
    for key in keys:
        found, expected = now[key.split("/")[1]], then[key]
        assert_allclose(found, expected, atol=1e-4 * abs(expected).max(), err_msg=key)


@pytest.mark.parametrize("release", FOLDERS)
def test_the_certificate_is_kept(release):
    kernel = mt.load(FOLDERS[release] / "kernel-certified.mask")
    assert kernel.certificate_.verdict == "pass"
    assert kernel.certificate_.approximation_error == kernel.approximation_error_ > 0


@pytest.mark.parametrize("release", FOLDERS)
def test_an_unfinished_gram_job_resumes(release, tmp_path, monkeypatch):
    shutil.copytree(FOLDERS[release] / "K.npy.partial", tmp_path / "K.npy.partial")
    written, write, then = [], Draft.write, THEN[release]
    monkeypatch.setattr(Draft, "write", lambda *args: (written.append(args[1]), write(*args)))
    assert_allclose(mt.write_gram(then["X"], tmp_path / "K.npy"), then["gram"], atol=1e-5)
    assert written == [3, 4, 5]


def test_an_old_model_of_the_default_kernel_goes_on_repairing(tmp_path):
    model = mt.load(FOLDERS["0.2"] / "spoiled.mask").set_params(kernel=None)
    for _ in range(2):  # the second time, after the default kernel has become a parameter
        with pytest.warns(UserWarning, match="interpolated"):
            model.predict(THEN["0.2"]["spoiled"][:1])
        model.set_params(kernel__n_jobs=1)


def test_an_unfinished_matrix_goes_on_ignoring_time(tmp_path):
    shutil.copytree(FOLDERS["0.2"] / "K.npy.partial", tmp_path / "K.npy.partial")
    X = [x[~np.isnan(x).all(axis=-1)] for x in THEN["0.2"]["X"]]
    data = mt.SequenceData(X, times=[np.arange(len(x)) ** 2 for x in X])
    assert_allclose(mt.write_gram(data, tmp_path / "K.npy"), THEN["0.2"]["gram"], atol=1e-5)
