import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator

import mask_torch as mt
from mask_torch.solvers import rows as sampling
from mask_torch.solvers import streaming
from tests.estimators.helpers import answer, make, waves

X, Y = waves(240, noise=0.8, shortest=6, longest=12)
NEW = waves(12, seed=1, shortest=6, longest=12)[0]
BOTH = pytest.mark.parametrize("name", ["classifier", "regressor"])


@pytest.fixture(autouse=True)
def small_buffers(monkeypatch):
    monkeypatch.setattr(sampling, "SAMPLE", 50)
    monkeypatch.setattr(streaming, "_BLOCK", 30)


def learn(model, rows):
    more = {"classes": [0, 1, 2]} if isinstance(model, mt.RNTKClassifier) else {}
    return model.partial_fit(X[rows], Y[rows], **more)


def narrow(name):
    return make(name, "features", views=("level",), step_landmarks=16, dtype="float64")


@pytest.mark.slow
@BOTH
@pytest.mark.parametrize("count", [40, 100, 240])
@pytest.mark.parametrize("step_landmarks", [4, 32])
def test_parts_give_what_one_fit_gives_across_a_save(name, count, step_landmarks, tmp_path):
    kernel = mt.SequenceKernel(step_landmarks=step_landmarks, dtype="float64").fit(X[:30])
    model = make(name, "features").set_params(kernel=FrozenEstimator(kernel))
    expected = answer(clone(model).fit(X[:count], Y[:count]), NEW)
    mt.save(learn(learn(model, slice(20, count - 1)), slice(count - 1, count)), tmp_path / "model")
    assert_allclose(answer(learn(mt.load(tmp_path / "model"), slice(20)), NEW), expected, atol=1e-6)


@BOTH
def test_the_model_stops_growing(name):
    model, sizes = narrow(name), []
    for top in range(0, 240, 60):
        sizes.append(len(pickle.dumps(learn(model, slice(top, top + 60)))))
    assert max(sizes[1:]) < 1.001 * sizes[0]


@BOTH
def test_an_interrupted_call_can_be_repeated(name, monkeypatch):
    expected = answer(learn(learn(narrow(name), slice(100)), slice(100, 200)), NEW)
    model = learn(narrow(name), slice(100))

    def ctrl_c(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(streaming.History, "solve", ctrl_c)
        learn(model, slice(100, 200))
    assert_allclose(answer(learn(model, slice(100, 200)), NEW), expected, atol=1e-9)


@pytest.mark.parametrize("step_landmarks", ["auto", 16])
def test_it_goes_on_from_fit_but_not_from_a_saved_fit(step_landmarks, tmp_path):
    model = make("regressor", "features", step_landmarks=step_landmarks)
    first = [row for row in range(30) if Y[row] < 2]
    mt.save(model.fit([X[row] for row in first], Y[first]), tmp_path / "model")
    learn(model, slice(32, 62, 3))  # which are all 2
    low, middle, high = (model.predict(X[label:30:3]).mean() for label in (0, 1, 2))
    assert low + 0.4 < middle < high
    with pytest.raises(ValueError, match="partial_fit from the start"):
        learn(mt.load(tmp_path / "model"), slice(30))


def test_what_it_cannot_do_is_named():
    with pytest.raises(ValueError, match="classes must be passed"):
        narrow("classifier").partial_fit(X[:9], Y[:9])
    with pytest.raises(ValueError, match="needs all the labels at once"):
        learn(narrow("classifier").set_params(class_weight="balanced"), slice(9))
    with pytest.raises(ValueError, match="label 5, which is not among"):
        learn(narrow("classifier"), slice(9)).partial_fit(X[:1], [5])
    with pytest.raises(ValueError, match="2 columns, and the model has 1"):
        learn(narrow("regressor"), slice(9)).partial_fit(X[:3], np.ones((3, 2)))
    with pytest.raises(ValueError, match="works on features"):
        learn(make("regressor", "exact"), slice(9))
