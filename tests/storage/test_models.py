import json
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.pipeline import make_pipeline

import mask_torch as mt
from mask_torch.storage import schema
from tests.estimators.helpers import CASES, ESTIMATORS, answer, make, waves

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:the neighbour graph falls")]
VERSION_1 = Path(__file__).parent / "models-v1"
X, Y = waves()
NEW = waves(4, seed=1)[0]


def rewritten(source, target, change):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        members = {name: old.read(name) for name in old.namelist()}
        manifest = json.loads(members["model.json"])
        change(manifest, members)
        for name, content in (members | {"model.json": json.dumps(manifest)}).items():
            new.writestr(name, content)
    return target


@pytest.mark.parametrize(("name", "path"), CASES)
def test_round_trip(name, path, tmp_path):
    model = make(name, path).fit(X, Y)
    mt.save(model, tmp_path / "model")
    loaded = mt.load(tmp_path / "model")
    assert vars(loaded).keys() == vars(model).keys()
    assert repr(loaded) == repr(model)
    assert_array_equal(answer(loaded, NEW), answer(model, NEW))


@pytest.mark.parametrize("name", sorted(path.stem for path in VERSION_1.glob("*.mask")))
def test_version_1_files_give_what_they_gave(name):
    """These files are a promise to users. Never write them again."""
    with np.load(VERSION_1 / "expected.npz") as stored:
        found = answer(mt.load(VERSION_1 / f"{name}.mask"), stored["sequences"])
        assert_allclose(found, stored[name], atol=1e-4 * abs(stored[name]).max())


def test_there_is_a_version_1_file_of_every_estimator():
    kinds = {type(mt.load(path)) for path in VERSION_1.glob("*.mask")}
    assert kinds == {schema.ESTIMATORS[name].kind for name in ESTIMATORS}


def test_settings_labels_and_names_of_every_kind(tmp_path):
    kernel = mt.SequenceKernel(np.float32(1.1), dtype=np.float64, device=torch.device("cpu"))
    rng = np.random.RandomState(3)
    model = mt.RNTKClassifier(kernel=kernel, alpha=np.array([0.1, 1]), random_state=rng)
    data = mt.SequenceData(X, [""] * len(X), None, ["x", "ÿ"], named_channels=True)
    labels = np.array(["007", "=1+1", "日本"], dtype=object)[Y]
    mt.save(model.fit(data, labels), tmp_path / "model")
    loaded = mt.load(tmp_path / "model")
    assert_array_equal(loaded.predict(X), labels)
    assert loaded.kernel_.channel_names_ == ["x", "ÿ"]
    assert loaded.random_state.rand() == rng.rand()
    assert_array_equal(loaded.fit(X, labels).predict_proba(NEW), model.predict_proba(NEW))


def test_a_file_never_names_a_scheduler(tmp_path):
    kernel = mt.SequenceKernel().fit(X).set_params(scheduler="unused")
    mt.save(kernel, tmp_path / "model")
    assert mt.load(tmp_path / "model").scheduler is None

    def change(manifest, members):
        manifest["parts"][-1]["parameters"]["scheduler"] = "unused"

    with pytest.raises(ValueError, match="scheduler"):
        mt.load(rewritten(tmp_path / "model", tmp_path / "changed", change))


@pytest.mark.parametrize("name", ["pca", "classifier", "regressor", "features"])
def test_a_low_rank_model_does_not_grow_with_its_training_set(name, tmp_path):
    for count in (100, 1000):
        mt.save(make(name, "landmarks").fit(*waves(count)), tmp_path / str(count))
    assert (tmp_path / "1000").stat().st_size < 1.2 * (tmp_path / "100").stat().st_size


