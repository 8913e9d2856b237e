"""Input on a device without float64: Apple's MPS where there is one, and always a simulated one.

The simulated device borrows the name "meta" and keeps its values on the host. Like MPS, it refuses
float64, NumPy, and operations that mix it with the host. It cannot show a fault of Apple's own.
"""

import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

import validation
from mask_torch import RNTK, StepFeatures, mmd
from mask_torch.kernel import devices
from tests.kernel.helpers import assert_near, each, gradients, leaves, sequences

META, aten = torch.device("meta"), torch.ops.aten
BATCH, LENGTHS = torch.stack(sequences([6] * 3, dtype=torch.float32)), torch.tensor([6, 2, 3])


class Simulated(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, host):
        if host.dtype == torch.float64:
            raise TypeError("this device has no float64")
        layout = {"strides": host.stride(), "dtype": host.dtype, "device": META}
        tensor = torch.Tensor._make_wrapper_subclass(cls, host.shape, **layout)
        tensor.host = host
        return tensor

    @classmethod
    def __torch_dispatch__(cls, *_):
        raise AssertionError("a simulated tensor outlived its test")


class Operations(TorchDispatchMode):
    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
        there = any(isinstance(tensor, Simulated) for tensor in tensors)
        if there and kwargs.get("dtype") == torch.float64:
            raise TypeError("this device has no float64")
        here = any(t.ndim and not isinstance(t, Simulated) for t in tensors)
        if there and here and function not in (aten.copy_.default, aten.index.Tensor):
            raise RuntimeError(f"{function} got tensors on two devices")
        if kwargs.get("device") is not None:
            there, kwargs["device"] = kwargs["device"] == META, torch.device("cpu")
        plain = tree_map_only(Simulated, lambda tensor: tensor.host, (args, kwargs))
        result = function(*plain[0], **plain[1])
        if function._schema.is_mutable:
            return args[0]
        return tree_map_only(torch.Tensor, Simulated, result) if there else result


class Constructors(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if function in (torch.as_tensor, torch.tensor) and kwargs.get("device") == META:
            return function(*args, **kwargs | {"device": "cpu"}).to(META)
        return function(*args, **kwargs)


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
    with Constructors(), Operations():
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
