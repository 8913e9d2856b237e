"""The fused backward pass of every architecture, and the sums for each step of y."""

import numpy as np
import pytest
import torch
from torch.autograd import gradcheck

from mask_torch import RNTK
from mask_torch.kernel import backends
from mask_torch.kernel.backends import torch_ops
from tests.kernel.helpers import GRADIENT_TOLERANCE, assert_near, each, gradients, leaves, sequences
from tests.kernel.test_contract import CALLS, assert_gradients_match_autograd

ARCHITECTURES = (
    {"n_layers": 2},
    {"n_layers": 3, "bidirectional": True, "kind": "nngp"},
    {"activation": "erf"},
    {"activation": "erf", "kind": "nngp", "readout": "sum"},
    {"activation": "erf", "n_layers": 3, "bidirectional": True},
    {"activation": "erf", "n_layers": 2, "readout": "last"},
)


@pytest.fixture(autouse=True)
def no_fallback(monkeypatch):
    monkeypatch.setattr(torch_ops, "backward", None)


@pytest.mark.slow
@pytest.mark.parametrize("call", ["symmetric", "cross", "paired"])
@each(*ARCHITECTURES)
def test_gradients_match_the_torch_ops(call, settings):
    X = sequences([4, 1, 9, 3])
    assert_gradients_match_autograd("numba", X, CALLS[call], 1e-9, **settings)


@each(*ARCHITECTURES[:2])
def test_deep_gradients_in_float32(settings):
    X = sequences([21, 1, 13] + [2] * 15, dtype=torch.float32)
    tolerance = GRADIENT_TOLERANCE[torch.float32]
    assert_gradients_match_autograd("numba", X, CALLS["symmetric"], tolerance, **settings)


@each({"n_layers": 2}, {"activation": "erf", "n_layers": 2})
@pytest.mark.parametrize("channels", [1, 2, 37])
def test_duplicates_and_opposites(settings, channels):
    x, y = sequences([5, 2], channels)
    X = [x, x.clone(), -x, torch.cat([x[:3], y])]
    assert_gradients_match_autograd("numba", X, CALLS["symmetric"], 1e-7, sigma_b=1e-3, **settings)


@pytest.mark.parametrize("factor", [1e-30, 1e3])
def test_erf_far_from_its_bend(factor):
    X = [factor * x for x in sequences([5, 1, 3])]
    settings = {"activation": "erf", "n_layers": 2, "sigma_b": min(factor, 1), "normalize": True}
    assert_gradients_match_autograd("numba", X, CALLS["symmetric"], 1e-7, **settings)


def sums(kernel, X, Y, pairing, backend, dtype=torch.float64):
    x, y = (kernel.encode(side, precision=dtype).steps.features for side in (X, Y))
    if backend == "autograd":
        return torch_ops.forward(x, y, pairing, kernel.cell())
    return backends.cell_sums(x, y, pairing, kernel.cell(), backend)


@pytest.mark.slow
@each({}, {"readout": "last", "bidirectional": True}, ARCHITECTURES[1], ARCHITECTURES[4])
@pytest.mark.parametrize("lengths", [[5, 1, 3], [1] * 40 + [4] * 9], ids=["few", "chained"])
def test_sums_by_step_and_their_gradients(settings, lengths):
    kernel = RNTK(learnable=True, **settings).double()
    X, Y = leaves(sequences([7, 1, 3])), leaves(sequences(lengths, seed=1))
    found, expected = (sums(kernel, X, Y, "steps", name) for name in ("numba", "autograd"))
    assert found.shape == (3, 1 + kernel.bidirectional, sum(lengths))
    assert_near(found, expected, 1e-12)
    pairs = torch.stack([part.sum((1, 2)) for part in found.split(lengths, dim=2)], dim=1)
    assert_near(pairs, sums(kernel, X, Y, "cross", "numba"), 1e-12)
    inputs = [*X, *Y, *kernel.parameters()]
    assert_near(gradients(found, inputs), gradients(expected, inputs), 1e-9)


def test_sums_by_step_of_many_channels():
    X, Y = leaves(sequences([36, 3], 40)), leaves(sequences([5] * 30, 40, seed=1))
    found, expected = (sums(RNTK(), X, Y, "steps", name) for name in ("numba", "autograd"))
    assert_near(gradients(found, X + Y), gradients(expected, X + Y), 1e-9)


def test_sums_by_step_in_the_checkpointed_torch_ops(monkeypatch):
    monkeypatch.undo()
    monkeypatch.setattr(torch_ops, "CPU_TILE", (2, 8))
    kernel = RNTK(bidirectional=True)
    X, Y = leaves(sequences([11, 1, 3])), leaves(sequences([2, 6, 1, 4], seed=1))
    found, expected = (sums(kernel, X, Y, "steps", name) for name in ("torch", "numba"))
    assert_near(found, expected, 1e-12)
    assert_near(gradients(found, X + Y), gradients(expected, X + Y), 1e-9)


def test_sums_by_step_of_long_sequences_and_several_panels():
    kernel, lengths = RNTK(), [300] + [8] * 300
    X, Y = leaves(sequences([3000, 150], 1)), leaves(sequences(lengths, 1, seed=1))
    found = sums(kernel, X, Y, "steps", "numba", torch.float32)[:, 0].double()
    owners = torch.tensor(np.repeat(np.arange(len(lengths)), lengths))
    pairs = found.new_zeros(2, len(lengths)).index_add(1, owners, found)
    expected = sums(kernel, X, Y, "cross", "numba")
    assert_near(pairs, expected, 1e-6)
    assert_near(gradients(pairs, X + Y), gradients(expected, X + Y), 1e-4)


@each({}, ARCHITECTURES[4])
def test_gradcheck_of_sums_by_step(settings):
    kernel = RNTK(**settings)
    inputs = leaves(sequences([3, 2, 1, 3]))
    assert gradcheck(
        lambda *both: sums(kernel, both[:2], both[2:], "steps", "numba"), inputs, fast_mode=True
    )


@pytest.mark.slow
@pytest.mark.parametrize("call", ["symmetric", "cross", "paired"])
@each({}, {"n_layers": 2, "bidirectional": True})
def test_many_channels_across_several_bands(call, settings):
    X = sequences([37, 1, 70, 6], 67)
    assert_gradients_match_autograd("numba", X, CALLS[call], 1e-9, **settings)


def test_many_channels_in_float32():
    x, y, short = sequences([41, 35, 2], 67, torch.float32)
    tolerance = GRADIENT_TOLERANCE[torch.float32]
    assert_gradients_match_autograd(
        "numba", [x, y, x.clone(), short], CALLS["symmetric"], tolerance
    )
