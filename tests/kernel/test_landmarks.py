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


@each({}, {"sigma_w": 0}, {"bidirectional": True})
@pytest.mark.parametrize("channels", [1, 9, 40])
def test_the_fused_loop_matches_the_torch_ops_in_float32(settings, channels):
    pieces = as_ragged(sequences([8] * 9, channels, seed=1))
    x = as_ragged(sequences([300, 1, 17], channels))
    fused, defined = (
        Landmarks(RNTK(**settings, backend=backend), pieces, dtype).sums(x)
        for backend, dtype in [("numba", torch.float32), ("torch", torch.float64)]
    )
    expected = defined.values * defined.scale[:, None]
    found = fused.values * fused.scale[:, None]
    np.testing.assert_allclose(found, expected, atol=1e-5 * expected.max())
    np.testing.assert_allclose(fused.peaks, defined.peaks, atol=1e-5 * defined.peaks.max())


@NETWORKS
@each_backend
def test_the_shares_of_a_sequence_add_up(settings, backend):
    pieces, x = as_ragged(sequences([4, 6], seed=1)), as_ragged(sequences([7, 1, 20]))
    x.values[10:14] = x.values[10]  # several steps reach the same peak
    landmarks = Landmarks(RNTK(**settings, backend=backend), pieces, torch.float64)
    sums = landmarks.sums(x)
    weights, peak_weights = np.random.default_rng(0).normal(size=(2, 3, 10))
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
