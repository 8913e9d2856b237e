"""Many sequences on features: blocks bound the memory, and change no result."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose

from mask_torch.compute import matrices
from mask_torch.estimators.core import landmarks, training
from mask_torch.solvers import rows as sampling
from mask_torch.solvers import spectrum, streaming
from tests.estimators.helpers import METHODS, answer, make, waves

pytestmark = pytest.mark.filterwarnings("ignore:the neighbour graph falls")


@pytest.fixture(autouse=True)
def few_are_many(monkeypatch):
    monkeypatch.setattr(training, "_GRAM", 60)
    monkeypatch.setattr(landmarks, "_AXES_SAMPLE", 60)
    monkeypatch.setattr(sampling, "SAMPLE", 60)
    monkeypatch.setattr(streaming, "_BLOCK", 60)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["classifier", "regressor", "pca", "kmeans"])
def test_memory_grows_far_less_than_the_features_would(name, monkeypatch):
    monkeypatch.setattr(matrices, "_PIECE_FEATURES", 2**16)
    monkeypatch.setattr(spectrum, "_ENTRIES", 2**18)
    monkeypatch.setattr("mask_torch.estimators.kmeans._RANK", 16)
    model, peaks = make(name, "features", views=("level", "shape"), step_landmarks=256), []
    data = np.random.default_rng(0).normal(size=(6000, 3))
    model.fit(data[:99], data[:99, 0] > 0)  # imports and compiles
    for count in (2000, 6000):
        tracemalloc.start()
        try:
            model.fit(data[:count], data[:count, 0] > 0)
            peaks.append(tracemalloc.get_traced_memory()[1])
        finally:
            tracemalloc.stop()
    assert peaks[1] - peaks[0] < 4000 * 4 * model.kernel_.state_.module.width / 4


@pytest.mark.slow
@pytest.mark.parametrize("name", METHODS)
def test_order_blocks_and_threads_change_nothing(name, monkeypatch):
    (X, y), new = waves(150, noise=0.5, shortest=6, longest=12), waves(6, seed=1)[0]
    settings = {"dtype": "float64", "step_landmarks": 16}
    expected = answer(make(name, "features", **settings, n_jobs=1).fit(X, y), new)
    order = np.random.default_rng(0).permutation(len(X))
    monkeypatch.setattr(matrices, "_PIECE_CELLS", 1)
    model = make(name, "features", **settings, n_jobs=3).fit([X[i] for i in order], y[order])
    # t-SNE magnifies rounding, more with every step.
    assert_allclose(answer(model, new), expected, atol=1e-3 if name == "tsne" else 1e-6)
