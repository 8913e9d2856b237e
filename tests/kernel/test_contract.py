"""What every back end must do. The tensors are small enough for Triton's interpreter."""

import pytest
import torch

from mask_torch import RNTK
from tests.kernel import direct
from tests.kernel.helpers import (
    GRADIENT_TOLERANCE,
    TOLERANCE,
    assert_near,
    each,
    each_dtype,
    error,
    exact,
    gradients,
    leaves,
    sequences,
)

pytestmark = pytest.mark.slow

VARIANTS = (
    {},
    {"readout": "sum", "sigma_w": 2.0, "sigma_u": 0.316, "sigma_b": 1e-5, "sigma_v": 1.5},
    {"readout": "last"},
    {"kind": "nngp"},
    {"bidirectional": True},
    {"bidirectional": True, "readout": "last", "kind": "nngp"},
    {"normalize": True},
)


@each_dtype
@each(*VARIANTS)
def test_gram_matches_eq_9(backend, device, dtype, settings):
    X = sequences([4, 1, 7, 3], dtype=dtype, device=device)
    gram = RNTK(backend=backend, **settings)(X)
    assert (gram.shape, gram.dtype, gram.device.type) == ((4, 4), dtype, device.type)
    assert error(gram, X, **settings) < TOLERANCE[dtype]
    assert torch.equal(gram, gram.T)


@each(*VARIANTS)
def test_cross_paired_and_diag_match_eq_9(backend, device, settings):
    both = sequences([4, 1, 6, 2, 5, 6], device=device)
    X, Y = both[:3], both[3:]
    kernel = RNTK(backend=backend, **settings)
    expected = torch.tensor(exact(both, **settings).astype(float))
    assert_near(kernel(X[:2], Y), expected[:2, 3:], 1e-7)
    assert_near(kernel.paired(X, Y), expected[:3, 3:].diagonal(), 1e-7)
    assert_near(kernel.diag(X), expected.diagonal()[:3], 1e-7)


def test_a_wrong_sigma_is_noticed(backend, device):
    X = sequences([4, 3], device=device)
    assert error(RNTK(1.3001, backend=backend)(X), X) > TOLERANCE[torch.float32]


@each_dtype
@pytest.mark.parametrize("channels", [1, 13, 40])
def test_any_number_of_channels(backend, device, dtype, channels):
    X = sequences([3, 5, 2], channels, dtype, device)
    assert error(RNTK(backend=backend)(X), X) < TOLERANCE[dtype]


@each({}, {"readout": "last"}, {"n_layers": 2})
def test_sequences_longer_than_a_tile(backend, device, settings):
    if backend == "triton":
        pytest.skip("test_triton_runs.py covers Triton's own tiles")
    X = sequences([70, 37, 3], 40 if settings.get("n_layers") else 1, device=device)
    kernel, expected = RNTK(backend=backend, **settings), exact(X, **settings).astype(float)
    assert_near(kernel(X, X[1:]), torch.tensor(expected[:, 1:]), 1e-7)
    assert_near(kernel.paired(X[:2], X[1::-1]), torch.tensor(expected[[0, 1], [1, 0]]), 1e-7)


def test_more_sequences_than_one_block_of_lanes(backend, device):
    X = sequences([1 + number % 3 for number in range(19)], device=device)
    kernel, expected = RNTK(backend=backend), torch.tensor(exact(X).astype(float))
    assert_near(kernel(X), expected, 1e-7)
    assert_near(kernel(X[:1], X), expected[:1], 1e-7)
    assert_near(kernel(X, X[:1]), expected[:, :1], 1e-7)
    assert_near(kernel.paired(X[1:], X[:-1]), expected.diagonal(1), 1e-7)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_is_rounded_only_at_the_end(backend, device, dtype):
    X = sequences([4, 6], dtype=dtype, device=device)
    gram = RNTK(backend=backend)(X)
    assert gram.dtype == dtype
    assert error(gram, X) < torch.finfo(dtype).eps


@each_dtype
@pytest.mark.parametrize("channels", [1, 13, 40])
def test_duplicates_and_near_duplicates(backend, device, dtype, channels):
    x, noise, other = sequences([6, 6, 4], channels, dtype, device)
    X = [x, other, x.clone(), x + 1e-7 * noise, x + 1e-3 * noise, x[:4]]
    kernel = RNTK(backend=backend)
    assert error(kernel(X), X) < TOLERANCE[dtype]
    distance = kernel.distance(X)
    assert distance[0, 2] == 0
    assert not distance.diagonal().any()
    assert distance[0, 4] > 0
    assert kernel.distance(X[:2], X[2:4])[0, 0] == 0


