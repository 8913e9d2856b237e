"""Gradient descent on finite networks, beside the closed form that the kernel predicts.

The loss is the mean of (f(x) - y)^2 / 2 over N sequences. At infinite width the kernel K stays
fixed, so a step of size eta multiplies the residuals by I - eta K / N.

The model that is trained is f(x) - f_0(x), the network less its output at initialisation. That
leaves the gradients as they are, and gives every seed the same limit. For a normalised kernel the
model is also divided by the network's own sqrt(K(x, x)) at initialisation.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from validation.architecture import evaluate, settings_of
from validation.convergence import networks, relative_error
from validation.empirical import empirical_kernel
from validation.network import ElmanNetwork
from validation.rates import decay


@dataclass(frozen=True)
class Run:
    losses: Tensor  # (steps + 1,), as a share of the first
    predictions: Tensor  # for the held-out sequences, after the last step
    drift: float = 0.0  # of the empirical kernel, between the first step and the last


def closed_form(gram: Tensor, targets: Tensor, rate: float, steps: int) -> Run:
    """The run at infinite width. The first len(targets) rows of `gram` are the training set."""
    n = len(targets)
    eigenvalues, vectors = torch.linalg.eigh(gram[:n, :n])
    powers = (1 - rate * eigenvalues / n) ** torch.arange(steps + 1)[:, None]
    residuals = powers * (targets @ vectors)
    # The sum over steps needs no inverse, so duplicate sequences do no harm.
    coefficients = vectors @ residuals[:-1].sum(0) * rate / n
    losses = residuals.square().sum(1)
    return Run(losses / losses[0], gram[n:, :n] @ coefficients)


def descend(
    network: ElmanNetwork,
    sequences: list[Tensor],
    targets: Tensor,
    rate: float,
    steps: int,
    *,
    kind: str = "ntk",
    normalize: bool = False,
) -> Run:
    """Train on the first len(targets) sequences. The NNGP kernel describes training v alone."""
    n = len(targets)
    before = empirical_kernel(network, sequences, kind=kind)
    scale = before.diagonal().rsqrt() if normalize else torch.ones_like(before[0])
    with torch.no_grad():
        initial = network(sequences)[:, 0]
    targets = targets.to(initial)
    parameters = list(network.parameters()) if kind == "ntk" else [network.v]
    losses = []
    for step in range(steps + 1):
        outputs = (network(sequences[:n])[:, 0] - initial[:n]) * scale[:n]
        loss = (outputs - targets).square().mean() / 2
        losses.append(loss.detach())
        if step < steps:
            gradients = torch.autograd.grad(loss, parameters, materialize_grads=True)
            with torch.no_grad():
                for parameter, gradient in zip(parameters, gradients, strict=True):
                    parameter.sub_(gradient, alpha=rate)
    with torch.no_grad():
        predictions = ((network(sequences)[:, 0] - initial) * scale)[n:]
    drift = relative_error(empirical_kernel(network, sequences, kind=kind), before)
    return Run((torch.stack(losses) / losses[0]).cpu().double(), predictions.cpu().double(), drift)


def training(
    kernel: Any,
    sequences: list[Tensor],
    targets: Tensor,
    *,
    widths: Sequence[int],
    seeds: int,
    steps: int,
    rng: np.random.Generator,
) -> dict[str, Any]:
    """Train on the first half of the sequences, and predict the rest."""
    n = (len(sequences) + 1) // 2
    settings = settings_of(kernel)
    options = {name: settings[name] for name in ("kind", "normalize")}
    gram = evaluate(kernel, sequences)
    # Targets of the size of the network's own outputs, and a quarter of the largest stable step.
    unit = float(gram.diagonal().log().mean().exp().sqrt())
    rate = 0.5 * n / float(torch.linalg.eigvalsh(gram[:n, :n])[-1])
    scaled = unit * targets[:n]
    limit = closed_form(gram, scaled, rate, steps)
    runs = [
        [
            descend(network, sequences, scaled, rate, steps, **options)
            for network in networks(kernel, sequences[0], width, seeds, rng)
        ]
        for width in widths
    ]

    def over_runs(error: Any) -> dict[str, Any]:
        return decay(widths, [[float(error(run)) for run in row] for row in runs])

    def rms(values: Tensor) -> Tensor:
        return values.square().mean().sqrt()

    return {
        "widths": list(widths),
        "seeds": seeds,
        "steps": steps,
        "learning_rate": rate,
        "training_sequences": n,
        "lengths": [len(steps) for steps in sequences],
        "diverged": [sum(not run.losses[-1] <= 1 for run in row) for row in runs],
        "drift": over_runs(lambda run: run.drift),
        "loss_error": over_runs(lambda run: rms(run.losses - limit.losses)),
        "prediction_error": over_runs(lambda run: rms(run.predictions - limit.predictions) / unit),
        "losses": {
            "kernel": limit.losses.tolist(),
            "networks": [[run.losses.tolist() for run in row] for row in runs],
        },
        "predictions": {
            "targets": targets[n:].tolist(),
            "kernel": (limit.predictions / unit).tolist(),
            "networks": [[(run.predictions / unit).tolist() for run in row] for row in runs],
        },
    }
