import logging
import tracemalloc

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import mask_torch as mt
from mask_torch import resources
from mask_torch.compute import budget
from mask_torch.estimators.core import landmarks, space, training
from mask_torch.solvers import rows as sampling
from mask_torch.solvers import search
from tests.estimators.helpers import METHODS, TWO_FAMILIES, make, waves

X, Y = waves(200, noise=0.5)
EXACT = mt.SequenceKernel(**TWO_FAMILIES)


@pytest.mark.slow
def test_features_approach_the_kernel_and_know_their_error():
    gram = EXACT.fit_transform(X)
    errors = []
    for count in (8, 64, None):
        model = mt.RNTKFeatures(count, kernel=EXACT)
        features = model.fit_transform(X)
        assert features.shape == (200, count or 200)
        errors.append(
            np.sqrt(np.mean((features @ features.T - gram)[~np.eye(200, dtype=bool)] ** 2))
        )
        assert model.approximation_error_ == pytest.approx(errors[-1], rel=0.3, abs=1e-5)
    assert errors[0] > 2 * errors[1] > 1e-5 > errors[2]


def test_duplicate_landmarks():
    copies = X[:5] * 8 + [x + 1e-7 for x in X[:5]]
    model = mt.RNTKFeatures(20, kernel=EXACT)
    features = model.fit_transform(copies)
    assert (model.n_landmarks_, features.shape[1]) == (5, 20)
    assert_allclose(features @ features.T, EXACT.fit_transform(copies), atol=1e-4)
    assert np.linalg.norm(model.transform(X), axis=1).max() < 1 + 1e-4


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:the neighbour graph falls")
@pytest.mark.parametrize("name", METHODS)
@pytest.mark.parametrize("path", ["landmarks", "features"])
def test_no_square_array_exists(name, path, monkeypatch):
    monkeypatch.setattr(training, "_GRAM", 100)
    monkeypatch.setattr(landmarks, "_AXES_SAMPLE", 100)
    monkeypatch.setattr(sampling, "SAMPLE", 100)
    count = 4000
    data = np.random.default_rng(0).normal(size=(count, 3))
    model = make(name, path, **{"step_landmarks": 8} if path == "features" else {})
    if name == "tsne":
        model.set_params(max_iter=4, perplexity=5)
    model.fit(data[:50], data[:50, 0] > 0)  # imports and compiles
    tracemalloc.start()
    try:
        model.fit(data, data[:, 0] > 0)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 2 * count**2


def test_auto_stays_exact_while_it_can_and_says_so(monkeypatch, caplog):
    caplog.set_level(logging.INFO, "mask_torch")
    assert mt.RNTKPCA(kernel=EXACT).fit(X).n_landmarks_ is None
    assert "exact" in caplog.text
    monkeypatch.setattr(budget, "_LANDMARKS", (16, 8))
    for limit, value in [("_AFFORDABLE_BYTES", 1e5), ("_AFFORDABLE_CELLS", 1e4)]:
        with monkeypatch.context() as patch:
            patch.setattr(budget, limit, value)
            count = mt.RNTKPCA(kernel=EXACT).fit(X).n_landmarks_
        assert count in (8, 16)
        assert f"Using {count} landmarks" in caplog.text


def test_a_long_job_starts_with_an_estimate(monkeypatch, caplog):
    caplog.set_level(logging.INFO, "mask_torch")
    monkeypatch.setattr(budget, "_LONG_JOB", 0)
    mt.RNTKPCA(kernel=EXACT, n_landmarks=8).fit(X)
    assert "Estimate for 200 sequences with 8 features: about" in caplog.text


@pytest.mark.parametrize("model", [EXACT, mt.RNTKPCA(n_landmarks=None)], ids=["kernel", "pca"])
def test_a_job_that_cannot_fit_is_refused(model, monkeypatch):
    monkeypatch.setattr(resources, "available_memory", lambda device: 10**9)
    with pytest.raises(MemoryError, match=r"needs \d+.\d GB.*1.0 GB is free.*n_landmarks"):
        model.fit_transform(np.random.default_rng(0).normal(size=(40_000, 2)))


def test_the_searches_for_large_inputs_agree_with_the_plain_ones(monkeypatch):
    model = mt.RNTKNeighbors(kernel=EXACT).fit(X)
    features = mt.RNTKFeatures(16, kernel=EXACT).fit_transform(X)
    plain, graph = model.kneighbors()[0], search.in_features(torch.from_numpy(features), 5, 0)
    monkeypatch.setattr(space, "_SYMMETRIC", 0)
    monkeypatch.setattr(search, "_BRUTE_FORCE", 0)
    assert_allclose(model.kneighbors()[0], plain, atol=1e-5)
    found = search.in_features(torch.from_numpy(features), 5, 0)
    assert np.isclose(found.distances, graph.distances, atol=1e-4).mean() > 0.95
