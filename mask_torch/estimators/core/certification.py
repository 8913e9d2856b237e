"""The gate: finite networks check each view's kernel, and those check the mixture of them."""

import logging
import math
import warnings
from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch.nn.functional import pad

from mask_torch.compute import matrices
from mask_torch.kernel.features import StepFeatures
from mask_torch.runtime import Runtime
from mask_torch.sequences.ragged import Ragged, concatenate
from mask_torch.views.balance import Balance
from mask_torch.views.batch import Batch
from mask_torch.views.families import FAMILIES
from mask_torch.views.features import FeatureMixture
from mask_torch.views.fitting import LEAST_VARIANCE, SOFTENING
from mask_torch.views.landmarks import Landmarked
from mask_torch.views.mixture import Mixture
from mask_torch.views.survey import quantiles, runs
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
    mixture: Mixture, anchors: Ragged, x: Ragged, balance: Balance | None, error: float | None
) -> "Report":
    """`error` is that of an approximation against the exact kernel, which is only reported."""
    networks = dict.fromkeys(term.network for term in mixture.terms)
    groups = [[term for term in mixture.terms if term.network is each] for each in networks]
    reports = [_against_networks(terms, anchors, mixture.runtime) for terms in groups]
    report, *further = sorted(
        reports, key=lambda r: ("fail", "inconclusive", "pass").index(r.verdict)
    )
    if report.verdict == "fail":
        raise CertificationError(f"the kernel failed certification: {report.reason}")
    others = runs(x, quantiles(len(x), min(len(x), _OTHERS)), _CROP_STEPS)
    _against_definition(mixture, runs(others, np.arange(len(others)), _DEFINITION_STEPS))
    difference = _against_assembly(mixture, anchors, others, balance)
    if report.verdict == "inconclusive":
        warnings.warn(f"certification was inconclusive: {report.reason}", stacklevel=2)
    else:
        rest = "" if error is None else f"; its features are off by {error:.3f} (rms)"
        logger.info("Certification passed: the kernel %s%s.", report.reason, rest)
    return replace(
        report, further=tuple(further), matrix_error=difference, approximation_error=error
    )


def _against_networks(terms: Sequence[Term], x: Ragged, runtime: Runtime) -> "Report":
    from validation import certify

    batch, network = Batch(runs(x, np.arange(len(x)), _CROP_STEPS)), terms[0].network
    shown = [view(batch) for view in dict.fromkeys(term.view for term in terms)]
    widest = max(view.values.shape[1] for view in shown)
    working = network.encode(shown[0][:1], runtime).steps.features.values.dtype
    sequences: list[torch.Tensor] = []
    for view in shown:
        # Zero channels, with a gain that offsets their number, leave the kernel as it is. So one
        # set of networks can read crops of any view.
        width = view.values.shape[1]
        values = pad(view.values, (0, widest - width)) * math.sqrt(widest / width)
        sequences += view.with_values(values.to(runtime.device, working)).unbind()
    return certify(network.rntk(runtime), sequences, seed=0)


def _against_definition(mixture: Mixture, x: Ragged) -> None:
    """Explicit features come from other loops than the kernel's, so torch ops repeat them."""
    plain, tolerance = Runtime(backend="torch"), _FEATURE_TOLERANCE[mixture.dtype]
    for term in (term for term in mixture.terms if isinstance(term, Explicit)):
        if isinstance(term, Landmarked):
            kernel, dtype = copy(term.network.rntk(plain)), getattr(torch, term.network.dtype)
            pieces = term.pieces.steps
            layer = StepFeatures(kernel, pieces.with_values(pieces.values.to(dtype)))
            shown = term.view(Batch(x))
            with torch.no_grad():
                expected = layer(shown.with_values(shown.values.to(dtype))).double().numpy()
        else:
            expected = term.features(Batch(x), plain)
        if mixture.normalize:
            expected /= np.linalg.norm(expected, axis=1, keepdims=True).clip(min=1e-150)
        found = term.features(Batch(x), mixture.runtime)
        gram = expected @ expected.T
        difference = abs(found @ found.T - gram).max() / (gram.max() or 1)
        _require(difference, tolerance, f"the {term.family} features", "their definition")


def _against_assembly(
    mixture: Mixture, anchors: Ragged, others: Ragged, balance: Balance | None
) -> float:
    from validation.assembly import ViewKernel, assemble

    x, views = concatenate([anchors, others]), []
    batch = Batch(x)
    for term in mixture.terms:
        group = FAMILIES[term.family].group
        gram = _gram(term, batch, mixture.runtime)
        views.append(
            ViewKernel(gram, group, term.view.scale, *(balance[group] if balance else (1, 0)))
        )
    expected, tolerance = assemble(
        views,
        len(anchors) if balance else 0,
        normalize=mixture.normalize,
        softening=SOFTENING,
        least_variance=LEAST_VARIANCE,
        rounding=float(np.finfo(mixture.dtype).eps),
    )
    # A training matrix, the rows of new sequences and the solvers' features take different routes.
    if isinstance(mixture, FeatureMixture):
        features = matrices.features(mixture, others)
        routes = [matrices.matrix(mixture, others, features), features @ features.T]
    else:
        routes = [matrices.matrix(mixture, others, others)]
    within, last = matrices.matrix(mixture, x), expected[len(anchors) :, len(anchors) :]
    difference = np.max([abs(within - expected).max(), abs(np.array(routes) - last).max()])
    difference = float(difference / (expected.diagonal().max() or 1))
    _require(difference, tolerance, "the estimator's matrix", "the one built from its views")
    return difference


def _gram(term: Term, batch: Batch, runtime: Runtime) -> np.ndarray:
    if isinstance(term, Explicit):
        features = term.features(batch, runtime)
        return features @ features.T
    rntk = term.network.rntk(runtime)
    return rntk(term.network.encode(term.view(batch), runtime)).cpu().double().numpy()


def _require(difference: float, tolerance: float, subject: str, standard: str) -> None:
    if not difference <= tolerance:
        raise CertificationError(
            f"the kernel failed certification: {subject} and {standard} differ by "
            f"{difference:.2g}, where rounding explains {tolerance:.2g}"
        )
