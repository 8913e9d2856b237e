"""Sums and peaks against landmark steps, on each path, against Eq. 9 and the torch ops."""

import numpy as np
import pytest
import torch
from torch.autograd import gradgradcheck

from mask_torch import RNTK, StepFeatures
from mask_torch.kernel.backends.fused_cpu import landmarks
from mask_torch.kernel.module import learn_sigmas
from mask_torch.sequences.convert import as_ragged
from tests.kernel.helpers import assert_near, each, exact, gradients, leaves, sequences

NETWORKS = each(
    {},
    {"sigma_w": 0},
    {"sigma_w": 0, "kind": "nngp"},
    {"sigma_w": 1.6, "readout": "sum", "sigma_v": 2},
    {"readout": "last"},
    {"bidirectional": True},
    {"activation": "erf", "n_layers": 2},
)
each_backend = pytest.mark.parametrize("backend", ["torch", "numba"])


def respond(X, pieces, dtype=torch.float64, **settings):
    layer = StepFeatures(RNTK(**settings), pieces, jitter=1e-12)
    return layer.landmarks(dtype).respond(as_ragged(X))


def whole(response):
    return response.sums * response.scale[:, None]


@pytest.mark.slow
@NETWORKS
@each_backend
def test_the_sequences_own_steps_give_the_exact_kernel(settings, backend):
    X = sequences([5, 1, 19, 8], channels=3)
    features = StepFeatures(RNTK(**settings, backend=backend), X, jitter=1e-12)(X)
    np.testing.assert_allclose(features @ features.T, exact(X, **settings).astype(float), rtol=1e-6)


def assert_float32_matches_the_torch_ops(X, pieces, tolerance=5e-6, **settings):
    fused = respond(X, pieces, torch.float32, backend="numba", **settings)
    defined = respond(X, pieces, backend="torch", **settings)
    assert fused.sums.dtype == torch.float32
    size = whole(defined).amax(dim=1, keepdim=True)
    assert_near(whole(fused) / size, whole(defined) / size, tolerance)
    if settings.get("sigma_w") == 0:
        assert_near(fused.peaks, defined.peaks, tolerance)


@each({}, {"sigma_w": 0}, {"bidirectional": True})
@pytest.mark.parametrize("channels", [1, 3, 40])
def test_the_fused_loop_across_strips_and_tasks(settings, channels, monkeypatch):
    monkeypatch.setattr(landmarks, "_TASK_CELLS", 20_000)
    X, pieces = sequences([150, 1, 64, 65], channels), sequences([7] * 20, channels, seed=1)
    assert_float32_matches_the_torch_ops(X, pieces, **settings)


def test_the_landmarks_kernel_is_not_cut_inside_a_piece(monkeypatch):
    X, pieces = sequences([9, 4]), sequences([30, 30, 30], seed=1)
    expected = StepFeatures(RNTK(backend="torch"), pieces)(X)
    monkeypatch.setattr(landmarks, "_TASK_CELLS", 1_200)
    assert_near(StepFeatures(RNTK(), pieces)(X), expected, 1e-8)


@each({}, {"sigma_w": 0}, {"sigma_b": 0}, {"sigma_w": 0, "sigma_b": 0})
@pytest.mark.parametrize("channels", [1, 9])
def test_the_fused_loop_keeps_its_digits_at_equal_and_opposite_steps(settings, channels):
    piece, noise = sequences([6, 6], channels)
    X = [sign * piece + size * noise for sign in (1, -1) for size in (0, 1e-4, 1e-2, 0.05)]
    assert_float32_matches_the_torch_ops(X, [piece], **settings)


def test_the_fused_loop_takes_values_whose_squares_overflow():
    X = sequences([5, 9])
    assert_float32_matches_the_torch_ops([X[0], X[1] * 1e200], sequences([4], seed=1))


def test_rounding_does_not_build_up_along_a_sequence():
    X = [torch.ones(1, 2), torch.ones(200_000, 2)]
    assert_near(*whole(respond(X, sequences([4]), torch.float32, sigma_w=0)), 2e-6)


