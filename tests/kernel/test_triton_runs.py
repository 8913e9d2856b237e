"""What the contract is too small to reach. These need a GPU, or Triton's interpreter."""

from functools import partial

import numpy as np
import pytest
import torch
from torch.utils.checkpoint import checkpoint

from experiments import gpu_speed
from mask_torch import RNTK, StepFeatures
from mask_torch.kernel.settings import Cell
from mask_torch.sequences.ragged import Ragged
from tests.kernel.helpers import (
    GRADIENT_TOLERANCE,
    TOLERANCE,
    assert_near,
    error,
    gradients,
    leaves,
    sequences,
)

pytest.importorskip("triton")

from mask_torch.kernel.backends import fused_gpu
from mask_torch.kernel.backends.fused_gpu import blocks, columns, self_check

if not (fused_gpu.INTERPRETED or torch.cuda.is_available()):
    pytest.skip("test_triton.py runs these in the interpreter", allow_module_level=True)

DEVICE = torch.device("cpu" if fused_gpu.INTERPRETED else "cuda")
CALLS = {
    "symmetric": lambda kernel, X: kernel(X),
    "cross": lambda kernel, X: kernel(X[:3], X[2:]),
    "paired": lambda kernel, X: kernel.paired(X[1:], X[:-1]),
}


def shrink(monkeypatch, rows=2, lanes=8):
    """So that a few short sequences take several launches, tiles, tapes and strips."""
    sizes = {"FIT_TILES": False, "ROWS": rows, "LANES": lanes, "STRIP": 2, "TAPE_BYTES": 2000}
    for name, value in sizes.items():
        monkeypatch.setattr(fused_gpu, name, value)
    monkeypatch.setattr(blocks, "WIDTH", 5)
    monkeypatch.setattr(blocks, "DIAGONALS", 16)


def assert_matches_torch_ops(call, X, tolerance=1e-9, **settings):
    X = leaves(X)
    found, expected = (call(RNTK(backend=name, **settings), X) for name in ("triton", "torch"))
    assert_near(found, expected, tolerance)
    assert_near(gradients(found, X), gradients(expected, X), tolerance)


@pytest.mark.parametrize(
    ("call", "readout"), [*((call, "mean") for call in CALLS), ("symmetric", "last")]
)
def test_across_launches_tiles_and_strips(monkeypatch, call, readout):
    shrink(monkeypatch)
    X = sequences([2, 1, 5, 2], 1, device=DEVICE)
    assert_matches_torch_ops(CALLS[call], X, readout=readout)


def test_step_features_across_launches_tiles_and_strips(monkeypatch):
    shrink(monkeypatch)
    for name, value in {"ROWS": 2, "LANES": 2, "PARTS": 9}.items():
        monkeypatch.setattr(columns, name, value)
    X, pieces = sequences([1, 7], 1, device=DEVICE), sequences([2, 1], 1, device=DEVICE, seed=1)
    assert_matches_torch_ops(lambda kernel, X: StepFeatures(kernel, pieces)(X), X)


def test_with_the_tiles_of_a_gpu(monkeypatch):
    monkeypatch.setattr(fused_gpu, "FIT_TILES", False)
    X = sequences([2, 1, 2, 2, 1, 70], 1, torch.float32, DEVICE)
    tolerance = GRADIENT_TOLERANCE[torch.float32]
    assert_matches_torch_ops(lambda kernel, X: kernel(X[:5], X), X, tolerance)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_a_pair_gets_the_same_bits_in_any_company(monkeypatch, dtype):
    shrink(monkeypatch, rows=4, lanes=16)
    monkeypatch.setattr(blocks, "WIDTH", 9)
    monkeypatch.setattr(blocks, "DIAGONALS", 2**10)
    x, y, longer = (part[:, None] for part in sequences([3, 5, 6], 4, dtype, DEVICE))

    def sums(pairing, *sides):
        batches = []
        for side in sides:
            values = torch.cat(side)
            values[:, :, 1:] = torch.nn.functional.normalize(values[:, :, 1:], dim=2)
            batches.append(Ragged(values, np.array([len(part) for part in side])))
            values[batches[-1].starts, :, 1] = 0
        return fused_gpu.forward(*batches, pairing, Cell(1, False, True, False))

    alone = sums("cross", [x], [y])[0, 0]
    assert sums("cross", [longer, x], [x, y])[1, 1] == alone
    assert sums("paired", [longer, x], [x, y])[1] == alone
    assert sums("symmetric", [y, longer, x], [y, longer, x])[0, 2] == alone


def test_tables_of_64_bit_steps(monkeypatch):
    monkeypatch.setattr(blocks, "INT32_STEPS", 0)
    assert_matches_torch_ops(CALLS["symmetric"], sequences([3, 4], device=DEVICE))


def test_float32_keeps_five_digits_over_a_long_memory(monkeypatch):
    # A GPU's root is approximate. The interpreter's is made to err by as much, always one way.
    monkeypatch.setattr(
        "triton.runtime.interpreter.InterpreterBuilder.create_sqrt",
        lambda builder, value: builder.unary_op(value, lambda e: np.sqrt(e) * (1 + 2**-23)),
    )
    x, noise, other = sequences([256, 256, 90], 1, torch.float32, DEVICE)
    X, kernel = [x, x + 1e-5 * noise, other], RNTK.paper(normalize=True, backend="triton")
    settings = {"sigma_w": 2.0, "sigma_u": 0.316, "sigma_b": 1e-5, "readout": "sum"}
    assert error(kernel(X), X, normalize=True, **settings) < TOLERANCE[torch.float32]


def test_self_check_passes_and_leaves_its_caller_alone(monkeypatch):
    monkeypatch.setattr(fused_gpu, "STRIP", 2)
    seed, pending = torch.get_rng_state(), [DEVICE]

    def block(x):
        while pending:
            with torch.inference_mode():
                self_check.verify(pending.pop())
        return x.sin()

    x = torch.zeros(2, requires_grad=True)
    checkpoint(block, x, use_reentrant=False).sum().backward()
    assert x.grad.tolist() == [1, 1]
    assert torch.equal(torch.get_rng_state(), seed)


def test_the_benchmarks_check_passes_and_fails_a_wrong_kernel(monkeypatch):
    check = partial(gpu_speed.check, torch.device(DEVICE), "triton", 8, 3)
    check()
    forward = fused_gpu.forward
    monkeypatch.setattr(fused_gpu, "forward", lambda *args: 1.0001 * forward(*args))
    with pytest.raises(SystemExit, match="Gram matrix is above 1e-05"):
        check()
