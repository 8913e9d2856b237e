import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import cross_val_score

import mask_torch as mt
from tests.estimators.helpers import make, padded, waves

X, Y = waves(30, noise=0.8)
NEW, NEW_Y = waves(12, seed=1, noise=0.8)
KERNEL = mt.SequenceKernel(dtype="float64")
TARGETS = 100 + Y + np.random.default_rng(0).normal(0, 0.3, len(Y))


def process(gram, targets, rows, alpha):
    """The mean and variance of a Gaussian process with an unknown constant mean."""
    ones = np.ones((len(gram), 1))
    system = np.block([[gram + alpha * np.eye(len(gram)), ones], [ones.T, 0]])
    right = np.column_stack([rows, np.ones(len(rows))]).T
    weights = np.linalg.solve(system, right)
    return weights[:-1].T @ targets, 1 + alpha - (weights * right).sum(axis=0)


def leave_one_out(gram, targets, alpha):
    others = [np.delete(np.arange(len(gram)), i) for i in range(len(gram))]
    found = [
        process(gram[rest][:, rest], targets[rest], gram[[i]][:, rest], alpha)
        for i, rest in enumerate(others)
    ]
    return np.array(found)[..., 0].T


@pytest.mark.slow
@pytest.mark.parametrize("n_landmarks", [None, len(X)])
def test_the_regressor_matches_refits_and_a_gaussian_process(n_landmarks):
    gram, rows = KERNEL.fit_transform(X), KERNEL.transform(NEW)
    alphas = [1e-3, 0.03, 0.3, 10]
    errors = [np.mean((leave_one_out(gram, TARGETS, a)[0] - TARGETS) ** 2) for a in alphas]
    model = mt.RNTKRegressor(kernel=KERNEL, alpha=alphas, n_landmarks=n_landmarks).fit(X, TARGETS)
    assert model.alpha_ == alphas[np.argmin(errors)]
    assert model.loo_score_ == pytest.approx(1 - min(errors) / TARGETS.var())
    means, variances = leave_one_out(gram, TARGETS, model.alpha_)
    scale = np.mean((means - TARGETS) ** 2 / variances)
    mean, variance = process(gram, TARGETS, rows, model.alpha_)
    deviation = model.predict(NEW, return_std=True)[1]
    assert np.isclose(deviation, np.sqrt(scale * variance), 1e-6).mean() > 0.7  # the rest are novel
    assert (deviation > 0.999999 * np.sqrt(scale * variance)).all()
    assert_allclose(model.predict(NEW), mean)


@pytest.mark.slow
@pytest.mark.parametrize("n_landmarks", [None, 16])
def test_the_standard_deviation_is_calibrated(n_landmarks):
    sequences, labels = waves(600, noise=0.8)
    targets = labels + np.random.default_rng(0).normal(0, 0.5, 600)
    model = mt.RNTKRegressor(n_landmarks=n_landmarks).fit(sequences[:300], targets[:300])
    mean, std = model.predict(sequences[300:], return_std=True)
    squares = ((targets[300:] - mean) / std) ** 2
    standard_error = np.sqrt(2 / 300 + 2 / 300)  # of the held-out mean, and of the fitted scale
    assert abs(np.log(squares.mean())) < 3 * standard_error
    without_noise = np.sqrt(np.maximum(std**2 - 0.25, 0.01))
    assert np.log(np.mean(((targets[300:] - mean) / without_noise) ** 2)) > 3 * standard_error


def test_several_targets():
    both = np.column_stack([TARGETS, -1e6 * TARGETS])
    mean, std = mt.RNTKRegressor().fit(X, both).predict(NEW, return_std=True)
    alone = mt.RNTKRegressor().fit(X, TARGETS).predict(NEW, return_std=True)
    assert_allclose([mean[:, 1] / -1e6, std[:, 1] / 1e6], alone, rtol=1e-6)


def test_the_classifier_is_ridge_on_signs():
    gram, rows = KERNEL.fit_transform(X), KERNEL.transform(NEW)
    names = np.array(["b", "c", "a"], dtype=object)
    model = mt.RNTKClassifier(kernel=KERNEL, alpha=0.1).fit(X, names[Y])
    scores = process(gram, np.where(names[Y, None] == model.classes_, 1, -1), rows, 0.1)[0]
    assert_allclose(model.decision_function(NEW), scores, atol=1e-7)
    assert_array_equal(model.predict(NEW), model.classes_[model.predict_proba(NEW).argmax(axis=1)])
    assert model.score(NEW, names[NEW_Y]) > 0.8


