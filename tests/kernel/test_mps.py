"""Input on a device without float64: Apple's MPS where there is one, and always a simulated one."""

import pytest
import torch

import validation
from mask_torch import RNTK, MultiViewKernel, StepFeatures, mmd
from mask_torch.kernel import devices
from tests.kernel.helpers import assert_near, each, gradients, leaves, sequences
from tests.simulated import META, simulated_device

BATCH, LENGTHS = torch.stack(sequences([6] * 3, dtype=torch.float32)), torch.tensor([6, 2, 3])


@pytest.fixture(params=["simulated", "mps"])
def device(request, monkeypatch):
    if request.param == "mps":
        if not torch.backends.mps.is_available():
            pytest.skip("needs Apple's MPS device")
        yield torch.device("mps", 0)
        return
    for module in (devices, validation.batch):
        assert "mps" in module.WITHOUT_FLOAT64
        monkeypatch.setattr(module, "WITHOUT_FLOAT64", {"meta"})
    with simulated_device(has_float64=False):
        yield META


def test_the_device_refuses_float64(device):
    with pytest.raises(TypeError, match="float64"):
        BATCH.to(device).double()


def results(kernel, X):
    lengths = LENGTHS.to(X.device)
    return [
        kernel(X, lengths=lengths),
        kernel([X[0, :2], X[1]], X),
        kernel.diag(X),
        kernel.distance(X[:1], X[1:]),
        kernel.paired(kernel.encode(X), kernel.encode(X.flip(0))),
        kernel.cells(X[0], X[1, :3]),
        mmd(X[:2], X[1:], kernel),
        StepFeatures.from_sequences(kernel, X, 8)(X, lengths=lengths),
    ]


@pytest.mark.slow
@each({}, {"normalize": True, "activation": "erf", "n_layers": 2})
def test_values_and_gradients_are_the_hosts(device, settings):
    outcomes = []
    for place in (torch.device("cpu"), device):
        kernel, (X,) = RNTK(learnable=True, **settings), leaves([BATCH.to(place)])
        for name, parameter in list(kernel.named_parameters()):
            setattr(kernel, name, torch.nn.Parameter(parameter.detach().to(place)))
        found = torch.cat([result.flatten() for result in results(kernel, X)])
        assert (found.device, found.dtype) == (place, torch.float32)
        outcomes.append((found.cpu(), gradients(found.cpu(), [X, *kernel.parameters()])))
    for expected, found in zip(*outcomes, strict=True):
        assert_near(found, expected, 1e-5)


def test_step_features_with_fixed_and_learnable_pieces(device):
    X, expected = BATCH.to(device), StepFeatures(RNTK(), BATCH[:1])(BATCH)
    for learnable in (False, True):
        layer = StepFeatures(RNTK(), X[:1], learnable)
        for _ in range(2):  # the second call may reuse the factor
            found = layer(X)
            assert found.device == device
            assert_near(found, expected, 1e-6)
    assert gradients(found.cpu(), [layer.pieces]).cpu().abs().max() > 0


def test_step_covariances_come_back_in_float32(device):
    x, y = BATCH[0], BATCH[1, :4]
    there = RNTK().step_covariances(x.to(device), y.to(device))
    for found, expected in zip(there, RNTK().step_covariances(x, y), strict=True):
        assert (found.device, found.dtype) == (device, torch.float32)
        assert_near(found, expected, 1e-6)


def test_bad_input_keeps_its_message(device):
    X = BATCH.clone()
    X[1, 2, 0] = torch.nan
    with pytest.raises(ValueError, match="sequence 1 has NaN at step 2"):
        RNTK()(X.to(device))


def test_the_certificate_runs_its_networks_on_the_host(device):
    X = sequences([3, 2], 1, torch.float32)
    found, expected = (
        validation.certify(RNTK(0.5, kind="nngp"), [x.to(place) for x in X], width=128)
        for place in (device, "cpu")
    )
    assert found.device == str(device)
    assert (found.verdict, found.comparisons) == (expected.verdict, expected.comparisons)
    assert found.comparisons


def test_the_default_kernel(device):
    results = []
    for place in ("cpu", device):
        (batch,) = leaves([BATCH.to(place)])
        features = MultiViewKernel.from_sequences(batch, step_landmarks=4).features(batch + 1)
        assert features.device == batch.device
        results.append(torch.cat([features.flatten().cpu(), gradients(features, [batch])]))
    assert_near(*results, 1e-5)
