"""The gate: finite networks check each view's kernel, and those check the mixture of them."""

import logging
import math
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch.nn.functional import pad

from mask_torch.compute import matrices
from mask_torch.compute.runner import Runner
from mask_torch.kernel.pieces import quantiles, runs
from mask_torch.sequences.ragged import Ragged, concatenate, to_host
from mask_torch.views.balance import Balance
from mask_torch.views.batch import Batch
from mask_torch.views.families import FAMILIES
from mask_torch.views.fitting import LEAST_VARIANCE
from mask_torch.views.module import MultiViewKernel
from mask_torch.views.pairs import SOFTENING
from mask_torch.views.terms import Explicit, Term

if TYPE_CHECKING:
    from validation import Report

_OTHERS = 6  # sequences beside the anchors
_CROP_STEPS = 1024  # of those, and of the ones that the networks' crops come from
_DEFINITION_STEPS = 16
# Archive sets showed differences of up to 2e-5 in float32, and 1e-14 in float64.
_FEATURE_TOLERANCE = {"float32": 1e-3, "float64": 1e-6}

logger = logging.getLogger("mask_torch")


class CertificationError(ValueError, RuntimeError):
    """Finite networks contradict the kernel."""


def certified(
    runner: Runner, anchors: Ragged, x: Ragged, balance: Balance | None, error: float | None
) -> "Report":
    """`error` is that of an approximation against the exact kernel, which is only reported."""
    kernel, anchors = runner.kernel, anchors.to(x.values.device)
    networks = dict.fromkeys(term.network for term in kernel.terms)
    groups = [[term for term in kernel.terms if term.network is each] for each in networks]
    reports = [_against_networks(kernel, terms, anchors) for terms in groups]
    report, *further = sorted(
        reports, key=lambda r: ("fail", "inconclusive", "pass").index(r.verdict)
    )
    if report.verdict == "fail":
        raise CertificationError(f"the kernel failed certification: {report.reason}")
    others = runs(x, quantiles(len(x), min(len(x), _OTHERS)), _CROP_STEPS)
    _against_definition(runner, runs(others, np.arange(len(others)), _DEFINITION_STEPS))
    difference = _against_assembly(runner, anchors, others, balance)
    if report.verdict == "inconclusive":
        warnings.warn(f"certification was inconclusive: {report.reason}", stacklevel=2)
    else:
        rest = "" if error is None else f"; its features are off by {error:.3f} (rms)"
        logger.info("Certification passed: the kernel %s%s.", report.reason, rest)
    return replace(
        report, further=tuple(further), matrix_error=difference, approximation_error=error
    )


def _against_networks(kernel: MultiViewKernel, terms: Sequence[Term], x: Ragged) -> "Report":
    from validation import certify

    batch, network = kernel.batch(runs(x, np.arange(len(x)), _CROP_STEPS)), terms[0].network
    shown = [view(batch) for view in dict.fromkeys(term.view for term in terms)]
    widest = max(view.values.shape[1] for view in shown)
    working = network.encode(shown[0][:1], precision=kernel.dtype).steps.features.values.dtype
    sequences: list[torch.Tensor] = []
    for view in shown:
        # Zero channels, with a gain that offsets their number, leave the kernel as it is. So one
        # set of networks can read crops of any view.
        width = view.values.shape[1]
        values = pad(view.values, (0, widest - width)) * math.sqrt(widest / width)
        sequences += view.with_values(values.to(working)).unbind()
    return certify(network, sequences, seed=0)


def _against_definition(runner: Runner, x: Ragged) -> None:
    """Explicit features come from other loops than the kernel's, so torch ops repeat them."""
    kernels = runner.run_as(backend="torch").kernel, runner.kernel
    batches = [kernel.batch(x) for kernel in kernels]
    for terms in zip(*(kernel.terms for kernel in kernels), strict=True):
        if isinstance(terms[0], Explicit):
            expected, gram = map(_gram, terms, batches)
            difference = abs(gram - expected).max() / (expected.max() or 1)
            subject = f"the {terms[0].family} features"
            _require(difference, _FEATURE_TOLERANCE[runner.dtype], subject, "their definition")


def _against_assembly(
    runner: Runner, anchors: Ragged, others: Ragged, balance: Balance | None
) -> float:
    from validation.assembly import ViewKernel, assemble

    x, views = concatenate([anchors, others]), []
    batch = runner.kernel.batch(x)
    for term in runner.kernel.terms:
        group, gram = FAMILIES[term.family].group.name, _gram(term, batch)
        views.append(
            ViewKernel(gram, group, term.view.scale, *(balance[group] if balance else (1, 0)))
        )
    expected, tolerance = assemble(
        views,
        len(anchors) if balance else 0,
        normalize=runner.kernel.normalize,
        softening=SOFTENING,
        least_variance=LEAST_VARIANCE,
        rounding=float(np.finfo(runner.dtype).eps),
    )
    # A training matrix, the rows of new sequences and the solvers' features take different routes.
    if runner.kernel.has_features:
        features = matrices.features(runner, others)
        routes = [matrices.matrix(runner, others, features), features @ features.T]
    else:
        routes = [matrices.matrix(runner, others, others)]
    within, last = matrices.matrix(runner, x), expected[len(anchors) :, len(anchors) :]
    difference = np.max([abs(within - expected).max(), abs(np.array(routes) - last).max()])
    difference = float(difference / (expected.diagonal().max() or 1))
    _require(difference, tolerance, "the estimator's matrix", "the one built from its views")
    return difference


def _gram(term: Term, batch: Batch) -> np.ndarray:
    if isinstance(term, Explicit):
        features = term.features(batch).double()
        return to_host(features @ features.T)
    return to_host(term.network(term.encode(batch)))


def _require(difference: float, tolerance: float, subject: str, standard: str) -> None:
    if not difference <= tolerance:
        raise CertificationError(
            f"the kernel failed certification: {subject} and {standard} differ by "
            f"{difference:.2g}, where rounding explains {tolerance:.2g}"
        )
