import numpy as np
import pytest
import torch

from tests.kernel import direct

# Errors are relative to sqrt(K(x, x) K(y, y)).
TOLERANCE = {torch.float32: 1e-5, torch.float64: 1e-7}
# Relative to the largest entry of the gradient.
GRADIENT_TOLERANCE = {torch.float32: 1e-4, torch.float64: 1e-9}

each_dtype = pytest.mark.parametrize("dtype", list(TOLERANCE), ids=["float32", "float64"])


def each(*cases):
    """Run a test with each of these `settings`."""
    names = ["-".join(f"{k}={v}" for k, v in case.items()) or "default" for case in cases]
    return pytest.mark.parametrize("settings", cases, ids=names)


def sequences(lengths, channels=2, dtype=torch.float64, device="cpu", seed=0):
    generator = np.random.default_rng(seed)
    draws = [generator.normal(size=(length, channels)) for length in lengths]
    return [torch.tensor(draw, dtype=dtype, device=device) for draw in draws]


def leaves(X):
    return [x.detach().clone().requires_grad_() for x in X]


def exact(X, **settings):
    return direct.gram([x.detach().cpu().double().numpy() for x in X], **settings)


def error(found, X, **settings):
    """The error of a Gram matrix against Eq. 9."""
    return direct.error(found.detach().cpu().double().numpy(), exact(X, **settings))


def gradients(result, inputs):
    """The gradient of a sum of `result` with unequal weights, as one vector."""
    weights = torch.arange(1, result.numel() + 1).double().sin().view(result.shape).to(result)
    found = torch.autograd.grad(result, list(inputs), weights)
    return torch.cat([part.flatten().cpu().double() for part in found])


def assert_near(found, expected, tolerance):
    """Relative to the largest entry expected. A NaN fails."""
    assert found.shape == expected.shape
    found, expected = found.detach().cpu().double(), expected.detach().cpu().double()
    assert (found - expected).abs().max() <= tolerance * expected.abs().max()


def skip_unless_covered(backend, settings):
    deep_or_erf = settings.get("n_layers", 1) > 1 or settings.get("activation") == "erf"
    if backend == "triton" and deep_or_erf:
        pytest.skip("the Triton back end covers one-layer ReLU")
