from dataclasses import replace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge
from torch.utils._python_dispatch import TorchDispatchMode

from mask_torch.sequences.groups import ALONE
from mask_torch.solvers import rows as sampling
from mask_torch.solvers.rows import Rows
from mask_torch.solvers.streaming import History
from mask_torch.solvers.variance import posterior

FORMS = pytest.mark.parametrize(
    ("count", "width"), [(60, 80), (150, 200), (3000, 20)], ids=["sample", "dual", "primal"]
)


@pytest.fixture(autouse=True)
def small_sample(monkeypatch):
    monkeypatch.setattr(sampling, "SAMPLE", 100)


def rows_of(count, width, dtype="float64", smallest=0.1, seed=0):
    """Features away from 0, whose axes have deviations from 1 down to `smallest`."""
    rng = np.random.default_rng(seed)
    latent = rng.normal(size=(count, width))
    turn = np.linalg.qr(rng.normal(size=(width, width)))[0]
    features = (latent * np.geomspace(1, smallest, width) @ turn + 1).astype(dtype)
    targets = latent @ rng.normal(size=(width, 2)) + rng.normal(size=(count, 2))
    keys = rng.integers(2**64, size=count, dtype=np.uint64)
    return Rows(features, targets, rng.uniform(0.5, 2, count), keys)


def solved(rows, *alphas, block=70):
    history = History()
    for top in range(0, len(rows), block):
        history.add(rows.take(np.arange(top, min(top + block, len(rows)))))
    return history.solve(np.array(alphas) if alphas else None, shared=False)


def peer(rows, alpha, which=slice(None)):
    columns = rows.features.double().numpy(), rows.targets.numpy(), rows.weights
    return Ridge(alpha, solver="svd").fit(*(column[which] for column in columns))


