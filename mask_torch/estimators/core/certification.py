"""The gate: a plain computation checks the whole fitted kernel, and finite networks its RNTKs."""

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
from mask_torch.estimators.core.description import arrays_of, describe, parts_of
from mask_torch.kernel.pieces import quantiles, runs
from mask_torch.sequences.ragged import Ragged, concatenate, to_host
from mask_torch.views.batch import Batch
from mask_torch.views.fitting import Fitting
from mask_torch.views.module import MultiViewKernel
from mask_torch.views.terms import Exact, Explicit, Term

if TYPE_CHECKING:
    from validation.report import Recomputation, Report

_MOST_STEPS = 1024  # of a sequence that is computed again, or that the networks' crops come from
_PROBES = 3, 8  # sequences that are computed again: at least, and at most
_PROBE_CELLS = 4e6  # that more than the least may take
_TRAINING = 1000, 2**20  # sequences and values, up to which their statistics are measured again

logger = logging.getLogger("mask_torch")


class CertificationError(ValueError, RuntimeError):
    """Finite networks or a plain computation contradict the kernel."""


def certified(
    runner: Runner, fitting: Fitting, raw: Ragged, wild: str, error: float | None
) -> "Report":
    """`error` is that of an approximation against the exact kernel, which is only reported."""
    recomputation = recomputed(runner, fitting, raw, wild)
    if recomputation.verdict == "fail":
        raise CertificationError(f"the kernel failed certification: {recomputation.reason}")
    kernel = runner.kernel
    networks = dict.fromkeys(term.network for term in kernel.terms)
    groups = [[term for term in kernel.terms if term.network is each] for each in networks]
    reports = [_against_networks(kernel, terms, fitting.anchors) for terms in groups]
    report, *further = sorted(
        reports, key=lambda r: ("fail", "inconclusive", "pass").index(r.verdict)
    )
    if report.verdict == "fail":
        raise CertificationError(f"the kernel failed certification: {report.reason}")
    if report.verdict == "pass" and recomputation.verdict != "pass":
        report = replace(report, verdict=recomputation.verdict, reason=recomputation.reason)
    if report.verdict == "inconclusive":
        warnings.warn(f"certification was inconclusive: {report.reason}", stacklevel=2)
    else:
        rest = "" if error is None else f"; its features are off by {error:.3f} (rms)"
        logger.info(
            "Certification passed: the fitted kernel %s%s. Its recursion %s.",
            *(recomputation.reason, rest, report.reason),
        )
    return replace(
        report,
        further=tuple(further),
        recomputation=recomputation,
        matrix_error=recomputation.matrix_error,
        approximation_error=error,
    )


def recomputed(runner: Runner, fitting: Fitting, raw: Ragged, wild: str) -> "Recomputation":
    """The estimators' routes against a plain computation. `raw` is the input before cleaning."""
    from validation.plain.cleaning import spoiled
    from validation.plain.comparison import Observed, recompute
    from validation.plain.extras import Sequence as Plain

    def plain(x: Ragged) -> list[Plain]:
        return [Plain(*own) for own in parts_of(x)]

    kernel, rows = runner.kernel, _probe_rows(runner.fitted, raw.lengths)
    description = describe(
        kernel,
        fitting.balance,
        wild=wild,
        standardize=fitting.settings.preparation.standardize,
        input_rounding=torch.finfo(raw.values.dtype).eps,
    )
    # Training sequences are cleaned while the limits are fitted, and later ones by another route.
    before, probes = raw[rows], runs(fitting.x, rows, _MOST_STEPS)
    pairs = list(zip(plain(before), plain(fitting.x[rows]), strict=True))
    faulty = [
        Ragged(torch.tensor(steps), np.array([len(steps)]), facts=before[:1].facts)
        for steps in spoiled(description.cleaning, arrays_of(probes)[0])
    ]
    for later in (before, *faulty):
        pairs += zip(
            plain(later), plain(kernel.cleaning(later.to(runner.device), wild)[0]), strict=True
        )
    x = concatenate([fitting.anchors.to(probes.values.device), probes])
    batch, few = kernel.batch(x), len(raw) <= _TRAINING[0] and raw.values.numel() <= _TRAINING[1]
    observed = Observed(
        cleaning=pairs,
        facts=_encoded_facts(kernel),
        probes=plain(probes),
        anchors=len(fitting.anchors),
        terms=[_result(term, batch) for term in kernel.terms],
        routes=_routes(runner, x, probes),
        training=plain(raw) if few else None,
    )
    return recompute(description, observed)


def _encoded_facts(kernel: MultiViewKernel) -> list[tuple[np.ndarray, np.ndarray]]:
    """Pairs of facts and their columns: usual ones, ones far outside, and missing ones."""
    if (encoder := kernel.cleaning.facts) is None:
        return []
    usual = encoder.scores.knots.T.double()
    numbers = torch.cat([usual, 3.1 * usual, torch.full_like(usual[:1], torch.nan)])
    return list(zip(to_host(numbers), to_host(encoder(numbers)), strict=True))


def _probe_rows(kernel: MultiViewKernel, lengths: np.ndarray) -> np.ndarray:
    """The longest sequence, the shortest, and as many between them as are quick to compute."""
    order = np.argsort(-lengths, kind="stable")
    for count in range(_PROBES[1], _PROBES[0] - 1, -1):
        rows = order[np.unique([0, *quantiles(len(order), count - 2), len(order) - 1])]
        some = lengths[rows].clip(max=_MOST_STEPS)
        cells = sum(
            term.pair_cells(some, some) if isinstance(term, Exact) else term.own_cells(some)
            for term in kernel.terms
        )
        if cells <= _PROBE_CELLS:
            break
    return rows


def _result(term: Term, batch: Batch) -> np.ndarray:
    if isinstance(term, Explicit):
        return to_host(term.features(batch).double())
    return to_host(term.network(term.encode(batch)))


def _routes(runner: Runner, x: Ragged, probes: Ragged) -> dict[str, np.ndarray]:
    """A training matrix, the rows of new sequences and the solvers' features each have a route."""
    references = matrices.references_of(runner, probes)
    routes = {
        "the training matrix": matrices.matrix(runner, x),
        "the matrix of new sequences": matrices.matrix(runner, probes, references),
    }
    if not isinstance(references, Ragged):
        features = runner.tensor(references).double()
        routes["the products of the features"] = to_host(features @ features.T)
    if runner.fitted.normalize:
        distances = matrices.matrix(runner, probes, references, distance=True)
        routes["the distances"] = 1 - distances.astype(float) ** 2
    return routes


def _against_networks(kernel: MultiViewKernel, terms: Sequence[Term], x: Ragged) -> "Report":
    from validation import certify

    batch, network = kernel.batch(runs(x, np.arange(len(x)), _MOST_STEPS)), terms[0].network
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
