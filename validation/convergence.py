"""How far one network at initialisation is from the kernel, by width, length and sigma_w."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from validation.architecture import Architecture, evaluate, settings_of
from validation.batch import network_device
from validation.empirical import cosines, empirical_kernel
from validation.network import ElmanNetwork
from validation.rates import decay, typical

TARGET_ERROR = 0.05


def networks(
    kernel: Any, like: Tensor, width: int, count: int, rng: np.random.Generator
) -> Iterator[ElmanNetwork]:
    """Independent networks for sequences with the channels, dtype and device of `like`."""
    for seed in rng.integers(2**63, size=count).tolist():
        yield ElmanNetwork(
            kernel,
            channels=like.shape[1],
            width=width,
            seed=seed,
            dtype=like.dtype,
            device=network_device(like.device),
        )


def counterpart(kernel: Any, network: ElmanNetwork, sequences: list[Tensor]) -> Tensor:
    """What `kernel(sequences)` should be the limit of, in float64 on the CPU."""
    settings = settings_of(kernel)
    gram = empirical_kernel(network, sequences, kind=settings["kind"]).cpu().double()
    return cosines(gram) if settings["normalize"] else gram


def relative_error(gram: Tensor, reference: Tensor) -> float:
    """The root mean square of the differences, each over sqrt(K(x, x) K(y, y))."""
    norms = reference.diagonal().sqrt()
    return float(((gram - reference) / norms[:, None] / norms).square().mean().sqrt())


def convergence(
    kernel: Any,
    sequences: list[Tensor],
    *,
    widths: Sequence[int],
    seeds: int,
    rng: np.random.Generator,
) -> dict[str, Any]:
    """The error of a single network at each width. In theory it falls as width^(-1/2)."""
    reference = evaluate(kernel, sequences)
    grams = [
        [
            counterpart(kernel, n, sequences)
            for n in networks(kernel, sequences[0], width, seeds, rng)
        ]
        for width in widths
    ]
    errors = [[relative_error(gram, reference) for gram in row] for row in grams]
    # Most of the error is one factor common to all entries, which normalising removes.
    angles = [[relative_error(cosines(gram), cosines(reference)) for gram in row] for row in grams]
    return {
        "widths": list(widths),
        "seeds": seeds,
        "lengths": [len(steps) for steps in sequences],
        "error": decay(widths, errors),
        "normalized_error": decay(widths, angles),
        "already_normalized": settings_of(kernel)["normalize"],
        "theoretical_slope": -0.5,
    }


def width_needed(
    kernel: Any,
    sequences: list[Tensor],
    *,
    lengths: Sequence[int],
    width: int,
    seeds: int,
    rng: np.random.Generator,
) -> dict[str, Any]:
    """The width at which one network is typically within `TARGET_ERROR`, for each length.

    The error is measured at `width`, on the first steps of `sequences`, and carried to the target
    along width^(-1/2).
    """
    prefixes = [steps[:length] for length in lengths for steps in sequences]
    groups = torch.arange(len(prefixes)).split(len(sequences))
    reference = evaluate(kernel, prefixes)
    errors = []
    for network in networks(kernel, sequences[0], width, seeds, rng):
        gram = counterpart(kernel, network, prefixes)
        errors.append([relative_error(gram[g][:, g], reference[g][:, g]) for g in groups])
    with np.errstate(all="ignore"):
        return {
            "sigma_w": Architecture.of(kernel).sigma_w,
            "lengths": list(lengths),
            "measured_at_width": width,
            "seeds": seeds,
            "target_error": TARGET_ERROR,
            "error": typical(np.transpose(errors)),
            "width": typical(width * (np.transpose(errors) / TARGET_ERROR) ** 2),
        }