@pytest.mark.parametrize("name", ESTIMATORS)
def test_a_model_on_features_holds_no_training_sequence(name, tmp_path):
    sequences = waves(12, shortest=100, longest=120)[0]

    def traces(path):
        mt.save(make(name, path).fit(sequences, Y[:12]), tmp_path / path)
        content = (tmp_path / path).read_bytes()
        values = [x[50, 0] for x in sequences]
        return sum(v.tobytes() in content or np.float32(v).tobytes() in content for v in values)

    assert traces("features") == 0
    assert traces("exact") == 12


def test_what_cannot_be_saved_leaves_the_old_file(tmp_path):
    (path := tmp_path / "model").write_text("old")
    for model, message in [(mt.RNTKPCA(), "not fitted"), (make_pipeline(mt.RNTKPCA()), "Pipeline")]:
        with pytest.raises(ValueError, match=message):
            mt.save(model, path)
    assert [p.read_text() for p in tmp_path.iterdir()] == ["old"]


def test_foreign_and_newer_files(tmp_path):
    path = tmp_path / "file.npz"
    np.savez(path, a=np.ones(3))
    for content in (path.read_bytes(), b"", b"id,x\n", pickle.dumps(mt.RNTKPCA())):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="not a mask-torch model"):
            mt.load(path)
    changes = {
        r"version 4.*Upgrade": lambda manifest, _: manifest.update(version=4),
        "unknown type 'eval'": lambda manifest, _: manifest["model"].update(type="eval"),
        "'axes' is missing": lambda manifest, _: manifest["model"]["fitted"].pop("axes"),
        "damaged": lambda _, members: members.update({"0.npy": pickle.dumps(np.ones(3))}),
    }
    for message, change in changes.items():
        with pytest.raises(ValueError, match=message):
            mt.load(rewritten(VERSION_1 / "pca.mask", path, change))


@settings(max_examples=50)
@given(st.floats(0, 1, exclude_max=True), st.integers(0, 255))
def test_damage_is_refused_or_harmless(tmp_path_factory, place, flip):
    content = bytearray((VERSION_1 / "pca.mask").read_bytes())
    content[at := int(place * len(content))] ^= flip
    (path := tmp_path_factory.getbasetemp() / "damaged").write_bytes(
        content if flip else content[:at]
    )
    try:
        loaded = mt.load(path)
    except ValueError as error:
        assert "truncated or damaged" in str(error)
    else:
        assert_array_equal(loaded.transform(NEW), mt.load(VERSION_1 / "pca.mask").transform(NEW))


def test_a_file_may_be_packed_again_but_not_changed(tmp_path):
    mt.save(model := make("classifier", "features").fit(X, Y), path := tmp_path / "model")
    same = rewritten(path, tmp_path / "same", lambda _, members: members.update({"notes": b""}))
    assert_array_equal(answer(mt.load(same), NEW), answer(model, NEW))

    def swap(_, members):
        members["0.npy"], members["1.npy"] = members["1.npy"], members["0.npy"]

    def edit(manifest, _):
        next(part for part in manifest["parts"] if "sharpness" in part)["sharpness"] = None

    for change in (swap, edit):
        with pytest.raises(ValueError, match="changed after it was saved"):
            mt.load(rewritten(path, tmp_path / "changed", change))


def test_parts_that_do_not_fit_together_are_named(tmp_path):
    kernel = make("kernel", "features").fit(X)
    narrow = make("kernel", "features").fit([x[:, 0] for x in X]).state_.module
    kernel.state_.module.terms[0].layer = narrow.terms[0].layer
    mt.save(kernel, path := tmp_path / "model")
    with pytest.raises(ValueError, match="landmarks do not match its views"):
        mt.load(path)

    def fewer_views(manifest, _):
        manifest["model"]["fitted"]["kernel"]["fitted"]["learned"]["views"].pop()

    def other_weights(manifest, _):
        axes = manifest["model"]["fitted"]["axes"]
        axes["weights"] = axes["offset"]

    for change, message in [
        (fewer_views, "weights do not"),
        (other_weights, "coefficients do not"),
    ]:
        with pytest.raises(ValueError, match=message):
            mt.load(rewritten(VERSION_1 / "pca.mask", path, change))
