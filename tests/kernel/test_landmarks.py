"""Sums against landmark steps, on each path, against Eq. 9."""

import numpy as np
import pytest
import torch

from mask_torch import RNTK
from mask_torch.kernel.landmarks import Landmarks
from mask_torch.sequences.convert import as_ragged
from tests.kernel.helpers import each, exact, sequences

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


@NETWORKS
@each_backend
def test_the_sequences_own_steps_give_the_exact_kernel(settings, backend):
    X = sequences([5, 1, 19, 8], channels=3)
    landmarks = Landmarks(RNTK(**settings, backend=backend), as_ragged(X), torch.float64)
    sums = landmarks.sums(as_ragged(X))
    c = sums.values * sums.scale[:, None]
    found = c @ np.linalg.solve(landmarks.gram, c.T)
    np.testing.assert_allclose(found, exact(X, **settings).astype(float), rtol=1e-6)


def assert_float32_matches_the_torch_ops(X, pieces, **settings):
    fused, defined = (
        Landmarks(RNTK(**settings, backend=backend), as_ragged(pieces), dtype).sums(as_ragged(X))
        for backend, dtype in [("numba", torch.float32), ("torch", torch.float64)]
    )
    found = fused.values * (fused.scale / defined.scale)[:, None]
    size = defined.values.max(axis=1, keepdims=True)
    np.testing.assert_allclose(found / size, defined.values / size, atol=5e-6, rtol=0)
    np.testing.assert_allclose(fused.peaks, defined.peaks, atol=5e-6 * defined.peaks.max(), rtol=0)


@each({}, {"sigma_w": 0}, {"bidirectional": True})
@pytest.mark.parametrize("channels", [1, 3, 4, 40])
def test_the_fused_loop_across_strips_and_blocks(settings, channels):
    X, pieces = sequences([150, 1, 64, 65], channels), sequences([7] * 20, channels, seed=1)
    assert_float32_matches_the_torch_ops(X, pieces, **settings)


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
    landmarks = Landmarks(RNTK(sigma_w=0), as_ragged(sequences([4])), torch.float32)
    sums = landmarks.sums(as_ragged([torch.ones(1, 2), torch.ones(200_000, 2)]))
    np.testing.assert_allclose(*(sums.values * sums.scale[:, None]), rtol=2e-6)


@pytest.mark.parametrize("channels", [1, 9])
def test_a_sequence_gets_the_same_bits_in_any_batch(channels):
    X = sequences([70, 3, 9], channels)
    landmarks = Landmarks(RNTK(), as_ragged(X), torch.float32)
    together, alone = landmarks.sums(as_ragged(X)), landmarks.sums(as_ragged(X[2:]))
    for found, expected in zip(together, alone, strict=True):
        assert np.array_equal(found[2:], expected)


@NETWORKS
@each_backend
def test_the_shares_of_a_sequence_add_up(settings, backend):
    pieces, x = as_ragged(sequences([4, 33], seed=1)), as_ragged(sequences([7, 1, 70]))
    x.values[10:14] = x.values[10]  # several steps reach the same peak
    landmarks = Landmarks(RNTK(**settings, backend=backend), pieces, torch.float64)
    sums = landmarks.sums(x)
    weights, peak_weights = np.random.default_rng(0).normal(size=(2, 3, 37))
    shares = landmarks.shares(x, weights, peak_weights, sums.peaks)
    expected = (weights * sums.values + peak_weights * sums.peaks).sum(axis=1)
    np.testing.assert_allclose(np.add.reduceat(shares, x.starts), expected, rtol=1e-8)


@each_backend
def test_a_share_is_the_weighted_row_of_cells(backend):
    (x,), (piece,) = sequences([6]), sequences([4], seed=1)
    kernel = RNTK(bidirectional=True, backend=backend)
    landmarks = Landmarks(kernel, as_ragged([piece]), torch.float64)
    own = landmarks.sums(as_ragged([piece]))
    weights = np.linalg.solve(landmarks.gram, own.values[0] * own.scale)[None]
    sums = landmarks.sums(as_ragged([x]))
    shares = landmarks.shares(as_ragged([x]), weights, 0 * weights, sums.peaks) * sums.scale
    np.testing.assert_allclose(shares, kernel.cells(x, piece).mean(dim=1) / 6, rtol=1e-6)


@each({}, {"sigma_u": 0.05}, {"sigma_w": 1.4})
def test_the_fused_loop_keeps_its_digits_over_a_long_memory(settings):
    X = [x.cumsum(0) / 20 for x in sequences([400, 300], 1)]
    fused, defined = (
        Landmarks(RNTK(**settings), as_ragged([X[0][:256]]), dtype).sums(as_ragged(X)).values
        for dtype in (torch.float32, torch.float64)
    )
    assert fused.dtype == np.float32
    np.testing.assert_allclose(fused, defined, atol=1e-5 * defined.max(), rtol=0)


def test_the_fused_loop_carries_pieces_from_one_group_of_blocks_to_the_next():
    assert_float32_matches_the_torch_ops(sequences([70, 3], 20), sequences([33] * 9, 20, seed=1))
