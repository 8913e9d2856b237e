"""Long, huge, tiny, constant and repeated sequences."""

import numpy as np
import pytest
import torch

from mask_torch import RNTK
from mask_torch.kernel.settings import PAPER
from tests.kernel import direct
from tests.kernel.helpers import (
    TOLERANCE,
    assert_near,
    each,
    each_dtype,
    error,
    exact,
    gradients,
    leaves,
    sequences,
    skip_unless_covered,
)

pytestmark = pytest.mark.slow

ARCHITECTURES = ({}, {"n_layers": 2, "bidirectional": True}, {"activation": "erf", "n_layers": 2})
narrow_and_wide = pytest.mark.parametrize(
    ("dtype", "channels"), [(torch.float64, 1), (torch.float32, 33)], ids=["narrow", "wide"]
)


@pytest.fixture(scope="module")
def very_long():
    """Near-duplicates of 2,000 steps beside 5 steps, and their normalised kernel."""
    x, noise, short = sequences([2000, 2000, 5], 1, torch.float32)
    X = [x, x + 1e-3 * noise, short]
    return X, exact(X, normalize=True, **PAPER)


@each_dtype
def test_the_papers_settings_at_2000_steps(backend, device, dtype, very_long):
    if (backend, dtype) == ("torch", torch.float32):
        pytest.skip("repeats the slow float64 case, as these cells are computed in float64")
    X = [x.to(device, dtype) for x in very_long[0]]
    gram = RNTK.paper(normalize=True, backend=backend)(X).cpu()
    assert (gram.diagonal() == 1).all()
    assert direct.error(gram.numpy(), very_long[1]) < TOLERANCE[dtype]


def test_gradients_are_finite_on_long_sequences(backend, device, very_long):
    steps = 300 if backend == "torch" else 2000  # slow, and float32 would overflow by 130
    X = leaves([x[:steps].to(device) for x in very_long[0]])
    kernel = RNTK.paper(normalize=True, learnable=True, backend=backend).to(device)
    found = gradients(kernel.paired(X[:1], X[1:2]), [*X[:2], *kernel.parameters()])
    assert found.isfinite().all()
    assert found.any()


@pytest.mark.parametrize(("dtype", "length"), [(torch.float32, 200), (torch.float64, 1100)])
def test_only_the_raw_kernel_overflows(backend, device, dtype, length):
    X, kernel = sequences([length, 5], 1, dtype, device), RNTK.paper(backend=backend)
    distance = kernel.distance(X)
    assert 0 < distance[0, 1] < 1
    assert not distance.diagonal().any()
    with pytest.raises(OverflowError, match="normalize") as caught:
        kernel(X)
    assert isinstance(caught.value, ValueError)


@each_dtype
@pytest.mark.parametrize("factor", [1e-30, 1e30])
@pytest.mark.parametrize("sigma_b", [0, 0.5])
@each(*ARCHITECTURES[:2])
def test_huge_and_tiny_values(backend, device, dtype, factor, sigma_b, settings):
    skip_unless_covered(backend, settings)
    settings = settings | {"sigma_b": sigma_b, "normalize": True}
    X = sequences([6, 1, 9], dtype=dtype, device=device)
    X = leaves([factor * x for x in X] + X[:1])
    gram = RNTK(backend=backend, **settings)(X)
    assert error(gram, X, **settings) < TOLERANCE[dtype]
    assert gradients(gram, X).isfinite().all()


@each_dtype
def test_erf_of_tiny_values_is_a_linear_network(backend, device, dtype):
    settings = {"activation": "erf", "sigma_b": 0, "normalize": True}
    skip_unless_covered(backend, settings)
    X = [1e-30 * x for x in sequences([6, 1, 9], dtype=dtype, device=device)]
    assert error(RNTK(backend=backend, **settings)(X), X, **settings) < TOLERANCE[dtype]


@each_dtype
def test_erf_of_huge_values_is_a_network_of_signs(backend, device, dtype):
    """Eq. 9 cancels even in long double at 1e30, but by 1e6 the kernel has reached its limit."""
    settings = {"activation": "erf", "normalize": True}
    skip_unless_covered(backend, settings)
    X = sequences([6, 1, 9], 4, dtype, device)
    for kind in ("ntk", "nngp"):
        gram = RNTK(backend=backend, kind=kind, **settings)([1e30 * x for x in X]).cpu()
        limit = exact([1e6 * x for x in X], kind=kind, **settings)
        assert direct.error(gram.numpy(), limit) < 1e-4


@each_dtype
@each(*ARCHITECTURES)
def test_constant_sequences_and_channels(backend, device, dtype, settings):
    skip_unless_covered(backend, settings)
    x = sequences([7], dtype=dtype, device=device)[0]
    X = [torch.ones_like(x), 3 + 0 * x[:4], 0 * x, torch.stack([x[:, 0], 2 + 0 * x[:, 1]], 1)]
    assert error(RNTK(backend=backend, **settings)(X), X, **settings) < TOLERANCE[dtype]


@each(*ARCHITECTURES)
def test_zeros_without_bias_are_like_each_other_and_nothing_else(backend, device, settings):
    skip_unless_covered(backend, settings)
    x = sequences([5], dtype=torch.float32, device=device)[0]
    X, kernel = [0 * x, 0 * x[:2], x], RNTK(sigma_b=0, backend=backend, **settings)
    assert not kernel(X)[:2].any()
    assert kernel.distance(X).tolist() == [[0, 0, 1], [0, 0, 1], [1, 1, 0]]
    kernel.normalize = True
    assert kernel(X).tolist() == [[1, 1, 0], [1, 1, 0], [0, 0, 1]]


@narrow_and_wide
@each(*ARCHITECTURES, {"readout": "last"})
def test_gradients_are_finite_at_every_cusp(backend, device, dtype, channels, settings):
    skip_unless_covered(backend, settings)
    x, y = sequences([5, 3], channels, dtype, device)
    X = [x, x.clone(), -x, 2 * x, x[:2], 0 * y, torch.cat([0 * y[:1], y])]
    for sigma_b in (0, 0.5):
        kernel, inputs = RNTK(sigma_b=sigma_b, backend=backend, **settings), leaves(X)
        for call in (kernel, kernel.distance):
            result = call(inputs)
            assert torch.equal(result, call(X))
            assert gradients(result, inputs).abs().max() < 1e4


@narrow_and_wide
@each(*ARCHITECTURES)
def test_half_the_sequences_are_duplicates(backend, device, dtype, channels, settings):
    skip_unless_covered(backend, settings)
    X = sequences(np.arange(40) % 6 + 1, channels, dtype, device)
    kernel = RNTK(normalize=True, backend=backend, **settings)
    assert not kernel.distance(X + X).diagonal(40).any()
    assert not kernel.distance(X[:7], list(X)).diagonal().any()
    for others in (X, [x + 1e-7 for x in X]):
        gram = kernel(X + others)
        assert torch.equal(gram, gram.T)
        ridge = gram + 1e-4 * torch.eye(80, dtype=dtype, device=device)
        solution = torch.cholesky_solve(gram[:, :1], torch.linalg.cholesky(ridge))
        assert_near(ridge @ solution, gram[:, :1], 1e-4)


def test_a_chaotic_erf_network_is_refused_in_words(backend, device):
    skip_unless_covered(backend, {"activation": "erf"})
    kernel = RNTK(100, activation="erf", normalize=True, readout="last", backend=backend)
    with pytest.raises(OverflowError, match="lower sigma_w"):
        kernel(sequences([400, 3], device=device))