@each({}, {"sigma_u": 0.05}, {"sigma_w": 1.4})
def test_the_fused_loop_keeps_its_digits_over_a_long_memory(settings):
    X = [x.cumsum(0) / 20 for x in sequences([400, 300], 1)]
    pair = (respond(X, [X[0][:256]], dtype, **settings) for dtype in (torch.float32, torch.float64))
    assert_near(*(response.sums for response in pair), 1e-5)


@each({}, {"sigma_w": 0})
@pytest.mark.parametrize("channels", [1, 9])
def test_a_sequence_gets_the_same_bits_in_any_batch(channels, settings):
    X = sequences([70, 3, 9], channels)
    together, alone = (respond(some, X, torch.float32, **settings) for some in (X, X[1:2]))
    assert torch.equal(together.sums[1:2], alone.sums)


@pytest.mark.slow
@NETWORKS
@each_backend
def test_the_shares_of_a_sequence_add_up(settings, backend):
    X = sequences([7, 1, 70])
    X[2][2:6] = X[2][2]  # several steps reach the same peak
    response = respond(X, sequences([4, 33], seed=1), backend=backend, **settings)
    weights, claims = sequences([3, 3], 37)
    expected = (weights * response.sums).sum(dim=1)
    if has_peaks := settings == {"sigma_w": 0}:
        expected += (claims * response.peaks).sum(dim=1)
    shares = response.shares(weights, claims if has_peaks else None)
    assert_near(as_ragged(X).grid().sums(shares[:, None])[:, 0], expected, 1e-8)


@each_backend
def test_a_share_is_the_weighted_row_of_cells(backend):
    (x,), (piece,) = sequences([6]), sequences([4], seed=1)
    own, response = (respond([y], [piece], bidirectional=True, backend=backend) for y in (piece, x))
    whitening = own.landmarks.whitening
    shares = response.shares(whitening.pulled_back(whitening(whole(own)))) * response.scale
    assert_near(shares, RNTK(bidirectional=True).cells(x, piece).mean(dim=1) / 6, 1e-6)


@pytest.mark.slow
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 2e-4), (torch.float64, 1e-7)])
@pytest.mark.parametrize("near", [False, True])
@each({"sigma_w": 0}, {}, {"kind": "nngp"})
def test_the_fused_gradients(dtype, tolerance, near, settings, monkeypatch):
    monkeypatch.setattr(landmarks, "_TASK_CELLS", 1_000)
    X, pieces, results = sequences([75, 1, 8, 3], 3), sequences([30, 10], 3, seed=1), []
    if near:
        X[0] = torch.cat([pieces[0][:5], pieces[0][5:9] + 0.01 * X[0][:4]])
    for backend, precision in [("numba", dtype), ("torch", torch.float64)]:
        kernel, inputs = RNTK(**settings, backend=backend, normalize=True), leaves(X)
        learn_sigmas(kernel)
        layer = StepFeatures(kernel, pieces, learnable=True).double()
        response = layer.landmarks(precision).respond(as_ragged(inputs))
        both = torch.cat([whole(response), response.peaks][: 1 + ("sigma_w" in settings)])
        results.append(gradients(both, [*inputs, *layer.parameters()]))
    assert_near(*results, tolerance)


@each({}, {"sigma_w": 0})
def test_second_derivatives_go_through_the_torch_ops(settings):
    layer = StepFeatures(RNTK(**settings), sequences([2], seed=1))

    def features(x, pieces):
        return torch.func.functional_call(layer, {"pieces": pieces}, ([x],))

    assert gradgradcheck(features, leaves([*sequences([3]), layer.pieces]), fast_mode=True)


def test_a_sequence_too_long_for_the_tape_gets_the_same_gradients(monkeypatch):
    layer, X = StepFeatures(RNTK(), sequences([4, 3], seed=1), True), leaves(sequences([9, 2]))
    expected = gradients(layer(X), [*X, layer.pieces])
    monkeypatch.setattr(landmarks, "_TAPE_CELLS", 0)
    assert_near(gradients(layer(X), [*X, layer.pieces]), expected, 1e-8)
