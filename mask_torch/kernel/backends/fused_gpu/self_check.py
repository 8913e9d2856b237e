"""Compare the Triton back end with the torch ops, on a device that it has not met before."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from torch import Tensor

from mask_torch.kernel.backends import fused_gpu, torch_ops
from mask_torch.kernel.settings import Cell, Pairing, Sigmas
from mask_torch.kernel.steps import step_features
from mask_torch.sequences.ragged import Ragged

_CELL = Cell(n_layers=1, erf=False, ntk=True, last=False)


def verify(device: torch.device) -> None:
    """Raise if a kernel cannot be compiled or launched, or if its values or gradients are wrong."""
    # A new thread has none of the caller's inference mode, autocast or activation checkpointing.
    with ThreadPoolExecutor(1) as thread:
        thread.submit(_compare_all, device).result()


def _compare_all(device: torch.device) -> None:
    # The caller may itself be autograd's thread for this device, and it is waiting.
    with torch.autograd.set_multithreading_enabled(False):
        # More rows, lanes and steps than one tile and one strip hold.
        _compare(device, [5, fused_gpu.STRIP + 3, 1, 9, 2], "symmetric", torch.float32, 1e-5, 1e-4)
        _compare(device, [4, 1, 6], "paired", torch.float64, 1e-9, 1e-9)
        _compare(device, [11, 1, 3], "steps", torch.float32, 1e-5, 1e-4)


def _compare(
    device: torch.device,
    lengths: list[int],
    pairing: Pairing,
    dtype: torch.dtype,
    value_tolerance: float,
    gradient_tolerance: float,
) -> None:
    random = np.random.default_rng(0)
    inputs = torch.tensor(random.normal(size=(sum(lengths), 1)), device=device, requires_grad=True)
    sigmas = Sigmas(*inputs.new_tensor([1.3, 1.0, 0.5, 1.0]))
    batch = Ragged(inputs, np.array(lengths, dtype=np.int64))
    x = step_features(batch, sigmas, _CELL, "mean", False, torch.float64).features
    y = x if pairing == "symmetric" else x[::-1]
    expected = torch_ops.forward(x, y, pairing, _CELL)
    weights = inputs.new_tensor(random.normal(size=expected.shape))

    sides = [side.with_values(side.values.detach().to(dtype)) for side in (x, y)]
    found = fused_gpu.forward(sides[0], sides[1], pairing, _CELL)
    _require_near("values", found, expected.detach(), value_tolerance)

    # Gradients agree only along the sphere that z lies on, so they are compared in the inputs.
    parts = fused_gpu.backward(weights.to(dtype), sides[0], sides[1], pairing, _CELL)
    pulled = (parts[0] * x.values).sum() + (parts[1] * y.values).sum()
    (found,) = torch.autograd.grad(pulled, inputs, retain_graph=True)
    (expected,) = torch.autograd.grad(expected, inputs, weights)
    _require_near("gradients", found, expected, gradient_tolerance)


def _require_near(what: str, found: Tensor, expected: Tensor, tolerance: float) -> None:
    error = ((found - expected).abs().max() / expected.abs().max()).item()
    if not error <= tolerance:
        raise ArithmeticError(f"its {what} differ from the torch ops by {error:.1e}")
