"""When the Triton back end is chosen, refused or abandoned. The GPU is a mock."""

import subprocess
import sys
from importlib import import_module
from unittest.mock import Mock

import pytest
import torch

from mask_torch import RNTK
from mask_torch.kernel import backends
from mask_torch.kernel.backends import choose, torch_ops
from mask_torch.kernel.settings import Cell
from tests.kernel.helpers import sequences

CPU, GPU, OTHER_GPU = map(torch.device, ["cpu", "cuda:0", "cuda:1"])
RELU = Cell(n_layers=1, erf=False, ntk=True, last=False)

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.fixture(autouse=True)
def first_use():
    backends._triton_works.cache_clear()
    yield
    backends._triton_works.cache_clear()


@pytest.fixture
def self_check():
    pytest.importorskip("triton")
    return import_module("mask_torch.kernel.backends.fused_gpu.self_check")


@pytest.fixture
def verify(self_check, monkeypatch):
    monkeypatch.setattr(self_check, "verify", Mock())
    return self_check.verify


@pytest.fixture
def stand_in(self_check, monkeypatch):
    """The real check, on the CPU, of a back end that the torch ops play."""
    real, fake = self_check.verify, Mock(wraps=torch_ops, STRIP=2)
    monkeypatch.setattr(self_check, "verify", lambda device: real(CPU))
    monkeypatch.setattr(self_check, "fused_gpu", fake)
    return fake


@pytest.fixture
def no_triton(monkeypatch):
    monkeypatch.setitem(sys.modules, "triton", None)
    monkeypatch.delitem(sys.modules, "mask_torch.kernel.backends.fused_gpu", raising=False)


def test_auto_checks_each_device_once(verify):
    assert [choose("auto", device, RELU) for device in (GPU, GPU, OTHER_GPU)] == ["triton"] * 3
    assert [call.args for call in verify.call_args_list] == [(GPU,), (OTHER_GPU,)]


def test_auto_checks_nothing_that_it_will_not_use(verify):
    assert choose("auto", CPU, RELU) == "numba"
    assert choose("auto", torch.device("mps"), RELU) == "torch"
    for cell in (RELU._replace(n_layers=2), RELU._replace(erf=True)):
        assert choose("auto", GPU, cell) == choose("triton", GPU, cell) == "torch"
    assert choose("triton", GPU, RELU) == "triton"
    verify.assert_not_called()


def test_a_right_back_end_passes_even_in_inference_mode(stand_in):
    with torch.inference_mode():
        assert choose("auto", GPU, RELU) == "triton"
    assert stand_in.forward.call_count == stand_in.backward.call_count == 3


def tilted(*args):
    x_gradient, y_gradient = torch_ops.backward(*args)
    return x_gradient, 1.01 * y_gradient


@pytest.mark.parametrize(
    ("name", "fault", "message"),
    [
        ("forward", lambda *args: torch_ops.forward(*args) * 1.0001, "values differ"),
        ("forward", lambda *args: torch_ops.forward(*args) * torch.nan, "values differ"),
        ("forward", lambda *args: torch_ops.forward(*args).float(), "values differ"),
        ("backward", tilted, "gradients differ"),
        ("backward", RuntimeError("ptxas failed"), "ptxas failed"),
    ],
    ids=["wrong", "nan", "float32 for float64", "wrong gradient", "does not compile"],
)
def test_auto_warns_once_and_falls_back(stand_in, name, fault, message):
    getattr(stand_in, name).side_effect = fault
    with pytest.warns(RuntimeWarning, match=f"torch ops on cuda:0.*{message}"):
        assert choose("auto", GPU, RELU) == "torch"
    assert choose("auto", GPU, RELU) == "torch"


def test_without_triton(no_triton):
    with pytest.warns(RuntimeWarning, match="pip install triton"):
        assert choose("auto", GPU, RELU) == "torch"
    with pytest.raises(ValueError, match=r"needs Triton.*pip install triton"):
        RNTK(backend="triton")(sequences([3]))


def test_with_the_triton_of_an_older_torch(verify, monkeypatch):
    monkeypatch.setattr("triton.__version__", "3.2.0")
    with pytest.warns(RuntimeWarning, match="upgrade torch"):
        assert choose("auto", GPU, RELU) == "torch"
    with pytest.raises(ValueError, match=r"3\.2\.0 is installed: upgrade torch"):
        choose("triton", GPU, RELU)
    monkeypatch.setattr("triton.__version__", "3.10.0+git1a2b")
    assert choose("auto", OTHER_GPU, RELU) == "triton"


def test_triton_refuses_the_cpu_outside_the_interpreter(self_check, monkeypatch):
    monkeypatch.setattr(backends.load("triton"), "INTERPRETED", False)
    with pytest.raises(ValueError, match="runs on a CUDA device, and the input is on cpu"):
        RNTK(backend="triton")(sequences([3]))


def test_deterministic_gradients_come_from_the_torch_ops(verify, monkeypatch):
    monkeypatch.setattr(torch, "are_deterministic_algorithms_enabled", lambda: True)
    assert choose("auto", GPU, RELU) == "triton"
    assert choose("auto", GPU, RELU, gradients=True) == "torch"
    with pytest.raises(ValueError, match="no deterministic gradient"):
        choose("triton", GPU, RELU, gradients=True)


@pytest.mark.slow
def test_triton_is_not_imported_until_it_is_used():
    code = (
        "import sys, torch, mask_torch\n"
        "mask_torch.RNTK(backend='torch')(torch.ones(2, 3))\n"
        "print('triton' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