@pytest.mark.slow
def test_probabilities_are_calibrated():
    sequences, labels = waves(600, noise=2)
    model = mt.RNTKClassifier().fit(sequences[:300], labels[:300])
    probabilities = model.predict_proba(sequences[300:])
    right = probabilities.argmax(axis=1) == labels[300:]
    standard_error = right.std() * np.sqrt(2 / 300)
    assert abs(probabilities.max(axis=1).mean() - right.mean()) < 3 * standard_error
    flatter = probabilities**0.25 / (probabilities**0.25).sum(axis=1, keepdims=True)
    assert abs(flatter.max(axis=1).mean() - right.mean()) > 3 * standard_error


@pytest.mark.parametrize("make", [mt.RNTKClassifier, mt.RNTKRegressor])
def test_bad_targets_and_penalties(make):
    with pytest.raises(ValueError, match="30 sequences and 29 values"):
        make().fit(X, Y[1:])
    with pytest.raises(ValueError, match="NaN"):
        make().fit(X, np.where(Y, Y, np.nan))
    with pytest.raises(ValueError, match="alpha"):
        make(alpha=[1, -1]).fit(X, Y)


@pytest.mark.parametrize("absent", ["", " ", None, np.nan, pd.NA])
def test_a_missing_label_is_refused(absent):
    with pytest.raises(ValueError, match=r"sequence 29 has no label \(1 in all"):
        mt.RNTKClassifier().fit(X, ["a", "b"] * 14 + ["a", absent])


def test_an_output_beside_noise_keeps_its_own_penalty():
    both = np.column_stack([Y, np.random.default_rng(0).normal(size=(30, 4))])
    model, alone = (make("regressor", "features").fit(X, y) for y in (both, Y))
    assert model.alpha_[0] == alone.alpha_ < model.alpha_.max() / 100
    actual = np.array(model.predict(NEW, return_std=True))[..., 0]
    assert_allclose(actual, alone.predict(NEW, return_std=True), atol=1e-5)


def test_the_deviation_grows_outside_the_training_data():
    rng = np.random.default_rng(0)

    def sines(periods, steps=60):
        phases = 2 * np.pi * (np.arange(steps) / np.c_[periods] + rng.random((len(periods), 1)))
        return np.sin(phases) + rng.normal(0, 0.3, phases.shape)

    periods, new = rng.uniform(3, 6, 100), rng.uniform(3, 6, 400)
    model = make("regressor", "features").fit(sines(periods), periods)
    mean, deviation = model.predict(sines(new), return_std=True)
    error = np.sqrt(0.95 * 0.05 * (1 / 400 + 1 / 100))  # of the new share, and of the fitted scale
    assert abs(np.mean(abs(mean - new) < 1.96 * deviation) - 0.95) < 3 * error
    assert np.median(deviation) < periods.std() / 4
    shapes, levels = sines([12, 30]), sines([4, 4]) + np.c_[[1, 3]]
    for far in (shapes, levels, [*sines([4], 90), *sines([4], 300)]):
        near, further = model.predict(far, return_std=True)[1]
        assert periods.std() < min(near, further)
        assert far is shapes or 2 * near < further


def test_padded_rows_without_their_lengths_are_refused(tmp_path):
    rows, lengths = padded(X, 0), [len(x) for x in X]
    model = make("classifier", "features")
    with pytest.raises(ValueError, match="ends in 0, which padded the training"):
        cross_val_score(model, rows, Y, params={"lengths": lengths}, error_score="raise")
    mt.save(model.fit(rows, Y, lengths=lengths), tmp_path / "model")
    with pytest.raises(ValueError, match="pass lengths="):
        mt.load(tmp_path / "model").predict(list(rows))
    assert_array_equal(model.predict(padded(X)), model.predict(rows, lengths=lengths))
    assert len(model.predict([np.zeros((5, 2)), X[0]])) == 2
