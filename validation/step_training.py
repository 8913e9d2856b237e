"""Networks trained with a target at each step, beside what the kernel between steps predicts.

The output at step t is sigma_v/sqrt(n) v . h_t, where h_t holds both directions' top states. The
loss is the mean over the training steps of (output - target)^2 / 2. As in `training.py`, the model
is the network less its output at initialisation, over its own sqrt(K(x, x)) if the kernel is
normalised, and `closed_form` gives the infinite-width run.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from validation.architecture import ACTIVATIONS, settings_of
from validation.batch import Batch
from validation.convergence import networks
from validation.empirical import empirical_kernel
from validation.limit import TOO_NARROW, WIDTH_RATIO, Limit, thresholds
from validation.network import ElmanNetwork
from validation.training import closed_form


def step_outputs(network: ElmanNetwork, batch: Batch) -> Tensor:
    """The first output at each step, (K,), with the sequences end to end."""
    settings, layers = network.architecture, network.trace(batch).layers
    starts = (batch.lengths.cumsum(0) - batch.lengths)[batch.owner]
    places = starts + batch.step, starts + batch.lengths[batch.owner] - 1 - batch.step
    tops = layers[settings.n_layers - 1 :: settings.n_layers]
    phi = ACTIVATIONS[settings.activation]
    states = [
        phi(torch.cat(top.pre_activations))[own.argsort()]
        for top, own in zip(tops, places, strict=False)
    ]
    return torch.cat(states, dim=1) @ network.v[0] * settings.sigma_v / math.sqrt(network.width)


def check_step_training(
    kernel: Any,
    sequences: list[Tensor],
    *,
    width: int,
    seeds: int,
    updates: int,
    rng: np.random.Generator,
) -> dict[str, Any]:
    """Train on all sequences but the last, and compare the predictions at every step.

    `kernel.cells(x, y)` must give the kernel (T, T') between steps. The target is the first
    channel's change since the step before, which a network needs its memory to learn. As in
    `limit.py`, the mean predictions of `seeds` networks at two widths give their limit.
    """
    settings, first = settings_of(kernel), sequences[0]
    with torch.no_grad():
        rows = [torch.cat([kernel.cells(x, y) for y in sequences], dim=1) for x in sequences]
    gram = torch.cat(rows).cpu().double()
    changes = torch.cat([x[:, 0].diff(prepend=x[:1, 0]) for x in sequences[:-1]]).cpu().double()
    targets = changes / changes.square().mean().sqrt() if changes.any() else changes + 1

    # The networks set the learning rate, so that a wrong kernel cannot make them diverge.
    probes = networks(kernel, first, width, 3, rng)
    size = float(np.mean([_mean_diagonal(probe, sequences[:-1], settings) for probe in probes]))
    rate, unit = 0.7 / size, math.sqrt(size)
    both = torch.cat([gram[: len(targets)], gram])  # the training steps are predicted too
    claimed = closed_form(both[:, : len(targets)], targets, rate, updates).predictions

    widths = width // WIDTH_RATIO, width
    runs = torch.stack(
        [
            _descend(network, sequences, unit * targets, rate, updates, settings) / unit
            for own in widths
            for network in networks(kernel, first, own, seeds, rng)
        ]
    ).unflatten(0, (2, seeds))
    bias = (runs[0] - runs[1]) / (WIDTH_RATIO - 1)
    values = runs[1] - bias
    limit = Limit(values.mean(0), values.std(0) / math.sqrt(seeds), bias.mean(0))
    expansion = float(limit.bias.abs().max())  # the targets have a root mean square of 1
    difference = (claimed - limit.value).abs().nan_to_num(nan=torch.inf)
    excess = (difference - limit.allowance(expansion)) / limit.standard_error.clamp(min=1e-6)
    largest = float(excess.clamp(0, 1e6).max())

    passing, failing = thresholds(seeds, len(claimed))
    verdict = "inconclusive"
    if max(expansion, 3 * float(limit.standard_error.max())) < TOO_NARROW:
        verdict = "fail" if largest > failing else "pass" if largest <= passing else verdict
    return {
        "verdict": verdict,
        "widths": list(widths),
        "seeds": seeds,
        "updates": updates,
        "learning_rate": rate,
        "lengths": [len(steps) for steps in sequences],
        "pass_below": passing,
        "fail_above": failing,
        "largest_excess": largest,
        "prediction_error": float(difference.square().mean().sqrt()),
        "targets": targets.tolist(),
        "kernel": claimed.tolist(),
        "networks": limit.value.tolist(),
        "standard_error": limit.standard_error.tolist(),
    }


def _model(
    network: ElmanNetwork, sequences: list[Tensor], settings: dict[str, Any]
) -> tuple[Callable[[], Tensor], list[Tensor]]:
    """What gives the outputs at every step, and the parameters that are trained."""
    batch, kind = network.batch(sequences), settings["kind"]
    scale: Tensor | float = 1.0
    if settings["normalize"]:
        diagonal = empirical_kernel(network, sequences, kind=kind).diagonal()
        scale = diagonal.rsqrt().repeat_interleave(batch.lengths)
    parameters: list[Tensor] = list(network.parameters()) if kind == "ntk" else [network.v]
    return lambda: step_outputs(network, batch) * scale, parameters


def _mean_diagonal(
    network: ElmanNetwork, sequences: list[Tensor], settings: dict[str, Any]
) -> float:
    """The mean squared norm of a step's gradient, which bounds the loss's curvature."""
    model, parameters = _model(network, sequences, settings)
    outputs = model()
    gradients = (
        gradient
        for output in outputs
        for gradient in torch.autograd.grad(
            output, parameters, retain_graph=True, materialize_grads=True
        )
    )
    return sum(float(gradient.square().sum()) for gradient in gradients) / len(outputs)


def _descend(
    network: ElmanNetwork,
    sequences: list[Tensor],
    targets: Tensor,
    rate: float,
    updates: int,
    settings: dict[str, Any],
) -> Tensor:
    """The predictions at every step, after training on the first len(targets) of them."""
    model, parameters = _model(network, sequences, settings)
    outputs = model()
    initial = outputs.detach()
    for _ in range(updates):
        loss = ((outputs - initial)[: len(targets)] - targets.to(initial)).square().mean() / 2
        gradients = torch.autograd.grad(loss, parameters, materialize_grads=True)
        with torch.no_grad():
            for parameter, gradient in zip(parameters, gradients, strict=True):
                parameter.sub_(gradient, alpha=rate)
        outputs = model()
    return (outputs.detach() - initial).cpu().double()
