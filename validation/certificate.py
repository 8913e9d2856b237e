"""A quick test of a kernel against finite networks, on the user's own data."""

import math
import operator
from dataclasses import replace
from functools import cached_property, partial
from statistics import median
from typing import Any

import numpy as np
import torch
from torch import Tensor

from validation.architecture import Architecture, evaluate, settings_of
from validation.batch import as_sequences, require_finite
from validation.crops import choose_crops, cut
from validation.empirical import cosines, empirical_kernel
from validation.limit import (
    MEMBERS,
    ROUNDING,
    TOO_NARROW,
    Draws,
    Probe,
    log_spreads,
    plain_autograd,
    thresholds,
)
from validation.report import Comparison, Report

LONGEST_CROPS = (32, 16, 8)  # the first that the networks can resolve is used
# In a normalised kernel, sigma_w shows in unequal lengths, and sigma_b best in single steps.
SHORT_CROPS = (5, 3, 2, 1, 1, 1)
STEADY = 0.7  # the standard deviation of log K(x, x) up to which narrow networks resolve a crop
ROUNDS = (
    16,
    24,
    48,
    96,
    192,
)  # ensembles a width; a later round runs only if there is no verdict yet
SETTLED = 48  # ensembles, from which a rough estimate is put down to the width and not to chance
RESOLUTION = {"diagonal": 0.06, "cosine": 0.01}  # the typical margin that a pass needs


def certify(kernel: Any, sequences: Any, seed: int = 0, *, width: int = 256) -> Report:
    """Test whether `kernel` is the infinite-width limit of the networks that it describes.

    `kernel` has RNTK's settings as attributes, and maps a list of tensors to their Gram matrix. It
    is called on a few crops of `sequences` in their dtype and on their device. Random networks
    of `width` and of a quarter of it give the same matrix by autograd. The longest crop has 32
    steps if those networks can resolve that, and otherwise 16 or 8.

    The verdict is "fail" if an entry is further off than chance and finite width explain, "pass"
    if all agree and the margins are tight, and otherwise "inconclusive"; then a larger `width` may
    decide. The same seed gives the same report, and the global random state is not used.
    """
    return Trial(kernel, sequences, seed, width=width).judge(kernel)


def require_width(width: int) -> None:
    if operator.index(width) < 64:
        raise ValueError(f"width must be at least 64, got {width!r}")


