"""The neighbours and the pairs' shares that the map page asks of a model."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import mask_torch as mt
from mask_torch.compute.linear import Linear
from mask_torch.estimators.core.method import opened
from mask_torch.estimators.inspection import neighbors_under, pair_shares, work_of_pairs
from mask_torch.plots.inputs import as_data
from tests.estimators.helpers import TWO_FAMILIES, make, waves

X, _ = waves(14, shortest=20, longest=60)
PAIRS = [(3, 9), (0, 1), (9, 12), (0, 9), (5, 5), (13, 2)]
KERNELS = {
    "exact": {"step_landmarks": None},
    "features": {"step_landmarks": 32},
    "windows": TWO_FAMILIES | {"window": 8},
    "both directions": {"multiscale": False, "bidirectional": True},
    "raw": {"multiscale": False, "normalize": False},
}


@pytest.mark.slow
@pytest.mark.parametrize("settings", KERNELS.values(), ids=KERNELS)
def test_a_pairs_shares_are_those_of_a_model_with_one_reference(settings):
    model = mt.RNTKPCA(kernel=mt.SequenceKernel(**settings)).fit(X)
    runner, x = opened(model, X, None)
    sides = np.ravel(PAIRS)
    own, others = x[sides], x[np.fliplr(PAIRS).ravel()]
    if runner.fitted.has_features:
        single = Linear(None, runner.encode(others).numpy().T, np.zeros(len(sides)))
    else:
        single = Linear(others, np.eye(len(sides)), np.zeros(len(sides)))
    expected, constants = single.shares(runner, own, np.arange(len(sides)))

    found = [side for pair in pair_shares(model, as_data(X, None, model), PAIRS) for side in pair]
    assert_allclose(np.concatenate(found), expected, atol=1e-4 * abs(expected).max())
    totals = np.array([side.sum() for side in found]) + constants
    assert_allclose(totals, runner.paired(own, others), rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("path", ["exact", "features", "landmarks"])
def test_neighbours_are_the_nearest_under_the_models_kernel(path):
    model = make("neighbors", path).fit(X)
    distances, indices = model.kneighbors()
    found = neighbors_under(model, X, 3)
    assert_allclose(found.distances, distances, atol=1e-3)
    assert found.indices.tolist() == indices.tolist()


def test_the_work_of_a_pair_is_linear_in_length_with_features():
    steps = np.array([[100, 100], [1000, 1000]])
    for path, growth in ("features", 10), ("landmarks", 100):
        short, long = work_of_pairs(make("pca", path).fit(X), steps)
        assert long / short == pytest.approx(growth, rel=0.01)