@pytest.mark.slow
@FORMS
@pytest.mark.parametrize("units", ["rows", "copies", "groups", "mixed"])
def test_each_form_is_weighted_ridge_without_each_unit(count, width, units):
    rows, numbers = rows_of(count, width), np.arange(count)
    if units in ("copies", "mixed"):
        rows = replace(rows, keys=rows.keys[numbers % (count // 3 + 1)], parts=None)
    if units in ("groups", "mixed"):
        groups = 7 * (rows.keys % 4).astype(np.int64)
        rows = replace(rows, groups=np.where((groups == 0) & (units == "mixed"), ALONE, groups))
    fit, sample, _ = solved(rows, 0.3)
    assert_allclose(fit.weights, peer(rows, 0.3).coef_.T, atol=1e-7)
    assert_allclose(fit.offset, peer(rows, 0.3).intercept_, atol=1e-7)
    mean = np.average(rows.targets, 0, rows.weights)
    for place in range(0, 60, 5):
        others = rows.grouping.units() != sample.grouping.units()[place]
        expected = peer(rows, 0.3, others).predict(sample.features[[place]].numpy())[0]
        assert_allclose(fit.held_out[place], expected, 1e-6)
        drift = np.average(rows.targets[others], 0, rows.weights[others]) - mean
        assert_allclose(fit.drift[place], drift, atol=1e-9)


@FORMS
def test_each_output_has_its_own_penalty(count, width):
    rows, alphas = rows_of(count, width, smallest=1), (0.01, 1e6)
    rng = np.random.default_rng(1)
    features = rows.features.numpy()[:, :5] @ rng.normal(size=(5, width))
    targets = np.column_stack([features[:, 0], rng.normal(size=count)])
    rows = replace(rows, features=features, targets=targets)
    fit = solved(rows, *alphas).ridge
    assert tuple(fit.alphas.tolist()) == alphas
    for output, alpha in enumerate(alphas):
        assert_allclose(fit.weights[:, output], peer(rows, alpha).coef_[output], atol=1e-7)


def test_the_penalty_allows_for_the_rows_of_a_group_that_the_sample_lacks():
    """Thirty near-copies of each row need thirty times the penalty."""
    few, numbers = rows_of(100, 40, smallest=1), np.arange(3000) % 100
    noise = np.random.default_rng(1).normal(0, 6, (100, 2))
    few = replace(few, targets=few.targets + torch.as_tensor(noise), weights=np.ones(100))
    many = replace(few.take(numbers), keys=rows_of(3000, 1).keys, groups=numbers, parts=None)
    ratios = solved(many).ridge.alphas / solved(few).ridge.alphas
    assert 6 < ratios.min() <= ratios.max() < 150


def test_the_held_out_variance_is_that_of_a_process_without_the_unit():
    rows, units, alphas = rows_of(30, 50), np.arange(30) % 13, torch.tensor([0.1, 2.0]).double()
    gram, weights = rows.features @ rows.features.T, torch.as_tensor(rows.weights)
    held_out = posterior(gram[:, :20], gram.diagonal(), weights, units, alphas).held_out
    for row in (0, 9, 15, 29):
        known = np.flatnonzero(units[:20] != units[row])
        for output, alpha in enumerate(alphas.tolist()):
            system = np.pad(
                gram.numpy()[known][:, known] + np.diag(alpha / rows.weights[known]), (0, 1)
            )
            system[-1, :-1] = system[:-1, -1] = 1
            right = np.append(gram[row, known], 1)
            expected = (
                gram[row, row] - right @ np.linalg.solve(system, right) - alpha / weights[:20].sum()
            )
            assert held_out[row, output] == pytest.approx(float(expected))


@pytest.mark.parametrize(("dtype", "smallest"), [("float32", 1e-2), ("float64", 1e-5)])
def test_the_floor_on_the_penalty_spares_faint_axes_of_many_rows(dtype, smallest):
    rows = rows_of(100_000, 20, dtype, smallest)
    fit, first = solved(rows, 1e-12, block=5000).ridge, rows.features[:500].double()
    assert_allclose(
        first @ fit.weights + fit.offset, peer(rows, 1e-12).predict(first.numpy()), atol=0.01
    )


def test_the_sample_holds_heavy_rows_and_still_stands_for_all():
    shares = []
    for seed in range(20):
        rows = rows_of(10_000, 2, seed=seed)
        rows = replace(rows, weights=np.where(np.arange(10_000) < 10, 999.0, 1.0))
        actual = solved(rows, 1.0, block=2500)
        heavy = actual.sample.weights > 1
        assert heavy.sum() == 10
        shares.append(actual.standing[heavy].sum() / actual.standing.sum())
    error = 3 * np.std(shares) / np.sqrt(20)
    assert abs(np.mean(shares) - 0.5) < error
    assert abs(actual.sample.weights[heavy].sum() / actual.sample.weights.sum() - 0.5) > error


@pytest.mark.parametrize(("count", "width"), [(600, 800), (5000, 40)], ids=["dual", "primal"])
def test_many_copies_of_a_few_rows_are_solved_with_the_least_penalty(count, width):
    few = rows_of(3, width, "float32")
    rows = replace(few.take(np.arange(count) % 3), keys=rows_of(count, 1).keys, parts=None)
    whole = solved(rows, 1e-12, block=2500).ridge
    assert 1e-12 < whole.alphas[0] < 1e-3 * count
    assert_allclose(few.features.double() @ whole.weights + whole.offset, few.targets, atol=0.02)


@pytest.mark.parametrize(("count", "width"), [(150, 200), (3000, 20)], ids=["dual", "primal"])
def test_only_the_ratio_of_weights_and_penalty_counts(count, width):
    rows = rows_of(count, width, "float32")
    expected = solved(rows, 0.3).ridge
    actual = solved(replace(rows, weights=1e-9 * rows.weights), 0.3e-9).ridge
    assert_allclose(actual.weights, expected.weights, atol=1e-3)
    assert_allclose(actual.held_out, expected.held_out, atol=1e-2)


class Downloads(TorchDispatchMode):
    """Counts the single values that are read from tensors."""

    count = 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        self.count += function is torch.ops.aten._local_scalar_dense.default
        return function(*args, **kwargs or {})


@FORMS
@pytest.mark.parametrize("grouped", [False, True])
def test_the_work_stays_on_the_device_of_the_features(count, width, grouped, monkeypatch):
    """A tensor that is made without naming a device lands on "meta", which nothing can use."""
    rows = rows_of(count, width, "float32")
    rows = replace(rows, groups=np.arange(count) % 7) if grouped else rows
    expected = solved(rows).ridge
    for method in ("numpy", "cpu"):
        monkeypatch.setattr(torch.Tensor, method, None)
    with torch.device("meta"), Downloads() as downloads:
        fit = solved(rows).ridge
    assert torch.equal(fit.weights, expected.weights)
    assert downloads.count < (80 if grouped else 10)