class Trial:
    """Crops and networks for one architecture. Several kernels can be judged on the same draws."""

    def __init__(
        self, claimed: Any, sequences: Any, seed: int, *, width: int = 256, long: bool = True
    ) -> None:
        require_width(width)
        self.seed = operator.index(seed)
        if self.seed < 0:
            raise ValueError(f"seed must not be negative, got {seed!r}")
        architecture, kind = Architecture.of(claimed), settings_of(claimed)["kind"]
        sequences = as_sequences(sequences)
        require_finite(sequences)
        rng = np.random.default_rng(self.seed)
        self._make_short = partial(Trial, claimed, sequences, seed, width=width, long=False)
        with plain_autograd(sequences[0].device):
            *longer, longest = choose_crops(sequences, LONGEST_CROPS, rng)
            if long and longer:
                spreads = log_spreads(architecture, cut(sequences, longer), kind, width, rng)
                steady = (c for c, spread in zip(longer, spreads, strict=True) if spread < STEADY)
                longest = next(steady, longest)
            self.crops = list(dict.fromkeys([longest, *choose_crops(sequences, SHORT_CROPS, rng)]))
            self.probe = Probe.of(architecture, cut(sequences, self.crops), kind)
            if not self.probe.obstacle:  # A crop whose kernel is zero has no cosines.
                alive = self.probe.diagonal > 0
                self.crops = [crop for crop, keep in zip(self.crops, alive, strict=True) if keep]
            self.inputs = cut(sequences, self.crops)
            measure = partial(empirical_kernel, kind=kind)
            self.draws = Draws(
                architecture, self.inputs, measure, width=width, dtype=self.probe.dtype, rng=rng
            )

    def judge(self, kernel: Any) -> Report:
        """The verdict on these crops, or on short ones if a long one leaves it open."""
        report = self._judge(kernel)
        long = any(crop.length > LONGEST_CROPS[-1] for crop in self.crops)
        return self._short.judge(kernel) if long and report.verdict == "inconclusive" else report

    @cached_property
    def _short(self) -> "Trial":
        return self._make_short()

    def _judge(self, kernel: Any) -> Report:
        dtype, device = self.inputs[0].dtype, self.inputs[0].device
        settings = settings_of(kernel)
        report = Report(
            verdict="inconclusive",
            reason=self.probe.obstacle or ("" if settings["normalize"] else self._out_of_range()),
            settings=settings,
            dtype=str(dtype).removeprefix("torch."),
            device=str(device),
            seed=self.seed,
            crops=tuple(self.crops),
        )
        if report.reason:
            return report
        with plain_autograd(device):
            gram = evaluate(kernel, self.inputs)
            if not (gram.isfinite().all() and (gram.diagonal() > 0).all()):
                reason = "the kernel gave NaN, infinity or K(x, x) <= 0 where the networks do not"
                return replace(report, verdict="fail", reason=reason)
            for count in ROUNDS:
                report, final = self._round(report, gram, count)
                if final:
                    break
        return report

    def _out_of_range(self) -> str:
        limits = torch.finfo(self.inputs[0].dtype)
        diagonal = self.probe.diagonal[self.probe.diagonal > 0]
        extremes = diagonal[(diagonal < 16 * limits.tiny) | (diagonal > limits.max / 16)]
        if len(extremes) == 0:
            return ""
        return (
            f"the networks' kernel reaches {float(extremes[0]):.0e}, beyond {limits.dtype}; "
            "use normalize=True or rescale the input"
        )

    def _round(self, report: Report, gram: Tensor, count: int) -> tuple[Report, bool]:
        """The report after `count` ensembles a width, and whether more would be of no use."""
        comparisons, roughness = self._compare(gram, count, report.settings["normalize"])
        passing, failing = thresholds(count, len(comparisons))
        narrow, wide = self.draws.widths
        if not roughness < TOO_NARROW:
            reason = (
                f"networks of width {wide} are far from their limit with these settings; "
                "try a larger width"
            )
            return replace(report, reason=reason), count >= SETTLED

        report = replace(
            report,
            widths=(narrow, wide),
            networks=count * MEMBERS,
            pass_below=passing,
            fail_above=failing,
            comparisons=tuple(comparisons),
        )
        worst = max(comparisons, key=lambda c: c.excess)
        if worst.excess > passing:
            reason = (
                f"the kernel gives {worst.kernel:.4g} for a {worst.quantity} entry and finite "
                f"networks give {worst.networks:.4g}, {worst.excess:.1f} standard errors beyond "
                "the allowance for their width"
            )
            failed = worst.excess > failing
            return replace(
                report, verdict="fail" if failed else "inconclusive", reason=reason
            ), failed

        # A cosine of 1, between equal crops, is the same for every kernel.
        telling = [c for c in comparisons if c.quantity == "diagonal" or c.networks < 1 - ROUNDING]
        if not telling:
            reason = "the crops are all alike, so any normalised kernel gives the same matrix"
            return replace(report, reason=reason), True
        margins = {
            quantity: median(found)
            for quantity in RESOLUTION
            if (
                found := [
                    c.allowance + passing * c.standard_error
                    for c in telling
                    if c.quantity == quantity
                ]
            )
        }
        within = " and ".join(
            f"{margin:.1%} on the diagonal" if quantity == "diagonal" else f"{margin:.3f} in cosine"
            for quantity, margin in margins.items()
        )
        if any(margin > RESOLUTION[quantity] for quantity, margin in margins.items()):
            reason = f"no disagreement, but the networks resolve only {within}; try a larger width"
            return replace(report, reason=reason), False
        steps = max(crop.length for crop in self.crops)
        reason = (
            f"agrees with {2 * report.networks:,} finite networks on crops of up to {steps} "
            f"step{'s' * (steps > 1)}, typically within {within}"
        )
        return replace(report, verdict="pass", reason=reason), True

    def _compare(self, gram: Tensor, count: int, normalize: bool) -> tuple[list[Comparison], float]:
        """Each entry against its limit, and how far the networks are from behaving as c/n."""
        scale = self.draws.limit(count, lambda mean: mean.diagonal(dim1=-2, dim2=-1).log())
        shape = self.draws.limit(count, cosines)
        expansion = float(scale.bias.abs().max())
        rounding = 4 * torch.finfo(self.inputs[0].dtype).eps
        comparisons = []
        if not normalize:
            allowance = scale.allowance(expansion) + rounding
            for i, value in enumerate(gram.diagonal().tolist()):
                limit = scale.value[i]
                numbers = (
                    limit.exp(),
                    math.log(value) - limit,
                    scale.standard_error[i],
                    allowance[i],
                )
                comparisons.append(Comparison("diagonal", i, i, value, *map(float, numbers)))
            gram = cosines(gram)
        allowance = shape.allowance(expansion) + rounding
        difference = gram - shape.value
        columns = torch.stack([gram, shape.value, difference, shape.standard_error, allowance], -1)
        for i, j in torch.triu_indices(len(gram), len(gram), 0 if normalize else 1).T.tolist():
            if abs(difference[j, i]) > abs(difference[i, j]) + rounding:  # It may be asymmetric.
                i, j = j, i
            comparisons.append(Comparison("cosine", i, j, *columns[i, j].tolist()))
        return comparisons, float(torch.maximum(scale.bias.abs(), 3 * scale.standard_error).max())
