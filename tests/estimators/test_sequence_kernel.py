import warnings

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from mask_torch import RNTK, SequenceKernel
from mask_torch.compute import matrices
from tests.estimators.helpers import PATHS, TWO_FAMILIES, waves

BARE = {"standardize": False, "add_difference": False, "add_time": False}


def by_hand(X, scale, full):
    """The preparation of docs/views.md, written out."""
    channels = X[0].shape[1]
    if not full:
        X = [(x - x.mean(axis=0)) / np.concatenate(X).std(axis=0) for x in X]
        X = [x / np.sqrt(np.mean(x**2)) for x in X]
    pooled = []
    for x in X:
        spans = max(1, (len(x) + scale // 2) // scale)
        pooled.append(np.repeat(x, spans, axis=0).reshape(spans, len(x), -1).mean(axis=1))
    steps = np.concatenate(pooled)
    values = [(x - steps.mean(axis=0)) / steps.std(axis=0) for x in pooled]
    changes = [np.diff(x, axis=0, prepend=x[:1]) for x in pooled]
    changes = [change / np.concatenate(changes).std(axis=0) for change in changes]
    if not full:
        return [np.hstack(pair) * np.sqrt(2) for pair in zip(values, changes, strict=True)]
    times = [np.linspace(-1, 1, len(x)) * np.sqrt(3 * channels) for x in pooled]
    gain = np.sqrt(2 + 1 / channels)
    return [np.column_stack(parts) * gain for parts in zip(values, changes, times, strict=True)]


def test_one_scale_is_the_rntk_of_the_prepared_sequences():
    X, _ = waves(12)
    expected = RNTK(normalize=True)(by_hand(X, 1, True))
    found = SequenceKernel(multiscale=False, dtype="float64").fit_transform(X)
    assert_allclose(found, expected, atol=1e-9)


def test_level_and_shape_give_the_centred_cosine_of_their_views():
    X, _ = waves(12, shortest=45, longest=60)
    kernel = SequenceKernel(**TWO_FAMILIES, dtype="float64")
    found = kernel.fit_transform(X)
    assert kernel.scales_ == [1, 3, 9]
    centring, total = np.eye(12) - 1 / 12, 0.02
    shares = np.array([1, 3, 9]) ** (-1 / 3)
    for scale, share in zip(kernel.scales_, shares / shares.sum(), strict=True):
        gram = sum(RNTK(normalize=True)(by_hand(X, scale, full)).numpy() for full in (True, False))
        gram = centring @ gram @ centring
        total = total + share * gram / gram.diagonal().mean()
    cosines = total / np.sqrt(np.outer(total.diagonal(), total.diagonal()))
    assert_allclose(found, (1 + cosines) / 2, atol=1e-8)


@pytest.mark.parametrize(
    "settings",
    [
        {"normalize": False, "sigma_v": 2.0},
        {"n_layers": 2, "bidirectional": True, "readout": "last"},
        {"activation": "erf", "kind": "nngp", "backend": "torch"},
    ],
)
def test_without_preparation_it_is_the_rntk(settings):
    X, _ = waves(8)
    kernel = SequenceKernel(**settings, **BARE, dtype="float64").fit(X[:5])
    expected = RNTK(**{"normalize": True} | settings)(X[5:], X[:5])
    assert_allclose(kernel.transform(X[5:]), expected, atol=1e-9)


def test_paper_settings():
    X, _ = waves(8)
    found = SequenceKernel.paper(output="distance", dtype="float64").fit_transform(X)
    assert_allclose(found, RNTK.paper().distance(X), atol=1e-7)


@pytest.mark.parametrize("path", PATHS)
@settings(max_examples=8)
@given(st.integers(0, 2**16), st.integers(1, 3), st.sampled_from([1, 4, 20]))
def test_it_is_a_kernel_and_its_distance_a_metric(path, seed, channels, longest):
    rng = np.random.default_rng(seed)
    X = [rng.normal(size=(rng.integers(1, longest + 1), channels)).cumsum(0) for _ in range(30)]
    kernel = SequenceKernel(**PATHS[path], dtype="float64").fit(X[:26])
    gram = kernel.to_module()(X).numpy()
    assert_array_equal(gram, gram.T)
    assert_array_equal(gram.diagonal(), 1)
    assert gram.min() >= 0
    assert np.linalg.eigvalsh(gram).min() > -1e-8
    d = np.sqrt(1 - gram)
    assert (d[:, :, None] <= d[:, None] + d + 1e-6).all()


@pytest.mark.parametrize("path", PATHS)
def test_order_units_and_precision_change_nothing(path):
    X, _ = waves(60)
    single, double = (SequenceKernel(**PATHS[path], dtype=d) for d in ("float32", "float64"))
    gram = double.fit_transform(X)
    order = np.random.default_rng(0).permutation(60)
    shuffled = double.fit_transform([X[i] for i in order])
    assert_allclose(shuffled, gram[order][:, order], atol=1e-9)
    assert_allclose(single.fit(X).transform(X), gram, atol=1e-5)
    for factor in ([1e-30, 1e30], [1e200, 5.0]):
        rescaled = [(x + 7) * factor for x in X]
        assert_allclose(single.fit_transform(rescaled), gram, atol=1e-5)


@pytest.mark.parametrize("path", PATHS)
def test_pieces_and_threads_change_nothing(path, monkeypatch):
    X, _ = waves(70)
    kernel = SequenceKernel(**PATHS[path], n_jobs=1)
    whole = kernel.fit_transform(X)
    monkeypatch.setattr(matrices, "_PIECE_CELLS", 1)
    monkeypatch.setattr(matrices, "_LEAST_ROWS", 9)
    pieces = kernel.set_params(n_jobs=3).fit_transform(X)
    assert_array_equal(pieces, pieces.T)
    assert_allclose(pieces, whole, atol=3e-6)
    assert_allclose(kernel.transform(X), whole, atol=3e-6)


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("make", [SequenceKernel, SequenceKernel.paper])
def test_duplicates_are_at_distance_zero(make, path):
    X, _ = waves(20)
    kernel = make(**PATHS[path], output="distance")
    assert_array_equal(kernel.fit_transform(X + X).diagonal(20), 0)
    assert_array_equal(kernel.transform(X).diagonal(), 0)


@pytest.mark.parametrize("path", PATHS)
def test_a_constant_channel_and_single_steps_stay_finite(path):
    X = [np.column_stack([x[:, 0], np.full(len(x), 0.1)]) for x in waves(6)[0]]
    kernel = SequenceKernel(**PATHS[path]).fit(X)
    assert np.isfinite(kernel.transform([X[0][:1], X[1] + 1])).all()
    assert kernel.fit_transform(X[:1]).tolist() == [[1]]


def test_fit_keeps_its_own_copy():
    X = np.random.default_rng(0).normal(size=(6, 9))
    kernel, new = SequenceKernel().fit(X), X.copy()
    before = kernel.transform(new)
    X[:] = 0
    assert_array_equal(kernel.transform(new), before)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"sigma_b": 1e3}, "nearly constant.*sigma_b"),
        ({"sigma_w": 6.0, "activation": "erf"}, "nearly diagonal.*sigma_w"),
    ],
)
def test_a_degenerate_matrix_names_a_setting(settings, message):
    X, _ = waves(12, noise=1)
    with pytest.warns(UserWarning, match=message):
        SequenceKernel(**settings).fit(X)
    with warnings.catch_warnings(action="error"):
        SequenceKernel().fit(X)


@pytest.mark.parametrize(
    "settings",
    [
        {"sigma_w": -1},
        {"output": "gram"},
        {"dtype": "int8"},
        {"multiscale": "yes"},
        {"multiscale": True, "normalize": False},
        {"device": "nowhere"},
        {"n_jobs": 0},
        {"missing": "skip"},
        {"scheduler": 8786},
        {"views": ("level", "colour")},
        {"views": ()},
        {"views": ("level", "patch"), "normalize": False},
        {"step_landmarks": 0},
        {"step_landmarks": 64, "window": 8},
        {"wild": "drop"},
    ],
)
def test_a_bad_setting_is_named(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        SequenceKernel(**settings).fit(waves(4)[0])


def test_raw_overflow_names_normalize():
    X, _ = waves(3, shortest=200, longest=200)
    with pytest.raises(ValueError, match="normalize"):
        SequenceKernel.paper(normalize=False).fit_transform(X)


def test_progress_goes_to_standard_error(capsys):
    SequenceKernel(progress=True, n_jobs=1, device=torch.device("cpu")).fit_transform(waves(4)[0])
    out, err = capsys.readouterr()
    assert not out
    assert "100%" in err
