"""The penalty, probabilities, deviations and scores hold out what belongs together."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import r2_score
from sklearn.model_selection import GroupKFold, LeaveOneGroupOut, cross_val_predict, cross_val_score

import mask_torch as mt
from mask_torch.solvers import rows as sampling
from mask_torch.solvers import streaming
from tests.estimators.helpers import answer, make, waves

SMALL = {"views": ("level",), "multiscale": False}


def recordings(count, seed):
    """Six overlapping pieces of each recording of noise, which has a random target."""
    rng = np.random.default_rng(seed)
    return mt.cut(list(rng.normal(size=(count, 26))), 21, 1), rng.normal(size=count).repeat(6)


@pytest.mark.slow
@pytest.mark.parametrize("path", ["exact", "features", "landmarks"])
def test_the_score_is_that_of_refits_without_each_group(path):
    (X, y), groups = waves(noise=0.8), np.arange(30) // 5
    kernel = make("kernel", "exact" if path == "landmarks" else path, dtype="float64").fit(X)
    model = mt.RNTKRegressor(kernel=FrozenEstimator(kernel), alpha=0.1)
    refits = cross_val_predict(model, X, y, groups=groups, cv=LeaveOneGroupOut())
    model.set_params(n_landmarks=30 if path == "landmarks" else "auto")
    assert model.fit(X, y, groups=groups).loo_score_ == pytest.approx(r2_score(y, refits))
    assert model.fit(X, y).loo_score_ != pytest.approx(r2_score(y, refits))


@pytest.mark.slow
@pytest.mark.parametrize("path", ["exact", "dual", "moments", "partial"])
@pytest.mark.parametrize("known", ["cut", "windows", "copies"])
def test_noise_that_repeats_is_not_taken_for_a_signal(path, known, monkeypatch):
    monkeypatch.setattr(sampling, "SAMPLE", 150)
    monkeypatch.setattr(streaming, "_BLOCK", 50)
    (X, y), (new, truth) = recordings(40, 0), recordings(100, 1)
    X = {"cut": X, "windows": X.sequences, "copies": [X[i - i % 6] for i in range(240)]}[known]
    settings = {"exact": None, "dual": 256, "moments": 128, "partial": 128}
    kernel = mt.SequenceKernel(**SMALL, step_landmarks=settings[path], sigma_b=0, sigma_u=3)
    classifier, regressor = mt.RNTKClassifier(kernel=kernel), mt.RNTKRegressor(kernel=kernel)
    if path == "partial":
        for rows in (slice(120), slice(120, 240)):
            classifier.partial_fit(X[rows], y[rows] > 0, [False, True])
            regressor.partial_fit(X[rows], y[rows])
    else:
        classifier.fit(X, y > 0), regressor.fit(X, y)
    limit = 0.5 + 3 * 0.5 / np.sqrt(25)  # the sample holds 25 recordings at least
    assert classifier.loo_score_ < limit
    assert classifier.predict_proba(new).max(axis=1).mean() < limit
    assert regressor.loo_score_ < 0.3
    mean, deviation = regressor.predict(new, return_std=True)
    assert np.mean(abs(mean - truth) < 1.96 * deviation) > 0.8


def test_the_same_noise_fools_a_model_that_cannot_see_the_overlaps():
    X, y = recordings(40, 0)
    jittered = np.array(X.sequences) + np.random.default_rng(0).normal(0, 1e-3, (240, 21, 1))
    assert mt.RNTKClassifier().fit(jittered, y > 0).loo_score_ > 0.8


@pytest.mark.parametrize("name", ["classifier", "regressor"])
def test_one_recording_is_held_out_in_stretches(name):
    rng = np.random.default_rng(0)
    pieces = mt.cut([rng.normal(size=619)], 20, 1).take(slice(0, 600, 2))
    y = rng.permutation(np.arange(30) % 2).repeat(10)
    with pytest.warns(UserWarning, match="only one group or recording, so stretches"):
        model = make(name, "features").fit(pieces, y)
    assert model.loo_score_ < (0.5 + 3 * 0.5 / np.sqrt(30) if name == "classifier" else 0.2)


def test_classes_that_lie_in_one_group_each_are_held_out_singly():
    X, y = waves()
    expected = make("classifier", "features").fit(X, y)
    with pytest.warns(UserWarning, match="each class is found in only one.*single sequences"):
        model = make("classifier", "features").fit(X, y, groups=y)
    assert_allclose(model.predict_proba(X), expected.predict_proba(X), atol=1e-6)


@pytest.mark.parametrize("name", ["classifier", "regressor"])
def test_groups_that_come_one_at_a_time_give_what_one_fit_gives(name, tmp_path):
    (X, y), people = waves(noise=0.8), np.arange(30) // 10
    data, kernel = mt.SequenceData(X, groups=people), make("kernel", "features").fit(X)
    model = make(name, "features").set_params(kernel=FrozenEstimator(kernel))
    whole = clone(model).fit(data[::-1], y[::-1])
    with pytest.warns(UserWarning, match="only one group"):
        model.partial_fit(data[:7], y[:7], *[[0, 1, 2]] * (name == "classifier"))
    mt.save(model, tmp_path / "model")
    model = mt.load(tmp_path / "model").partial_fit(X[7:], y[7:], groups=people[7:])
    assert model.loo_score_ == pytest.approx(whole.loo_score_, abs=1e-4)
    assert_allclose(answer(model, X), answer(whole, X), atol=1e-3)


def test_scikit_learn_passes_the_groups_on_with_the_data():
    (X, y), people = waves(noise=0.8), np.arange(30) // 5
    scores = cross_val_score(
        make("regressor", "features"),
        mt.SequenceData(X, groups=people),
        y,
        groups=people,
        cv=GroupKFold(2),
        scoring=lambda model, *_: model.loo_score_,
    )
    train = next(GroupKFold(2).split(X, y, people))[0]
    model = make("regressor", "features").fit([X[i] for i in train], y[train], groups=people[train])
    assert scores[0] == pytest.approx(model.loo_score_)


def test_the_score_of_noise_is_near_chance():
    """With a large penalty, leaving a sequence out would always count against its class."""
    X, y = np.random.default_rng(0).normal(size=(200, 8)), np.arange(200) % 2
    model = make("classifier", "features", **SMALL).set_params(alpha=1e4).fit(X, y)
    assert abs(model.loo_score_ - 0.5) < 4 * 0.5 / np.sqrt(200)


def test_many_small_classes_score_as_with_one_sequence_fewer_each(monkeypatch):
    monkeypatch.setattr(sampling, "SAMPLE", 300)
    rng = np.random.default_rng(0)
    habits = rng.normal(size=(200, 12))

    def members(count):
        X = habits.repeat(count, axis=0)
        return X + rng.normal(0, 0.5, X.shape), np.arange(200).repeat(count)

    model, (new, truth) = make("classifier", "features"), members(2)
    fewer = clone(model).fit(*members(2)).score(new, truth)
    error = 3 * np.sqrt(0.25 / 300 + 0.25 / 400)
    assert abs(model.fit(*members(3)).loo_score_ - fewer) < error
    assert abs(model.predict_proba(new).max(axis=1).mean() - model.score(new, truth)) < error
