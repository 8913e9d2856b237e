"""Numba's cache after an upgrade, and machines where Numba does not work."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import mask_torch
from mask_torch import RNTK
from mask_torch.kernel import backends
from tests.kernel.helpers import gradients, leaves, sequences

ENTRY = """
import logging, sys
from mask_torch.kernel.backends.fused_cpu.called import inner
from mask_torch.kernel.backends.fused_cpu.simd import compiled

@compiled
def outer():
    return inner()

logging.basicConfig(level="INFO", stream=sys.stdout, format="%(message).9s")
print(outer(), sum(outer.stats.cache_hits.values()))
"""
CALLED = """
from mask_torch.kernel.backends.fused_cpu.simd import inlined

@inlined
def inner():
    return {}
"""


@pytest.mark.slow
def test_a_change_in_a_called_file_is_compiled_anew_and_announced(tmp_path):
    package = Path(mask_torch.__file__).parent
    copy = shutil.copytree(package, tmp_path / "mask_torch", ignore=lambda *_: ["__pycache__"])
    folder = copy / "kernel" / "backends" / "fused_cpu"
    for importing_torch in (folder, folder.parent):
        (importing_torch / "__init__.py").write_text("")
    (folder / "entry.py").write_text(ENTRY)

    def value_and_hits(constant):
        (folder / "called.py").write_text(CALLED.format(constant))
        command = [sys.executable, "-B", "-m", "mask_torch.kernel.backends.fused_cpu.entry"]
        return subprocess.check_output(command, cwd=tmp_path, text=True, timeout=120).split()

    expected = [["Compiling", "1", "0"], ["1", "1"], ["Compiling", "2", "0"]]
    assert [value_and_hits(c) for c in (1, 1, 2)] == expected


@pytest.fixture(params=["cannot be imported", "NUMBA_DISABLE_JIT"])
def cause(request, monkeypatch):
    if request.param == "cannot be imported":
        monkeypatch.setitem(sys.modules, "numba", None)
    else:
        monkeypatch.setattr("numba.config.DISABLE_JIT", 1)
    backends.fused_cpu_works.cache_clear()
    yield request.param
    backends.fused_cpu_works.cache_clear()


def test_auto_warns_once_and_uses_the_torch_ops(cause):
    X = leaves(sequences([3, 5]))
    with pytest.warns(RuntimeWarning, match=cause) as caught:
        found = [gradients(RNTK()(X), X) for _ in range(2)]
    assert len(caught) == 1
    assert torch.equal(found[0], gradients(RNTK(backend="torch")(X), X))


def test_numba_by_name_is_refused(cause):
    with pytest.raises(ValueError, match=cause):
        RNTK(backend="numba")(sequences([3]))


@pytest.mark.slow
def test_a_saved_model_predicts_without_numba(tmp_path):
    X = [x.numpy() for x in sequences(range(8, 20))]
    model = mask_torch.RNTKRegressor().fit(X, [x.mean() for x in X])
    mask_torch.save(model, tmp_path / "model.mask")
    torch.save([torch.tensor(x) for x in X], tmp_path / "X.pt")
    code = (
        "import sys; sys.modules['numba'] = sys.modules['llvmlite'] = None\n"
        "import torch, mask_torch\n"
        "print(*mask_torch.load('model.mask').predict(torch.load('X.pt')))"
    )
    path = {"PYTHONPATH": str(Path(mask_torch.__file__).parents[1])}
    output = subprocess.check_output(
        [sys.executable, "-c", code], cwd=tmp_path, env=os.environ | path, text=True, timeout=120
    )
    assert list(map(float, output.split())) == pytest.approx(model.predict(X), abs=1e-4)
