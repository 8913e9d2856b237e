import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.frozen import FrozenEstimator

import mask_torch as mt
from mask_torch.solvers import rows as sampling
from tests.estimators.helpers import PATHS, answer, make, waves

X, Y = waves(noise=0.8)
NEW = waves(6, seed=1, noise=0.8)[0]


def shifted(count, share, seed):
    """Six steps of noise, which a share of the sequences has half a unit higher."""
    rng = np.random.default_rng(seed)
    labels = (np.arange(count) < share * count).astype(int)
    return rng.normal(size=(count, 6)) + 0.5 * labels[:, None], labels


@pytest.mark.parametrize("path", PATHS)
def test_with_one_kernel_a_weight_is_a_repetition(path):
    kernel = FrozenEstimator(make("kernel", path, dtype="float64").fit(X))
    counts, model = np.arange(30) % 4, mt.RNTKRegressor(kernel=kernel, alpha=0.1)
    rows = np.repeat(np.arange(30), counts)
    expected = model.fit([X[row] for row in rows], Y[rows]).predict(NEW)
    assert_allclose(model.fit(X, Y, sample_weight=counts).predict(NEW), expected, atol=1e-7)


@pytest.mark.slow
@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("name", ["classifier", "regressor"])
def test_zero_weights_remove_and_a_common_factor_changes_nothing(name, path):
    model, weights = make(name, path, dtype="float64"), np.linspace(1, 2, 30)
    expected = answer(model.fit(X[5:], Y[5:], weights[5:]), NEW)
    weights[:5] = 0
    assert_allclose(answer(model.fit(X, Y, weights), NEW), expected, atol=1e-6)
    if name == "classifier":  # the regressor's deviation is that of a sequence of weight 1
        assert_allclose(answer(model.fit(X, Y, 1000 * weights), NEW), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("path", "count", "share"), [("exact", 500, 0.08), ("features", 8000, 0.005)]
)
def test_balancing_finds_a_rare_class_with_calibrated_probabilities(
    path, count, share, monkeypatch
):
    monkeypatch.setattr(sampling, "SAMPLE", 400)  # a uniform sample would hold two rare sequences
    training, (even, labels) = shifted(count, share, 0), shifted(400, 0.5, 1)
    model = make("classifier", path, multiscale=False)
    plain = model.fit(*training).predict_proba(even)[:, 1]
    assert model.loo_balanced_score_ < 0.6 < 0.9 < model.loo_score_
    balanced = model.set_params(class_weight="balanced").fit(*training).predict_proba(even)[:, 1]
    assert np.mean(plain[labels == 1] > 0.5) < 0.3
    assert min(np.mean((balanced > 0.5)[labels == c] == c) for c in (0, 1)) > 0.55
    error = 3 * balanced.std() * np.sqrt(1 / (count * share) + 1 / 400)
    assert abs(balanced.mean() - 0.5) < error < abs(plain.mean() - 0.5)


def test_class_weights_are_sample_weights():
    expected = make("classifier", "features").fit(X, Y, np.where(Y == 2, 5, 1)).predict_proba(NEW)
    model = make("classifier", "features").set_params(class_weight={2: 5})
    assert_allclose(model.fit(X, Y).predict_proba(NEW), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("class_weight", "sample_weight", "message"),
    [
        (None, np.ones(29), "30 sequences, and sample_weight has shape"),
        (None, -np.ones(30), "must not be negative"),
        (None, np.zeros(30), "all zero"),
        (None, np.full(30, np.nan), "sample_weight contains NaN"),
        ("even", None, "class_weight must be None, 'balanced' or a dict"),
        ({0: -1}, None, "class_weight must be a finite number"),
    ],
)
def test_bad_weights_are_named(class_weight, sample_weight, message):
    with pytest.raises(ValueError, match=message):
        mt.RNTKClassifier(class_weight=class_weight).fit(X, Y, sample_weight)
