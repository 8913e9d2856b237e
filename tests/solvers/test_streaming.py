import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge, RidgeCV

from mask_torch.solvers import streaming
from mask_torch.solvers.streaming import History, Rows


@pytest.fixture(autouse=True)
def small_sample(monkeypatch):
    monkeypatch.setattr(streaming, "SAMPLE", 100)


def rows_of(count, width, dtype="float64", smallest=0.1, seed=0):
    """Features away from 0, whose axes have deviations from 1 down to `smallest`."""
    rng = np.random.default_rng(seed)
    latent = rng.normal(size=(count, width))
    turn = np.linalg.qr(rng.normal(size=(width, width)))[0]
    features = (latent * np.geomspace(1, smallest, width) @ turn + 1).astype(dtype)
    targets = latent @ rng.normal(size=(width, 2)) + rng.normal(size=(count, 2))
    keys = rng.integers(2**64, size=count, dtype=np.uint64)
    return Rows(features, targets, rng.uniform(0.5, 2, count), keys)


def solved(rows, alpha, block=70):
    history = History()
    for top in range(0, len(rows.keys), block):
        history.add(rows.take(slice(top, top + block)))
    return history.solve(np.array([alpha]))


@pytest.mark.parametrize(
    ("count", "width"), [(60, 80), (150, 200), (3000, 20)], ids=["sample", "dual", "primal"]
)
def test_each_form_is_weighted_ridge_with_its_leave_one_out(count, width):
    rows = rows_of(count, width)
    found = solved(rows, 0.3)
    peer = RidgeCV([0.3], scoring="r2", store_cv_results=True).fit(*rows[:3])
    assert_allclose(found.whole.weights, peer.coef_.T, atol=1e-7)
    assert_allclose(found.whole.offset, peer.intercept_, atol=1e-7)
    for place, row in enumerate(rows.sampled()[:3]):
        refit = Ridge(0.3).fit(*rows.take(np.arange(count) != row)[:3])
        assert_allclose(found.whole.held_out[place], refit.predict(rows.features[[row]])[0], 1e-6)


@pytest.mark.parametrize(("dtype", "smallest"), [("float32", 1e-2), ("float64", 1e-5)])
def test_the_floor_on_the_penalty_spares_faint_axes_of_many_rows(dtype, smallest):
    rows = rows_of(100_000, 20, dtype, smallest)
    whole = solved(rows, 1e-12, block=5000).whole
    peer = Ridge(1e-12, solver="svd").fit(rows.features.astype(float), *rows[1:3])
    found = rows.features[:500] @ whole.weights + whole.offset
    assert_allclose(found, peer.predict(rows.features[:500].astype(float)), atol=0.01)


def test_the_sample_holds_heavy_rows_and_still_stands_for_all():
    shares = []
    for seed in range(20):
        rows = rows_of(10_000, 2, seed=seed)
        rows = rows._replace(weights=np.where(np.arange(10_000) < 10, 999.0, 1.0))
        found = solved(rows, 1.0, block=2500)
        heavy = found.sample.weights > 1
        assert heavy.sum() == 10
        shares.append(found.standing[heavy].sum() / found.standing.sum())
    error = 3 * np.std(shares) / np.sqrt(20)
    assert abs(np.mean(shares) - 0.5) < error
    assert abs(found.sample.weights[heavy].sum() / found.sample.weights.sum() - 0.5) > error


@pytest.mark.parametrize(("count", "width"), [(600, 800), (5000, 40)], ids=["dual", "primal"])
def test_many_copies_of_a_few_rows_are_solved_with_the_least_penalty(count, width):
    few = rows_of(3, width, "float32")
    rows = few.take(np.arange(count) % 3)._replace(keys=rows_of(count, 1).keys)
    whole = solved(rows, 1e-12, block=2500).whole
    assert 1e-12 < whole.alpha < 1e-3 * count
    assert_allclose(few.features @ whole.weights + whole.offset, few.targets, atol=0.02)


@pytest.mark.parametrize(("count", "width"), [(150, 200), (3000, 20)], ids=["dual", "primal"])
def test_only_the_ratio_of_weights_and_penalty_counts(count, width):
    rows = rows_of(count, width, "float32")
    expected = solved(rows, 0.3).whole
    found = solved(rows._replace(weights=1e-9 * rows.weights), 0.3e-9).whole
    assert_allclose(found.weights, expected.weights, atol=1e-3)
    assert_allclose(found.held_out, expected.held_out, atol=1e-2)
