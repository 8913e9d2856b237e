"""What holds for any input and any network."""

from unittest.mock import patch

import numpy as np
import pytest
import torch
from hypothesis import given as given_any
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from torch.nn.utils.rnn import pad_sequence

from mask_torch import RNTK
from mask_torch.kernel import finish, steps
from mask_torch.kernel.backends import torch_ops
from mask_torch.kernel.backends.fused_cpu import schedule
from tests.kernel.helpers import TOLERANCE, assert_near, error, gradients, leaves

# Few distinct values, so that equal, opposite and zero steps are common.
VALUES = st.sampled_from([0.0, 1.0, -1.0]) | st.integers(-4000, 4000).map(lambda n: n / 512)


def given(*strategies):
    return lambda test: hypothesis_settings(max_examples=12)(given_any(*strategies)(test))


@st.composite
def batches(draw, dtypes=(torch.float32, torch.float64)):
    channels, dtype = draw(st.sampled_from([1, 2, 9, 33])), draw(st.sampled_from(dtypes))
    one = arrays(np.float64, st.tuples(st.integers(1, 6), st.just(channels)), elements=VALUES)
    return [torch.tensor(x, dtype=dtype) for x in draw(st.lists(one, min_size=3, max_size=7))]


def networks(**fixed):
    choices = {
        "sigma_w": st.floats(0.1, 2),
        "sigma_u": st.floats(0.1, 2),
        "sigma_b": st.floats(0.01, 2),
        "readout": st.sampled_from(["mean", "sum", "last"]),
        "activation": st.sampled_from(["relu", "erf"]),
        "n_layers": st.integers(1, 3),
        "bidirectional": st.booleans(),
        "kind": st.sampled_from(["ntk", "nngp"]),
    }
    return st.fixed_dictionaries(choices | {name: st.just(value) for name, value in fixed.items()})


def build(backend, X, device, settings):
    if backend == "triton":
        settings = settings | {"n_layers": 1, "activation": "relu"}
    return RNTK(backend=backend, **settings), [x.to(device) for x in X]


@pytest.mark.slow
@given(batches(), networks())
def test_symmetric_and_positive_semidefinite(backend, device, X, settings):
    kernel, X = build(backend, X, device, settings | {"normalize": True})
    gram = kernel(X)
    assert torch.equal(gram, gram.T)
    assert (gram.diagonal() == 1).all()
    assert torch.linalg.eigvalsh(gram.double())[0] > -TOLERANCE[gram.dtype]
    assert_near(kernel(X[:2], X[2:]), kernel(X[2:], X[:2]).T, TOLERANCE[gram.dtype])


@given(batches([torch.float64]), networks())
def test_triangle_inequality(backend, device, X, settings):
    kernel, X = build(backend, X, device, settings)
    d = kernel.distance(X)
    assert (d[:, None, :] <= d[:, :, None] + d[None] + 1e-6).all()


@pytest.mark.slow
@given(batches(), networks(), st.integers(0, 5), st.sampled_from([0.0, 1e30, np.nan]))
def test_padding_changes_nothing(backend, device, X, settings, more, junk):
    kernel, X = build(backend, X, device, settings)
    padded = pad_sequence(X, batch_first=True, padding_value=junk)
    padded = torch.nn.functional.pad(padded, (0, 0, 0, more), value=junk)
    assert torch.equal(kernel(padded, lengths=[len(x) for x in X]), kernel(X))


@pytest.mark.slow
@given(batches(), networks(), st.data())
def test_order_and_company_change_nothing(backend, device, X, settings, data):
    kernel, X = build(backend, X, device, settings)
    order, gram = data.draw(st.permutations(range(len(X)))), kernel(X)
    tolerance = TOLERANCE[gram.dtype] / 10
    assert_near(kernel([X[i] for i in order]), gram[order][:, order], tolerance)
    assert_near(kernel(X[:2]), gram[:2, :2], tolerance)


@pytest.mark.slow
@given(batches([torch.float64]), networks(normalize=True), st.integers(1, 3))
def test_tiling_changes_nothing(backend, device, X, settings, size):
    kernel, X = build(backend, X[:5], device, settings)
    expected = kernel(X), kernel(X[:2], X[2:]), kernel.paired(X[1:], X[:-1])
    with (
        patch.object(torch_ops, "CPU_TILE", (size, 4 * size)),
        patch.object(schedule, "TASK_COST", 500 * size),
        patch.object(steps, "_CHUNK_VALUES", 40 * size),
        patch.object(finish, "_CHUNK_ENTRIES", size),
    ):
        found = kernel(X), kernel(X[:2], X[2:]), kernel.paired(X[1:], X[:-1])
    torch.testing.assert_close(found, expected, rtol=0, atol=1e-12)


@pytest.mark.slow
@given(batches([torch.float64]), networks(sigma_b=0, activation="relu"), st.floats(1e-3, 1e3))
def test_without_bias_the_kernel_scales_with_each_input(backend, device, X, settings, factor):
    kernel, X = build(backend, X, device, settings)
    scaled = kernel([factor * x for x in X], X)
    assert_near(scaled, factor * kernel(X), 1e-7)


@given(batches(), networks())
def test_any_network_matches_eq_9(backend, device, X, settings):
    kernel, X = build(backend, X[:3], device, settings)
    settings = {name: getattr(kernel, name) for name in settings}
    assert error(kernel(X), X, **settings) < TOLERANCE[X[0].dtype]


@given(batches([torch.float64]), networks(n_layers=1, activation="relu"))
def test_back_ends_agree_in_values_and_gradients(X, settings):
    X = leaves(X)
    fused, plain = (RNTK(backend=name, **settings)(X) for name in ("numba", "torch"))
    assert_near(fused, plain, 1e-12)
    torch.testing.assert_close(gradients(fused, X), gradients(plain, X), rtol=1e-6, atol=1e-9)
