"""`StepFeatures` of every architecture on the CPU: exactness, gradients, and the edges."""

from itertools import product
from unittest.mock import patch

import pytest
import torch
from torch.autograd import gradcheck, gradgradcheck
from torch.func import functional_call

from mask_torch import RNTK, StepFeatures
from mask_torch.kernel.backends.fused_cpu import schedule
from mask_torch.resources import limit_threads
from tests.kernel.helpers import assert_near, each, error, gradients, leaves, sequences
from tests.kernel.test_features import layer_of
from tests.kernel.test_properties import batches, given, networks

pytestmark = pytest.mark.slow

# Each kind of cell, with the settings that act outside the cells spread over them.
OUTSIDE = {}, {"readout": "sum", "normalize": True}, {"readout": "last"}
ARCHITECTURES = [
    {"activation": activation, "n_layers": layers, "bidirectional": both, "kind": kind}
    | OUTSIDE[i % 3]
    for i, (activation, layers, both, kind) in enumerate(
        product(["relu", "erf"], [1, 3], [False, True], ["ntk", "nngp"])
    )
]


def as_function(layer):
    names, values = zip(*layer.named_parameters(), strict=True)

    def features(x, y, *parameters):
        return functional_call(layer, dict(zip(names, parameters, strict=True)), ([x, y],))

    return features, leaves([*sequences([3, 1]), *values])


@given(batches(dtypes=[torch.float64]), networks())
def test_exact_when_the_pieces_are_the_sequences(X, settings):
    features = StepFeatures(RNTK(**settings), X, jitter=1e-10)(X)
    assert error(features @ features.T, X, **settings) < 1e-6


@given(batches(dtypes=[torch.float64]), networks())
def test_features_are_a_projection(X, settings):
    """So they are exact if one side is among the pieces, and never too long."""
    kernel = RNTK(**settings)
    features = StepFeatures(kernel, X[:2], jitter=1e-12)(X)
    exact = kernel(X)
    sizes = exact.diagonal().sqrt()
    lost = (exact - features @ features.T) / sizes / sizes[:, None]
    assert lost[:2].abs().max() < 1e-5
    assert torch.linalg.eigvalsh(lost)[0] > -1e-5


@each(*ARCHITECTURES)
def test_the_fused_path_matches_the_torch_ops_and_finite_differences(settings):
    X, pieces = leaves(sequences([6, 1, 3])), sequences([3, 1, 2], seed=1)
    results = []
    for backend in ("torch", "numba"):
        layer = layer_of(pieces, backend, **settings)
        features = layer(X)
        results.append((features, gradients(features, [*X, *layer.parameters()])))
    for expected, found in zip(*results, strict=True):
        assert_near(found, expected, 1e-8)
    assert gradcheck(*as_function(layer), fast_mode=True)


@each({}, {"activation": "erf", "n_layers": 2})
@pytest.mark.parametrize("channels", [5, 40])
def test_float32_with_many_channels_and_landmarks(settings, channels):
    X, pieces = sequences([70, 2], channels), sequences([9] * 8, channels, seed=1)
    results = []
    for backend, dtype in [("numba", torch.float32), ("torch", torch.float64)]:
        layer = layer_of([piece.to(dtype) for piece in pieces], backend, **settings)
        inputs = leaves([x.to(dtype) for x in X])
        features = layer(inputs)
        results.append((features, gradients(features, [*inputs, *layer.parameters()])))
    for found, expected in zip(*results, strict=True):
        assert_near(found, expected, 3e-4)


def test_second_derivatives_and_forward_mode():
    features, inputs = as_function(layer_of(sequences([2, 1], seed=1), "auto"))
    assert gradcheck(features, inputs, fast_mode=True, check_forward_ad=True)
    assert gradgradcheck(features, inputs, fast_mode=True)


@each({}, {"sigma_b": 0}, {"sigma_w": 0, "sigma_b": 0}, {"activation": "erf"})
def test_repeated_and_zero_steps_give_finite_gradients(settings):
    X = leaves([torch.ones(6, 4), torch.zeros(3, 4), -torch.ones(2, 4), torch.ones(6, 4)])
    layer = StepFeatures(RNTK(normalize=True, **settings), X, learnable=True, jitter=1e-12)
    features = layer(X)
    assert_near(features @ features.T, layer.kernel(X) * features.norm(dim=1).round(), 1e-3)
    assert gradients(features, [*X, layer.pieces]).isfinite().all()


@each({}, {"n_layers": 2})
def test_the_same_features_in_any_order_batch_and_threads(settings):
    X = sequences([9, 70, 1, 30, 4], dtype=torch.float32)
    layer = StepFeatures.from_sequences(RNTK(**settings), X, 40)
    expected = layer(X)
    with patch.object(schedule, "TASK_COST", 200), limit_threads(3):
        assert torch.equal(layer(X), expected)
    assert_near(StepFeatures.from_sequences(RNTK(**settings), X[::-1], 40)(X), expected, 0)
    assert_near(torch.cat([layer([x]) for x in X]), expected, 1e-5)


def test_one_very_long_sequence_among_short_ones():
    (period,) = sequences([10], dtype=torch.float32)
    layer = StepFeatures(RNTK(), sequences([8, 8], dtype=torch.float32, seed=1))
    X = leaves([period, period.repeat(20_000, 1), period.repeat(2_000, 1)])
    features = layer(X)
    assert_near(features[1], features[2], 1e-3)
    slopes = torch.autograd.grad(features.sum(), X)
    assert_near(10 * slopes[1][100_000:100_010], slopes[2][10_000:10_010], 1e-3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: StepFeatures("rntk", sequences([2])), "kernel must be an RNTK"),
        (lambda: StepFeatures(RNTK(), []), "in the pieces"),
        (lambda: StepFeatures(RNTK(), sequences([2]), jitter=0), "jitter"),
        (lambda: StepFeatures.from_sequences(RNTK(), sequences([2]), 0), "n_steps"),
        (lambda: StepFeatures(RNTK(), sequences([2]))(sequences([2], 3)), "the pieces"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_pieces_that_have_diverged_are_named():
    layer = StepFeatures(RNTK(), sequences([2]), learnable=True)
    layer.pieces.data[0] = torch.nan
    with pytest.raises(ValueError, match="training diverges"):
        layer(sequences([3]))
