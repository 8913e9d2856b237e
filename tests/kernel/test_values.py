"""The kernel against other people's numbers, and against Eq. 9 for every architecture."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch

from mask_torch import RNTK
from tests.kernel import direct
from tests.kernel.helpers import (
    TOLERANCE,
    each,
    each_dtype,
    error,
    exact,
    sequences,
    skip_unless_covered,
)

REFERENCES = json.loads(Path(__file__).with_name("reference_kernels.json").read_text())


@pytest.mark.slow
@each_dtype
@pytest.mark.parametrize("case", REFERENCES, ids=lambda case: case["name"])
def test_reference_kernels(backend, device, dtype, case):
    skip_unless_covered(backend, case["settings"])
    X = [torch.tensor(x, dtype=dtype, device=device) for x in case["sequences"]]
    gram = RNTK(backend=backend, **case["settings"])(X).cpu()
    np.testing.assert_allclose(gram, case["gram"], rtol=max(case["rtol"], TOLERANCE[dtype]))


@pytest.mark.parametrize("case", REFERENCES, ids=lambda case: case["name"])
def test_the_direct_formula_agrees_with_the_references(case):
    gram = direct.gram(case["sequences"], **case["settings"]).astype(float)
    np.testing.assert_allclose(gram, case["gram"], rtol=case["rtol"])


@pytest.mark.slow
@pytest.mark.parametrize("readout", ["mean", "sum", "last"])
@pytest.mark.parametrize("n_layers", [1, 2, 3])
@pytest.mark.parametrize("activation", ["relu", "erf"])
def test_every_architecture(backend, device, activation, n_layers, readout):
    network = {"activation": activation, "n_layers": n_layers, "readout": readout}
    skip_unless_covered(backend, network)
    x, noise, *others = sequences([8, 8, 1, 11], dtype=torch.float32, device=device)
    X = [x, x + 1e-6 * noise, x + 1e-3 * noise, -x, *others]
    for rest in [
        {"sigma_b": 0},
        {"bidirectional": True, "kind": "nngp" if n_layers == 2 else "ntk"},
    ]:
        kernel, expected = RNTK(backend=backend, **network, **rest), exact(X, **network, **rest)
        for dtype, tolerance in TOLERANCE.items():
            gram = kernel([x.to(dtype) for x in X]).cpu()
            assert direct.error(gram.numpy(), expected) < tolerance


@each({"sigma_w": 0}, {"sigma_u": 0}, {"sigma_w": 5, "sigma_v": 1e-3}, {"sigma_b": 100})
@pytest.mark.parametrize("activation", ["relu", "erf"])
def test_sigmas_at_the_edges(backend, device, activation, settings):
    settings = settings | {"activation": activation}
    skip_unless_covered(backend, settings)
    X = sequences([6, 1, 9], dtype=torch.float32, device=device)
    assert error(RNTK(backend=backend, **settings)(X), X, **settings) < 1e-5


@each_dtype
@pytest.mark.parametrize("channels", [128, 768])
def test_wide_inputs(backend, device, dtype, channels):
    x, noise, y = sequences([9, 9, 12], channels, dtype, device)
    X = [x, x + 1e-6 * noise, x + 1e-3 * noise, x + 1e-2 * noise, -x, y]
    assert error(RNTK(backend=backend)(X), X) < TOLERANCE[dtype]


@pytest.mark.slow
@pytest.mark.parametrize("sigma_w", [1.3, 1.408, 2**0.5])
@pytest.mark.parametrize("length", [256, 400])
def test_float32_keeps_five_digits_in_networks_that_forget_slowly(backend, device, sigma_w, length):
    x, noise = sequences([length, length], 1, torch.float32, device)
    X = [x, x + 1e-5 * noise]
    assert error(RNTK(sigma_w, backend=backend)(X), X, sigma_w=sigma_w) < 1e-5


@pytest.mark.parametrize("readout", ["mean", "sum", "last"])
@each({}, {"n_layers": 3, "sigma_v": 1.5}, {"n_layers": 2, "activation": "erf", "sigma_u": 0.7})
def test_step_covariances_are_sigma_and_pi(settings, readout):
    x, y = sequences([5, 8])
    sigma, pi = RNTK(readout=readout, **settings).step_covariances(x, y)
    expected = direct.sigma_and_pi(x.numpy(), y.numpy(), readout=readout, **settings)
    assert sigma.shape == (settings.get("n_layers", 1), 5, 8)
    np.testing.assert_allclose(sigma, expected[0].astype(float), rtol=1e-9, atol=1e-12)
    np.testing.assert_allclose(pi, expected[1].astype(float), rtol=1e-9, atol=1e-12)
