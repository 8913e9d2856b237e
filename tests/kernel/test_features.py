"""`StepFeatures` on each back end, against Eq. 9 and the torch ops. Small, for the interpreter."""

import torch
from torch.autograd import gradcheck
from torch.func import functional_call

from mask_torch import RNTK, StepFeatures
from mask_torch.sequences.convert import as_ragged
from tests.kernel.helpers import (
    assert_near,
    each,
    error,
    gradients,
    leaves,
    sequences,
)

RELU = {}, {"bidirectional": True, "readout": "last"}, {"kind": "nngp", "normalize": True}


def layer_of(pieces, backend, jitter=1e-3, **settings):
    kernel = RNTK(learnable=True, backend=backend, **settings).to(pieces[0])
    return StepFeatures(kernel, pieces, learnable=True, jitter=jitter)


@each(*RELU)
def test_the_sequences_as_pieces_give_eq_9(backend, device, settings):
    X = sequences([3, 1, 4], device=device)
    features = StepFeatures(RNTK(backend=backend, **settings), X, jitter=1e-12)(X)
    assert error(features @ features.T, X, **settings) < 1e-7


@each(*RELU)
def test_values_and_gradients_match_the_torch_ops(backend, device, settings):
    X = leaves(sequences([10, 1, 3], device=device))
    pieces = sequences([3, 1, 2], device=device, seed=1)
    results = []
    for name in (backend, "torch"):
        layer = layer_of(pieces, name, **settings)
        features = layer(X)
        results.append((features, gradients(features, [*X, *layer.parameters()])))
    for found, expected in zip(*results, strict=True):
        assert_near(found, expected, 1e-9)


def test_float32_against_float64(backend, device):
    X, pieces = sequences([9, 2], device=device), sequences([3, 2], device=device, seed=1)
    results = []
    for name, dtype in [(backend, torch.float32), ("torch", torch.float64)]:
        layer = layer_of([piece.to(dtype) for piece in pieces], name)
        inputs = leaves([x.to(dtype) for x in X])
        features = layer(inputs)
        assert features.dtype == dtype
        results.append((features, gradients(features, [*inputs, *layer.parameters()])))
    for found, expected in zip(*results, strict=True):
        assert_near(found, expected, 1e-4)


def test_gradcheck_in_the_input_the_sigmas_and_the_pieces(backend, device):
    layer = layer_of(sequences([2, 1], 1, device=device, seed=1), backend)
    names, values = zip(*layer.named_parameters(), strict=True)
    assert len(names) == 5
    inputs = [*sequences([3, 1], 1, device=device), *values]

    def features(flat):  # gradcheck runs the layer again for each separate input
        parts = flat.split([each.numel() for each in inputs])
        x, y, *parameters = map(torch.Tensor.view_as, parts, inputs)
        return functional_call(layer, dict(zip(names, parameters, strict=True)), ([x, y],))

    flat = leaves([torch.cat([each.flatten() for each in inputs])])
    assert gradcheck(features, flat, fast_mode=True, nondet_tol=1e-12)


def test_peaks_and_their_gradients_match_the_torch_ops(backend, device):
    X, results = leaves(sequences([11, 1, 3], device=device)), []
    for name in (backend, "torch"):
        layer = StepFeatures(RNTK(0, backend=name), sequences([3, 2], device=device, seed=1), True)
        peaks = layer.landmarks(torch.float64).respond(as_ragged(X)).peaks
        with torch.no_grad():
            fixed = layer.landmarks(torch.float64).respond(as_ragged(X)).peaks
        results.append((peaks, fixed, gradients(peaks, [*X, layer.pieces])))
    for found, expected in zip(*results, strict=True):
        assert_near(found, expected, 1e-7)
