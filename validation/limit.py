"""Infinite width, estimated from finite networks alone.

A statistic of networks of width n has a bias close to c/n. Measuring it at n and at n/4 gives c,
and so the limit (Richardson extrapolation).
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch
from scipy.special import stdtrit
from torch import Tensor

from validation.architecture import Architecture
from validation.batch import network_device
from validation.crops import fewer_channels
from validation.empirical import empirical_kernel, recording
from validation.ensemble import Ensemble

MEMBERS = 32  # networks in an ensemble
WIDTH_RATIO = 4
ROUNDING = 5e-4  # also covers events too rare to be drawn, as between near-duplicates
PASS_LEVEL = 1e-2  # how often a right kernel is doubted, and gets more draws
FAIL_LEVEL = 1e-7  # how often it would be failed, if the errors were Gaussian
SATURATED = 20.0  # the size of g_t at which erf leaves too few units with any slope
TOO_NARROW = 0.3  # the relative bias, or three standard errors, beyond which c/n is no guide

Measure = Callable[[Ensemble, list[Tensor]], Tensor]


@contextmanager
def plain_autograd(device: torch.device) -> Iterator[None]:
    """Leave the caller's `no_grad`, `inference_mode` and `autocast`."""
    with (
        torch.inference_mode(False),
        torch.enable_grad(),
        torch.autocast(network_device(device).type, enabled=False),
    ):
        yield


@dataclass(frozen=True)
class Probe:
    """The orders of magnitude that networks reach on some sequences."""

    diagonal: Tensor  # K(x, x), (N,)
    dtype: torch.dtype  # the cheapest that holds them
    obstacle: str  # why networks can say nothing here, or ""

    @classmethod
    def of(cls, architecture: Architecture, sequences: Sequence[Tensor], kind: str) -> "Probe":
        inputs = fewer_channels([steps.cpu().double() for steps in sequences])
        network = Ensemble(
            architecture, members=8, channels=inputs[0].shape[1], width=64, dtype=torch.float64
        )
        diagonal = empirical_kernel(network, inputs, kind=kind).mean(0).diagonal()
        with recording(network):
            layers = network.trace(network.batch(inputs)).layers
        g = torch.cat([step.detach() for layer in layers for step in layer.pre_activations])
        largest = float(g.square().mean((1, 2)).max().sqrt())
        obstacle = ""
        if not (diagonal < 1e300).all():
            obstacle = "the networks overflow float64; scale the input down or lower sigma_w"
        elif not diagonal.any():
            obstacle = "the networks' kernel is zero on these steps"
        elif architecture.activation == "erf" and largest > SATURATED:
            obstacle = (
                f"erf saturates (pre-activations of size {largest:.3g}), so finite networks "
                "miss its slope; standardise the input or lower the sigmas"
            )
        moderate = largest < 1e8 and bool((diagonal[diagonal > 0].log10().abs() < 16).all())
        return cls(diagonal, torch.float32 if moderate else torch.float64, obstacle)


def log_spreads(
    architecture: Architecture,
    sequences: Sequence[Tensor],
    kind: str,
    width: int,
    rng: np.random.Generator,
) -> list[float]:
    """The standard deviation of each log K(x, x) among the narrower networks of a trial.

    Where it is large, a few unstable networks decide the mean, and its bias is no longer c/n.
    """
    inputs = fewer_channels([steps.cpu().double() for steps in sequences])
    network = Ensemble(
        architecture,
        members=2 * MEMBERS,
        channels=inputs[0].shape[1],
        width=width // WIDTH_RATIO,
        seed=int(rng.integers(2**63)),
    )
    diagonals = empirical_kernel(network, inputs, kind=kind).diagonal(dim1=1, dim2=2)
    return diagonals.log().std(0).tolist()


@dataclass(frozen=True)
class Limit:
    value: Tensor
    standard_error: Tensor
    bias: Tensor  # of the wider networks, already removed from `value`

    def allowance(self, expansion: float) -> Tensor:
        """What extrapolation may leave of the bias.

        The 1/n^2 term is about the 1/n term times `expansion`, the largest relative bias. An
        entry's 1/n term can vanish by accident, so the typical one is a floor.
        """
        bias = self.bias.abs()
        return ROUNDING + (0.1 + expansion) * bias.clamp(min=bias.mean())


class Draws:
    """A measurement averaged over each of a growing number of ensembles, at two widths."""

    def __init__(
        self,
        architecture: Architecture,
        sequences: Sequence[Tensor],
        measure: Measure,
        *,
        width: int,
        dtype: torch.dtype,
        rng: np.random.Generator,
    ) -> None:
        self.architecture, self.measure, self.rng = architecture, measure, rng
        self.widths = (width // WIDTH_RATIO, width)
        inputs = fewer_channels([steps.cpu().double() for steps in sequences])
        self.inputs = [steps.to(network_device(sequences[0].device), dtype) for steps in inputs]
        self.pairs: list[Tensor] = []

    def limit(self, count: int, statistic: Callable[[Tensor], Tensor]) -> Limit:
        """The limit of a statistic of the mean, from `count` ensembles a width (by jackknife)."""
        while len(self.pairs) < count:
            self.pairs.append(torch.stack([self._draw(width) for width in self.widths]))
        pairs = torch.stack(self.pairs[:count], dim=1)  # (2, count, ...)
        mean = pairs.mean(1, keepdim=True)
        # First the mean of all, then with each ensemble left out.
        narrow, wide = statistic(torch.cat([mean, mean + (mean - pairs) / (count - 1)], dim=1))
        bias = (narrow - wide) / (self.widths[1] / self.widths[0] - 1)
        value = wide - bias
        return Limit(value[0], value[1:].std(0) * (count - 1) / count**0.5, bias[0])

    def _draw(self, width: int) -> Tensor:
        first = self.inputs[0]
        ensemble = Ensemble(
            self.architecture,
            members=MEMBERS,
            channels=first.shape[1],
            width=width,
            seed=int(self.rng.integers(2**63)),
            dtype=first.dtype,
            device=first.device,
        )
        return self.measure(ensemble, self.inputs).cpu().double().mean(0)


def thresholds(ensembles: int, comparisons: int) -> tuple[float, float]:
    """In standard errors: all comparisons below the first agree, and one above the second fails.

    Student's t, two-sided, with Bonferroni's correction.
    """
    tails = np.array([PASS_LEVEL, FAIL_LEVEL], dtype=np.float64) / (2 * comparisons)
    passing, failing = -stdtrit(ensembles - 1, tails)
    return float(passing), float(failing)
