"""Sigma and Pi (Eq. 7 and 8) at every pair of steps, so that a failure can be located."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from validation.architecture import Architecture
from validation.empirical import pre_activation_gradients, row_products
from validation.ensemble import Ensemble
from validation.limit import MEMBERS, TOO_NARROW, Draws, thresholds

QUANTITIES = ("sigma", "pi")


def step_products(network: Ensemble, sequences: list[Tensor]) -> Tensor:
    """g_t . g'_t' / n and df/dg_t . df/dg'_t' in the forward-reading stack.

    The shape is (members, 2, n_layers, K, K), over the K steps of the sequences in their order.
    """
    batch = network.batch(sequences)
    trace = network.trace(batch)
    (deltas,) = pre_activation_gradients(trace)
    order = batch.owner.argsort(stable=True)
    depth = network.architecture.n_layers
    g = [torch.cat(layer.pre_activations).detach() for layer in trace.layers[:depth]]
    sigma = torch.stack([row_products(rows[order]) / network.width for rows in g], dim=1)
    pi = torch.stack([row_products(rows[order]) for rows in deltas[:depth]], dim=1)
    return torch.stack([sigma, pi], dim=1)


def check_steps(
    kernel: Any, x: Tensor, y: Tensor, *, width: int, ensembles: int, rng: np.random.Generator
) -> dict[str, Any]:
    """Compare `kernel.step_covariances(x, y)`, two arrays (n_layers, T, T'), with networks."""
    architecture = Architecture.of(kernel)
    with torch.no_grad():
        claimed = torch.stack([part.cpu().double() for part in kernel.step_covariances(x, y)])
    draws = Draws(architecture, [x, y], step_products, width=width, dtype=x.dtype, rng=rng)

    # Errors are measured against the geometric mean of the two steps' own variances.
    variance = draws.limit(ensembles, lambda mean: mean.diagonal(dim1=-2, dim2=-1))
    own = (variance.value + variance.bias).clamp(min=1e-300)
    scale = own[..., : len(x), None].sqrt() * own[..., None, len(x) :].sqrt()
    limit = draws.limit(ensembles, lambda mean: mean[..., : len(x), len(x) :] / scale)
    expansion = float((variance.bias.abs() / own).max())
    difference = (claimed / scale - limit.value).abs().nan_to_num(nan=torch.inf)
    excess = (difference - limit.allowance(expansion)) / limit.standard_error.clamp(min=1e-6)
    excess = excess.clamp(0, 1e6)

    passing, failing = thresholds(ensembles, excess.numel())
    verdict, mismatch = "inconclusive", None
    if expansion < TOO_NARROW and excess.max() > failing:
        verdict, mismatch = "fail", _origin(excess > failing)
    elif expansion < TOO_NARROW and excess.max() <= passing:
        verdict = "pass"
    return {
        "verdict": verdict,
        "first_mismatch": mismatch,
        "widths": list(draws.widths),
        "networks": ensembles * MEMBERS,
        "pass_below": passing,
        "fail_above": failing,
        "largest_excess": float(excess.max()),
        **{
            name: {
                "kernel": claimed[i].tolist(),
                "networks": (limit.value * scale)[i].tolist(),
                "standard_error": (limit.standard_error * scale)[i].tolist(),
                "excess": excess[i].tolist(),
            }
            for i, name in enumerate(QUANTITIES)
        },
    }


def _origin(wrong: Tensor) -> dict[str, Any]:
    """The wrong cell that is computed first. Sigma runs up and forwards, then Pi runs back."""
    which = 0 if wrong[0].any() else 1
    layer, t, u = (wrong[which].nonzero()[-which] + 1).tolist()
    return {"quantity": QUANTITIES[which], "layer": layer, "steps": [t, u]}
