"""The Triton back end without a GPU: its interpreter, and its compiler for an H100."""

import os
import re
import struct
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from mask_torch.kernel import backends, polynomials
from mask_torch.kernel.settings import Cell
from mask_torch.sequences.ragged import Ragged

pytestmark = pytest.mark.slow

triton = pytest.importorskip("triton")


def test_in_the_interpreter():
    """In a process of its own, since Triton reads the variable when it is imported."""
    here = Path(__file__).parent
    suites = [here / f"test_{name}.py" for name in ("contract", "triton_runs", "features")]
    chosen = [*suites, "-k", "not longer_than_a_tile"]
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *chosen],
        env=os.environ | {"TRITON_INTERPRET": "1", "MASK_TORCH_TEST_BACKENDS": "triton"},
        cwd=here.parents[1],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "skipped" not in done.stdout.splitlines()[-1]


@pytest.fixture
def compile_for_sm_90(monkeypatch, tmp_path):
    """Make the back end's own launches, with their real arguments, compile and not run."""
    from triton.backends.compiler import GPUTarget

    fused_gpu = backends.load("triton")
    if fused_gpu.INTERPRETED:
        pytest.skip("TRITON_INTERPRET is set")
    card = SimpleNamespace(
        get_current_device=lambda: -1,
        get_current_stream=lambda device: 0,
        get_current_target=lambda: GPUTarget("cuda", 90, 32),
    )
    kernels, run = [], triton.JITFunction.run

    def compile_only(*args, **options):
        kernels.append(run(*args, **options | {"warmup": True}))

    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr("triton.runtime.jit.driver", SimpleNamespace(active=card))
    monkeypatch.setattr(triton.JITFunction, "run", compile_only)

    def both_passes(dtype, pairing="cross", ntk=True, channels=1, lengths=(5, 7), last=False):
        x = Ragged(torch.ones(sum(lengths), 2, 3 + channels, dtype=dtype), np.array(lengths))
        cell, first = Cell(1, False, ntk, last), len(kernels)
        fused_gpu.backward(fused_gpu.forward(x, x, pairing, cell), x, x, pairing, cell)
        return list({kernel.hash: kernel for kernel in kernels[first:]}.values())

    return both_passes


def spilled_bytes(kernel, folder):
    (folder / "kernel.cubin").write_bytes(kernel.asm["cubin"])
    command = [triton.knobs.nvidia.cuobjdump.path, "-res-usage", folder / "kernel.cubin"]
    return int(re.search(r"STACK:(\d+)", subprocess.check_output(command, text=True))[1])


@pytest.mark.parametrize(
    ("dtype", "pairing", "ntk", "channels", "wide_tables"),
    [
        (torch.float32, "cross", True, 1, False),
        (torch.float32, "paired", False, 100, False),
        (torch.float64, "cross", False, 3, False),
        (torch.float64, "paired", True, 1, True),
    ],
    ids=str,
)
def test_compiles_for_sm_90(
    compile_for_sm_90, tmp_path, monkeypatch, dtype, pairing, ntk, channels, wide_tables
):
    if wide_tables:
        monkeypatch.setattr("mask_torch.kernel.backends.fused_gpu.blocks.INT32_STEPS", 0)
    forward, backward = compile_for_sm_90(dtype, pairing, ntk, channels)
    for kernel in (forward, backward):
        assert ".target sm_90" in kernel.asm["ptx"]
        assert spilled_bytes(kernel, tmp_path) == 0
        if dtype == torch.float64:
            # The interpreter cannot show a constant or a root that the compiler takes in float32.
            assert not re.search(r"\.f32|sqrt\.approx", kernel.asm["ptx"])
            for constant in (*polynomials.bend(64), polynomials.FLOOR[64]):
                assert struct.pack(">d", constant).hex().upper() in kernel.asm["ptx"]
    assert "atomic_rmw" not in forward.asm["ttir"]
    # Nor can it show a race on the tape, which needs barriers and must bypass the read-only cache.
    assert backward.asm["ptx"].count("bar.sync") >= 3
    assert not re.search(r"ld\.global\S*\.nc", backward.asm["ptx"])


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_sums_by_step_compile_for_sm_90(compile_for_sm_90, tmp_path, dtype):
    forward, backward = compile_for_sm_90(dtype, "steps")
    assert spilled_bytes(forward, tmp_path) == spilled_bytes(backward, tmp_path) == 0
    assert "atomic_rmw" not in forward.asm["ttir"]


def test_other_lengths_and_readouts_need_no_new_compilation(compile_for_sm_90):
    kernels = [
        *compile_for_sm_90(torch.float32),
        *compile_for_sm_90(torch.float32, "symmetric", lengths=[1]),
        *compile_for_sm_90(torch.float32, lengths=[16] * 16, last=True),
    ]
    assert len({kernel.hash for kernel in kernels}) == 2
