"""What every estimator promises, on each path."""

import pickle
import warnings
from copy import deepcopy

import numpy as np
import pandas as pd
import pytest
import torch
from joblib import parallel_config
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from torch.nn.utils.rnn import pack_sequence

import mask_torch as mt
from tests.estimators.helpers import CASES, answer, make, padded, waves

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:the neighbour graph falls")]
X, Y = waves()
NEW = waves(5, seed=1, shortest=4, longest=40)[0]


@pytest.fixture(params=CASES, ids="-".join)
def model(request):
    return make(*request.param)


@pytest.fixture(scope="module", params=CASES, ids="-".join)
def shared(request):
    return make(*request.param).fit(X, Y)


@pytest.fixture
def fitted(shared):
    return deepcopy(shared)


def test_a_row_depends_on_its_own_sequence_alone(fitted):
    together = answer(fitted, NEW)
    assert len(together) == len(NEW)
    assert np.isfinite(together).all()
    beside_a_long_one = answer(fitted, [np.ones((900, 2)), *NEW[::-1]])[:0:-1]
    alone = np.concatenate([answer(fitted, [x]) for x in NEW])
    scale = abs(together).max()
    assert_allclose(beside_a_long_one, together, atol=2e-5 * scale)
    assert_allclose(alone, together, atol=2e-5 * scale)


def test_every_input_form(fitted):
    expected, model = answer(fitted, NEW), clone(fitted)
    model.fit(padded(X, fill=9.0, extra=2), Y, lengths=[len(x) for x in X])
    tensors = [torch.tensor(x, requires_grad=True) for x in NEW]
    for form in (padded(NEW), tensors, pack_sequence(tensors, enforce_sorted=False)):
        assert_array_equal(answer(model, form), expected)
    assert_array_equal(answer(model, padded(NEW, 0), lengths=[len(x) for x in NEW]), expected)
    model.set_params(channels_first=True).fit([x.T for x in X], Y)
    assert_array_equal(answer(model, [x.T for x in NEW]), expected)


def test_missing_values(fitted):
    gappy = [np.insert(x, 2, np.nan, axis=0) for x in NEW]
    with pytest.raises(ValueError, match=r"sequence 0 has NaN at step 2, channel 0"):
        answer(fitted, gappy)
    expected = answer(fitted, NEW)
    assert_array_equal(answer(fitted.set_params(missing="drop"), gappy), expected)
    filled = [np.insert(x, 2, (x[1] + x[2]) / 2, axis=0) for x in NEW]
    fitted.set_params(missing="interpolate")
    assert_allclose(answer(fitted, gappy), answer(fitted, filled), atol=1e-3)


def test_pickle_and_clone(shared):
    with pytest.raises(NotFittedError):
        answer(clone(shared), NEW)
    assert_array_equal(answer(pickle.loads(pickle.dumps(shared)), NEW), answer(shared, NEW))


@pytest.mark.parametrize(("name", "path"), [case for case in CASES if case[1] != "landmarks"])
def test_the_order_of_the_training_sequences_changes_nothing(name, path):
    order = np.random.default_rng(0).permutation(len(X))
    models = [make(name, path, dtype="float64") for _ in "ab"]
    expected = answer(models[0].fit(X, Y), NEW)
    found = answer(models[1].fit([X[i] for i in order], Y[order]), NEW)
    if name == "features" and path == "exact":  # any rotation of the features is as good
        expected, found = expected @ expected.T, found @ found.T
    assert_allclose(found, expected[:, order] if name == "kernel" else expected, atol=1e-6)


def test_other_channels_are_refused(shared):
    with pytest.raises(ValueError, match=r"expected 2 channels and got 1.*channels_first"):
        answer(shared, [x[:, 0] for x in NEW])


@pytest.mark.parametrize("copies", [[0] * 12, [0, 1] * 6, [0, 1], [0]], ids=str)
def test_too_few_distinct_sequences(model, copies):
    supervised = isinstance(model, mt.RNTKClassifier | mt.RNTKRegressor)
    data, labels = [X[i] for i in copies], np.arange(len(copies)) % 2
    if supervised and len(copies) == 1:
        with pytest.raises(ValueError, match="two"):
            model.fit(data, labels)
        return
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        rows = answer(model.fit(data, labels), data + NEW)
    assert len(rows) == len(data) + len(NEW)
    assert np.isfinite(rows).all()
    assert not [warning for warning in caught if warning.category is RuntimeWarning]
    if not (supervised or isinstance(model, mt.SequenceKernel | mt.RNTKFeatures)):
        assert any("distinct" in str(warning.message) for warning in caught)


def test_transformers_agree_with_themselves_and_name_their_columns(model):
    if not hasattr(model, "transform"):
        pytest.skip("not a transformer")
    frame = model.set_output(transform="pandas").fit_transform(X)
    assert isinstance(frame, pd.DataFrame)
    assert list(frame.columns) == list(model.get_feature_names_out())
    assert_allclose(model.transform(X), frame, atol=2e-4 * abs(frame.to_numpy()).max())


def test_named_channels_match_by_name():
    def named(sequences, channels):
        return mt.SequenceData(
            sequences, [""] * len(sequences), None, channels, named_channels=True
        )

    model = mt.RNTKPCA().fit(named(X, ["a", "b"]))
    swapped = named([x[:, ::-1] for x in NEW], ["b", "a"])
    assert_array_equal(model.transform(swapped), model.transform(NEW))
    with pytest.raises(ValueError, match="fitted on 'b', 'a', and the data has 'c', 'a'"):
        model.transform(named(NEW, ["a", "c"]))


def test_parallel_grid_search_reaches_the_default_kernel():
    grid = {"kernel__sigma_u": [1e-6, 1.0], "kernel__views": [("level",)]}
    with warnings.catch_warnings(action="ignore"), parallel_config("threading"):
        search = GridSearchCV(mt.RNTKClassifier(), grid, cv=2, n_jobs=2).fit(X, Y)
    assert search.best_params_["kernel__sigma_u"] == 1.0
    assert search.best_estimator_.kernel_.sigma_u == 1.0
    assert search.score(X, Y) == 1


def test_the_given_kernel_is_not_changed():
    kernel = mt.SequenceKernel(output="distance", normalize=False)
    mt.RNTKKMeans(3, kernel=kernel, missing="drop").fit(X)
    assert vars(kernel) == vars(mt.SequenceKernel(output="distance", normalize=False))
    with pytest.raises(ValueError, match="must be a SequenceKernel"):
        mt.RNTKPCA(kernel=mt.RNTK()).fit(X)