@each_dtype
@pytest.mark.parametrize("channels", [1, 2, 13, 40])
def test_opposite_steps(backend, device, dtype, channels):
    x, noise = sequences([5, 5], channels, dtype, device)
    X = [x, -x, 1e-4 * noise - x, 1e-2 * noise - x]
    assert error(RNTK(sigma_b=0, backend=backend)(X), X, sigma_b=0) < TOLERANCE[dtype]


def test_distance_is_eq_12(backend, device):
    X = sequences([4, 1, 6], device=device)
    expected = torch.tensor((1 - exact(X, normalize=True)).clip(0).astype(float)).sqrt()
    assert_near(RNTK(backend=backend).distance(X), expected, 1e-7)


def test_steps_of_zero_without_bias(backend, device):
    x, y = sequences([4, 3], device=device)
    X = [torch.cat([0 * y, x]), y, torch.cat([y, 0 * y])]
    gram = RNTK(sigma_b=0, backend=backend)(X).cpu().numpy()
    assert direct.error(gram, exact(X, sigma_b=0)) < 1e-7


CALLS = {
    "symmetric": lambda kernel, X: kernel(X),
    "cross": lambda kernel, X: kernel(X[:1], X[1:]),
    "paired": lambda kernel, X: kernel.paired(X[:2], X[2:]),
    "diag": lambda kernel, X: kernel.diag(X),
    "distance": lambda kernel, X: kernel.distance(X),
}


def assert_gradients_match_autograd(backend, X, call, tolerance, **settings):
    """In the inputs and the sigmas. `torch.func` goes through the plain torch ops, in float64."""
    kernel = RNTK(backend=backend, learnable=True, **settings).double().to(X[0].device)
    X = leaves(X)
    found = gradients(call(kernel, X), [*X, *kernel.parameters()])

    kernel.backend, wide = "torch", leaves([x.double() for x in X])
    result, _ = torch.func.vjp(lambda X: call(kernel, X), wide)
    assert_near(found, gradients(result, [*wide, *kernel.parameters()]), tolerance)


@each_dtype
@pytest.mark.parametrize("call", CALLS)
def test_gradients_of_every_call(backend, device, dtype, call):
    X = sequences([4, 1, 6, 3], dtype=dtype, device=device)
    assert_gradients_match_autograd(backend, X, CALLS[call], GRADIENT_TOLERANCE[dtype])


@each(*VARIANTS[1:])
def test_gradients_of_every_variant(backend, device, settings):
    X = sequences([4, 1, 6], device=device)
    assert_gradients_match_autograd(backend, X, CALLS["symmetric"], 1e-9, **settings)


@pytest.mark.parametrize(
    ("lengths", "channels"), [([3, 2, 4], 40), ([19, 2], 1), ([1, 2] * 9, 1)], ids=str
)
def test_gradients_of_wide_long_and_many_sequences(backend, device, lengths, channels):
    X = sequences(lengths, channels, device=device)
    assert_gradients_match_autograd(backend, X, CALLS["symmetric"], 1e-9)


@each_dtype
def test_gradients_at_duplicates_and_shared_prefixes(backend, device, dtype):
    x, y = sequences([5, 2], dtype=dtype, device=device)
    X = [x, x.clone(), torch.cat([x[:3], y])]
    assert_gradients_match_autograd(backend, X, CALLS["symmetric"], GRADIENT_TOLERANCE[dtype])


@each_dtype
@pytest.mark.parametrize("channels", [1, 2])
def test_gradients_at_opposite_steps(backend, device, dtype, channels):
    x, y = sequences([4, 3], channels, dtype, device)
    X, kernel = leaves([x, -x, y]), RNTK(sigma_b=0, backend=backend)
    found = gradients(kernel(X), X)
    wide = leaves([x.double() for x in X])
    expected = gradients(RNTK(sigma_b=0, backend="torch")(wide), wide)
    assert_near(found, expected, GRADIENT_TOLERANCE[dtype])


def test_asking_for_gradients_changes_no_value(backend, device):
    X = sequences([4, 1, 6], dtype=torch.float32, device=device)
    kernel = RNTK(backend=backend)
    assert torch.equal(kernel(leaves(X)), kernel(X))
